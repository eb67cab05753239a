//! A module: variables and functions, each under one name.
//!
//! Declarations of a name are merged with its definition, and an `.alias` is only a second name
//! for a function, so a [`Symbol`] always leads straight to the thing itself.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use super::{Function, LocalId, Variable};
use crate::{Error, parse};

/// One PTX text, or several that were linked.
#[derive(Clone, Debug, Default)]
pub struct Module {
    /// `.version`, as major and minor.
    pub version: (u32, u32),
    /// `.target`
    pub target: Target,
    /// `.address_size`: 32 or 64.
    pub address_size: u32,
    /// The variables outside any function.
    pub variables: Vec<Variable>,
    /// The kernels and device functions, declared or defined.
    pub functions: Vec<Function>,
    /// The `.file` table.
    pub files: BTreeMap<u32, String>,
    pub(crate) symbols: FxHashMap<Box<str>, Symbol>,
    pub(crate) units: Vec<Arc<Unit>>,
}

impl Module {
    /// Parses everything but the functions' bodies.
    pub fn parse(text: &str) -> Result<Module, Error> {
        parse::module(text)
    }

    /// Parses every body, keeps none, and returns the first error.
    pub fn check(&self) -> Result<(), Error> {
        let check = |f: &Function| f.extent.map_or(Ok(()), |at| parse::body(f, at).map(drop));
        self.functions.iter().try_for_each(check)
    }

    /// The function that has this name or alias.
    pub fn function(&self, name: &str) -> Option<FunctionId> {
        match self.symbols.get(name)? {
            Symbol::Function(id) => Some(*id),
            _ => None,
        }
    }

    /// The variable that has this name.
    pub fn variable(&self, name: &str) -> Option<VariableId> {
        match self.symbols.get(name)? {
            Symbol::Variable(id) => Some(*id),
            _ => None,
        }
    }

    /// The kernels that are defined here, in source order.
    pub fn kernels(&self) -> impl Iterator<Item = (FunctionId, &Function)> {
        let all = self.functions.iter().enumerate();
        all.filter(|(_, f)| f.is_kernel && f.is_defined()).map(|(i, f)| (FunctionId::new(i), f))
    }

    /// The PTX that it was made from. These texts, in this order, determine the module.
    pub fn sources(&self) -> impl Iterator<Item = &str> {
        self.units.iter().map(|unit| &*unit.text)
    }
}

/// The architecture that a module was written for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Target {
    /// 90 for `sm_90` and for `sm_90a`.
    pub sm: u32,
    /// Every word of the directive, such as `sm_90a` and `debug`.
    pub words: Vec<String>,
}

/// Something that has an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Symbol {
    /// A variable of the module.
    Variable(VariableId),
    /// A function of the module.
    Function(FunctionId),
    /// A variable of the enclosing body.
    Local(LocalId),
    /// An index into the enclosing function's `params`. A `.reg` one is a register instead.
    Param(u32),
    /// An index into the enclosing function's `returns`. A `.reg` one is a register instead.
    Return(u32),
}

/// One PTX text, and what its module-level names mean in the module that holds it.
#[derive(Default)]
pub(crate) struct Unit {
    pub text: Arc<str>,
    pub names: FxHashMap<Box<str>, Declared>,
    /// What linking added to the numbers of its `.file`s.
    pub first_file: u32,
    /// How many lines the texts that were linked before it have.
    pub lines_before: u32,
    /// Where each line ends, once anyone has asked.
    pub newlines: OnceLock<Vec<usize>>,
}

impl Unit {
    fn newlines(&self) -> &[usize] {
        self.newlines.get_or_init(|| memchr::memchr_iter(b'\n', self.text.as_bytes()).collect())
    }

    /// The number of the line that holds a byte.
    pub fn line_at(&self, offset: usize) -> u32 {
        let before = self.newlines().partition_point(|&newline| newline < offset) as u32;
        self.lines_before.saturating_add(before + 1)
    }

    /// The text of a line that [`Unit::line_at`] gave.
    pub fn line(&self, number: u32) -> &str {
        let index = number.saturating_sub(self.lines_before).saturating_sub(1) as usize;
        let previous = index.checked_sub(1).and_then(|index| self.newlines().get(index));
        self.text[previous.map_or(0, |newline| newline + 1)..].lines().next().unwrap_or_default()
    }

    /// The number of its last line.
    pub fn last_line(&self) -> u32 {
        self.line_at(self.text.len().saturating_sub(1))
    }
}

/// A module-level name, as a body sees it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Declared {
    pub symbol: Symbol,
    /// The bytes that `name[1]` lies past `name`.
    pub stride: u64,
}

impl std::fmt::Debug for Unit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} bytes of PTX", self.text.len())
    }
}

index_by! {
    Module {
        VariableId => variables: Variable,
        FunctionId => functions: Function,
    }
}
