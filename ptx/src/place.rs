//! From a line of PTX back to the source that it was compiled from.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::display::printable;
use crate::{Function, Loc, Module, Statement};

/// How many characters of a line of PTX are kept.
const EXCERPT: usize = 160;

/// Where an instruction came from. It displays as `file.cu:line`, or else as `PTX line N`.
///
/// Its strings are the module's, less any control characters.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Place {
    /// Its line of source, then each call that this was inlined at, outwards. Empty unless the
    /// module was built with `-lineinfo` or `-G`.
    pub sources: Vec<SourceLine>,
    /// Its line of the PTX, as [`Function::line_at`] counts.
    pub ptx_line: u32,
    /// The text of that line, with single spaces.
    pub ptx: String,
}

/// A line of a source file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SourceLine {
    /// The path that the compiler recorded.
    pub file: String,
    /// From 1.
    pub line: u32,
}

impl Module {
    /// The place of the instruction on a line that [`Function::line_at`] gave. This searches the
    /// module, so it is for reports.
    pub fn place(&self, ptx_line: u32) -> Place {
        let holds =
            |function: &&Function| function.lines().is_some_and(|it| it.contains(&ptx_line));
        let Some(function) = self.functions.iter().find(holds) else {
            return Place { ptx_line, ..Place::default() };
        };
        let source = |loc: Loc| {
            let file = self.files.get(&loc.file).filter(|_| loc.line > 0)?;
            Some(SourceLine { file: file.clone(), line: loc.line })
        };
        let line = function.unit.line(ptx_line);
        let words: Vec<_> = line.split_whitespace().take(EXCERPT).collect();
        Place {
            sources: locs(function, ptx_line).into_iter().filter_map(source).collect(),
            ptx_line,
            ptx: printable(&words.join(" ")).chars().take(EXCERPT).collect(),
        }
    }
}

/// The `.loc` that governs a line, and those that it is inlined at. Each names only the next, whose
/// own caller is found where that was last mentioned.
fn locs(function: &Function, ptx_line: u32) -> Vec<Loc> {
    let statements = function.body().map_or(&[][..], |body| &body.statements);
    let is_reached = |statement: &Statement| match statement {
        Statement::Instruction(it) => function.line_at(it.position) >= ptx_line,
        _ => false,
    };
    let end = statements.iter().position(is_reached).unwrap_or(statements.len());
    let mut chain = Vec::new();
    for statement in statements[..end].iter().rev() {
        let &Statement::Loc { at, inlined_at, .. } = statement else { continue };
        if chain.is_empty() {
            chain.push(at);
        }
        if chain.last() == Some(&at) {
            let Some(caller) = inlined_at else { break };
            chain.push(caller);
        }
    }
    chain
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.sources.first() {
            Some(source) => source.fmt(f),
            None => write!(f, "PTX line {}", self.ptx_line),
        }
    }
}

impl fmt::Display for SourceLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}
