//! Assembles the `.section` blocks that hold a text's DWARF. Only a debugger reads them.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::cursor::Cursor;
use super::lexer::Kind;
use crate::ast::Unit;
use crate::error::Result;
use crate::{FunctionId, Module, Position, Symbol};

/// The DWARF of one PTX text. What is malformed is left out.
pub struct DebugSections {
    /// The functions that the text defines.
    pub functions: Vec<FunctionId>,
    unit: Arc<Unit>,
    text: String,
    sections: FxHashMap<String, Vec<u8>>,
    /// The offset of each label in its section.
    labels: FxHashMap<String, u64>,
    /// What the text names outside the sections. An address holds a number in this, from 1, above
    /// an offset of 32 bits.
    names: Vec<String>,
}

/// A value that has names in it: `name + offset`, or `name - other`.
struct Fixup<'a> {
    section: &'a str,
    bytes: std::ops::Range<usize>,
    name: &'a str,
    other: Option<&'a str>,
    offset: i64,
}

impl Module {
    /// Those of each text that it was made from.
    pub fn debug_sections(&self) -> impl Iterator<Item = DebugSections> {
        self.units.iter().map(|unit| {
            let all = self.functions.iter().enumerate();
            let own = all.filter(|(_, it)| it.is_defined() && Arc::ptr_eq(&it.unit, unit));
            let (functions, text) =
                (own.map(|(at, _)| FunctionId::new(at)).collect(), unit.text.whole());
            let (sections, labels, names) = Default::default();
            let mut found = DebugSections {
                functions,
                unit: unit.clone(),
                text: String::new(),
                sections,
                labels,
                names,
            };
            found.assemble(&text);
            DebugSections { text, ..found }
        })
    }
}

impl DebugSections {
    /// A section's bytes, which are empty if it is missing.
    pub fn section(&self, name: &str) -> &[u8] {
        self.sections.get(name).map_or(&[], Vec::as_slice)
    }

    /// The label or variable that an address in a section stands for, and the offset from that.
    pub fn name_of(&self, address: u64) -> Option<(&str, u32)> {
        Some((self.names.get((address >> 32).checked_sub(1)? as usize)?, address as u32))
    }

    /// What a name means outside the text's functions.
    pub fn symbol(&self, name: &str) -> Option<Symbol> {
        Some(self.unit.names.get(name)?.symbol)
    }

    /// The key in [`Module::files`] of a file that the DWARF numbers.
    pub fn file(&self, number: u64) -> Option<u32> {
        self.unit.first_file.checked_add(number.try_into().ok()?)
    }

    /// The string that a `.loc` of one of its functions names.
    pub fn string_at(&self, label: Position) -> Option<String> {
        let mut cursor = Cursor::new(self.text.as_str().into(), label);
        let start = self.labels.get(cursor.take().text).copied().unwrap_or(0);
        let bytes = self
            .section(".debug_str")
            .get(start.checked_add_signed(cursor.offset().ok()?)? as usize..)?;
        Some(String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next()?).into())
    }

    fn assemble(&mut self, text: &str) {
        let mut cursor = Cursor::new(text.into(), Position { start: 0, end: text.len() as u32 });
        let mut fixups = Vec::new();
        while cursor.token.kind != Kind::End {
            if cursor.take().text == ".section" {
                _ = self.read_section(&mut cursor, &mut fixups);
            }
        }
        for Fixup { section, bytes, name, other, offset } in fixups {
            let start = match self.labels.get(name) {
                Some(&start) => {
                    start.wrapping_sub(other.and_then(|it| self.labels.get(it)).map_or(0, |it| *it))
                }
                None if name.starts_with('.') => 0,
                None => {
                    self.names.push(name.into());
                    (self.names.len() as u64) << 32
                }
            };
            let value = start.wrapping_add_signed(offset).to_le_bytes();
            let section = self.sections.entry(section.into()).or_default();
            section[bytes.clone()].copy_from_slice(&value[..bytes.len()]);
        }
    }

    fn read_section<'a>(
        &mut self,
        cursor: &mut Cursor<'a>,
        fixups: &mut Vec<Fixup<'a>>,
    ) -> Result<()> {
        let section = cursor.expect_kind(Kind::Dotted, "a section's name")?.text;
        let bytes = self.sections.entry(section.into()).or_default();
        cursor.expect("{")?;
        while !cursor.eat("}") {
            let widths = [".b8", ".b16", ".b32", ".b64"];
            let Some(log) = cursor.eat_with(|word| widths.iter().position(|&it| it == word)) else {
                self.labels.insert(cursor.name()?.text.into(), bytes.len() as u64);
                cursor.expect(":")?;
                continue;
            };
            cursor.separated(|cursor| {
                let name = cursor.eat_kind(Kind::Word).or_else(|| cursor.eat_kind(Kind::Dotted));
                let is_difference =
                    name.is_some() && cursor.second().kind == Kind::Word && cursor.eat("-");
                let other = is_difference.then(|| cursor.take().text);
                let offset = if name.is_some() { cursor.offset()? } else { cursor.integer()? };
                let range = bytes.len()..bytes.len() + (1 << log);
                bytes.extend(&offset.to_le_bytes()[..range.len()]);
                fixups.extend(name.map(|it| Fixup {
                    section,
                    bytes: range,
                    name: it.text,
                    other,
                    offset,
                }));
                Ok(())
            })?;
        }
        Ok(())
    }
}
