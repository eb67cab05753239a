//! Gives a cubin's PTX its lines of source again.
//!
//! The text has a blank line wherever a `.loc` was. The cubin has two tables of DWARF over the same
//! addresses, one with lines of PTX and one with lines of source, which are joined here.

use std::collections::BTreeMap;
use std::fmt::Write;

use gimli::{DebugLine, DebugLineOffset, EndianSlice, LineInstruction, LineRow, LittleEndian};
use rustc_hash::FxHashMap;

use super::budget::Budget;
use super::elf;
use super::error::Result;

/// NVIDIA's instruction for the row that the next ones are inlined at, and their function's name.
const SET_CONTEXT: gimli::DwLne = gimli::DwLne(0x90);
/// The most callers that a line is given.
const MAX_DEPTH: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Row {
    file: u64,
    line: u64,
    /// The index of the row that it is inlined at, and the offset of its function's name.
    context: Option<(usize, u64)>,
}

#[derive(Default)]
struct Table {
    files: Vec<String>,
    rows: Vec<Row>,
    /// The last row at each offset in each function, which is known by its symbol.
    by_address: BTreeMap<(u32, u64), usize>,
}

impl Table {
    fn read(cubin: &[u8], name: &str, budget: &mut Budget) -> Option<Table> {
        let bytes = elf::section(cubin, name).ok()?;
        let section = DebugLine::new(&bytes, LittleEndian);
        let mut program = section.program(DebugLineOffset(0), 8, None, None).ok()?;
        let (header, mut table) = (program.header().clone(), Table::default());
        let text = |value: Option<_>| match value {
            Some(gimli::AttributeValue::String(text)) => {
                EndianSlice::to_string_lossy(&text).into_owned()
            }
            _ => String::new(),
        };
        for file in header.file_names() {
            let path = std::path::Path::new(&text(file.directory(&header)))
                .join(text(Some(file.path_name())));
            budget.expand(path.as_os_str().len()).ok()?;
            table.files.push(path.display().to_string());
        }
        let mut symbols = elf::relocated_symbols(cubin, name).into_iter();
        let (mut instructions, mut row) = (header.instructions(), LineRow::new(&header));
        let (mut symbol, mut first, mut context) = (symbols.next(), 0, None);
        while let Some(instruction) = instructions.next_instruction(&header).ok()? {
            if let LineInstruction::UnknownExtended(SET_CONTEXT, mut operands) = instruction {
                let [caller, name] =
                    [(); 2].map(|()| gimli::leb128::read::unsigned(&mut operands).ok());
                let caller = caller.and_then(|it| (it as usize).checked_sub(1)?.checked_add(first));
                context = caller.filter(|&it| it < table.rows.len()).zip(name);
            } else if row.execute(instruction, &mut program).ok()? {
                if row.end_sequence() {
                    (symbol, first, context) = (symbols.next(), table.rows.len(), None);
                } else {
                    table.by_address.insert((symbol?, row.address()), table.rows.len());
                    let line = row.line().map_or(0, u64::from);
                    table.rows.push(Row { file: row.file_index(), line, context });
                }
                row.reset(&header);
            }
        }
        Some(table)
    }

    fn at(&self, (symbol, address): (u32, u64)) -> Option<Row> {
        Some(self.rows[*self.by_address.range((symbol, 0)..=(symbol, address)).next_back()?.1])
    }

    /// The `.loc` of a row, after those of its callers.
    fn directives(&self, row: Row) -> String {
        let callers = std::iter::successors(Some(row), |it| Some(self.rows[it.context?.0]));
        Vec::from_iter(callers.take(MAX_DEPTH)).iter().rfold(String::new(), |mut text, row| {
            _ = write!(text, ".loc {} {} 0", row.file, row.line);
            if let Some((Row { file, line, .. }, name)) =
                row.context.map(|(at, name)| (self.rows[at], name))
            {
                _ = write!(text, ", function_name .debug_str+{name}, inlined_at {file} {line} 0");
            }
            text + " "
        })
    }
}

/// A cubin's `texts`, with their lines of source if there is only one.
pub(super) fn restore(
    cubin: &[u8],
    texts: Vec<String>,
    budget: &mut Budget,
) -> Result<Vec<String>> {
    match &texts[..] {
        [text] if let Some(whole) = annotate(cubin, text, budget) => {
            Ok(vec![budget.text(whole.as_bytes())?])
        }
        _ => Ok(texts),
    }
}

/// The text with `.loc` and `.file` directives, and with the same numbers for its lines.
fn annotate(cubin: &[u8], text: &str, budget: &mut Budget) -> Option<String> {
    let (ptx, source) = (
        Table::read(cubin, ".nv_debug_line_sass", budget)?,
        Table::read(cubin, ".debug_line", budget)?,
    );
    let lines = Vec::from_iter(text.split('\n'));
    // The lines between two blank ones had one `.loc`. They get the row that most of their code
    // has.
    let mut blank = 0;
    let starts = lines.iter().enumerate().map(|(at, line)| {
        blank = if line.is_empty() { at } else { blank };
        blank
    });
    let (starts, mut votes) =
        (Vec::from_iter(starts), FxHashMap::<_, BTreeMap<Row, u32>>::default());
    for (&address, &index) in &ptx.by_address {
        let at = (ptx.rows[index].line as usize).wrapping_sub(1);
        if let (Some(&start), Some(row)) = (starts.get(at), source.at(address)) {
            // A function's first code is put down to its opening brace, where no `.loc` may be.
            if lines[at].ends_with(';') {
                *votes.entry(start).or_default().entry(row).or_default() += 1;
            }
        }
    }
    let mut whole = String::new();
    let (mut depth, mut pending) = (0, None);
    for (at, line) in lines.iter().enumerate() {
        let rows = votes.get(&at).into_iter().flatten();
        pending = rows.max_by_key(|&(_, count)| count).map(|(&row, _)| row).or(pending);
        if let Some(row) = pending.take_if(|_| depth > 0) {
            let directives = source.directives(row);
            budget.expand(directives.len()).ok()?;
            whole += &directives;
        }
        depth += line.matches('{').count() as isize - line.matches('}').count() as isize;
        _ = writeln!(whole, "{line}");
    }
    for (path, number) in source.files.iter().zip(1..) {
        let quoted = crate::display::printable(path).replace(['\n', '\t'], " ");
        _ = writeln!(
            whole,
            ".file {number} \"{}\"",
            quoted.replace('\\', "\\\\").replace('"', "\\\"")
        );
    }
    let names = elf::section(cubin, ".debug_str").ok()?;
    let names = String::from_iter(names.iter().map(|byte| format!("{byte},")));
    _ = writeln!(whole, ".section .debug_str {{ .b8 {names}0 }}");
    Some(whole).filter(|_| !votes.is_empty())
}
