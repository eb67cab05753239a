//! The one compilation unit that is written for a module.

use std::ops::Range;

use gimli::write::{
    Address, AttributeValue as Value, DwarfUnit, FileId, LineProgram, LineString, UnitEntryId,
};
use gimli::*;
use rouge_ptx::{FunctionId, Module};
use rouge_translator::{Watched, Watchlist};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::script::Script;

/// Where the process has what the DWARF points to.
#[derive(Clone, Copy)]
pub struct Addresses {
    pub code: u64,
    /// A word for each of the watchlist's variables, with its address.
    pub variables: u64,
    pub builtins: u64,
}

pub struct Unit<'a> {
    pub module: &'a Module,
    pub script: &'a Script,
    pub at: Addresses,
    pub dwarf: DwarfUnit,
    pub files: FxHashMap<u32, FileId>,
    /// It grows with each value that the DWARF needs.
    pub watchlist: Watchlist,
    /// The functions that have an entry.
    pub described: FxHashSet<FunctionId>,
}

impl<'a> Unit<'a> {
    pub fn new(module: &'a Module, script: &'a Script, at: Addresses) -> Unit<'a> {
        let encoding = Encoding { format: Format::Dwarf32, version: 4, address_size: 8 };
        let text = |text: &str| LineString::String(if text.is_empty() { "?" } else { text }.into());
        let name = &module.files[&script.puppets[0].steps[0].at.file];
        let mut lines =
            LineProgram::new(encoding, LineEncoding::default(), text("."), None, text(name), None);
        let folder = lines.default_directory();
        let files = module
            .files
            .iter()
            .map(|(&key, path)| (key, lines.add_file(text(path), folder, None)))
            .collect();
        let mut dwarf = DwarfUnit::new(encoding);
        dwarf.unit.line_program = lines;
        let root = dwarf.unit.root();
        let entry = dwarf.unit.get_mut(root);
        entry.set(DW_AT_name, Value::String(name.clone().into()));
        entry.set(DW_AT_language, Value::Language(DW_LANG_C_plus_plus));
        let functions = script.puppets.iter().zip(0..).map(|(it, number)| {
            let steps = it.steps.iter().map(|step| step.statement).collect();
            (it.id, Watched { number, steps, first_step: it.first_step, values: Vec::new() })
        });
        let watchlist = Watchlist { functions: functions.collect(), variables: Vec::new() };
        let mut unit =
            Unit { module, script, at, dwarf, files, watchlist, described: FxHashSet::default() };
        unit.set_range(root, script.puppets[0].start..script.size());
        unit
    }

    /// Adds an entry, with a name unless that is empty.
    pub fn add(
        &mut self,
        parent: UnitEntryId,
        tag: DwTag,
        name: &str,
        attributes: impl IntoIterator<Item = (DwAt, Value)>,
    ) -> UnitEntryId {
        let id = self.dwarf.unit.add(parent, tag);
        let name = (!name.is_empty()).then(|| (DW_AT_name, Value::String(name.into())));
        name.into_iter()
            .chain(attributes)
            .for_each(|(name, value)| self.dwarf.unit.get_mut(id).set(name, value));
        id
    }

    pub fn set_range(&mut self, id: UnitEntryId, code: Range<u64>) {
        let entry = self.dwarf.unit.get_mut(id);
        entry.set(DW_AT_low_pc, Value::Address(Address::Constant(self.at.code + code.start)));
        entry.set(DW_AT_high_pc, Value::Udata(code.end - code.start));
    }

    /// An address in the code, as lists of ranges and of locations give it.
    pub fn relative(&self, offset: u64) -> u64 {
        offset - self.script.puppets[0].start
    }
}
