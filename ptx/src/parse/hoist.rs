//! What a body declares that is hoisted out of it: `.global` and `.const` variables, functions, and
//! before PTX 1.4 a kernel's parameters.
//!
//! They must be known when the module is loaded, which is before any body is parsed. Compilers
//! never write them, so a quick search rules them out before a body is split into tokens.

use rustc_hash::FxHashMap;

use crate::{Symbol, Variable, VariableId};

/// Whether the `.param` variables in a function's body are its parameters.
pub(super) fn has_params_in_body(is_kernel: bool, version: (u32, u32)) -> bool {
    is_kernel && version < (1, 4)
}

/// The name by which a body finds the variable that it declares. No PTX can spell it.
pub(super) fn key(variable: &Variable) -> Box<str> {
    format!("{}@{}", variable.name, variable.position.start).into()
}

/// Whether the first word of such a declaration stands apart, as it does not in `ld.global`.
pub(super) fn may_declare(body: &[u8]) -> bool {
    let stands_apart = |at: usize| !body[at - 1].is_ascii_alphanumeric();
    let words = [".global", ".const", ".tex", ".func"];
    words.iter().any(|word| memchr::memmem::find_iter(body, word).any(stands_apart))
}

/// The hoisted variables that are in scope, which later initialisers may name.
#[derive(Default)]
pub(super) struct Visible {
    pub depth: usize,
    /// Each name, and the depth that declares it.
    declared: Vec<(String, usize)>,
    /// What each name means, innermost last.
    meanings: FxHashMap<String, Vec<VariableId>>,
}

impl Visible {
    pub fn declare(&mut self, name: String, id: VariableId) {
        self.declared.push((name.clone(), self.depth));
        self.meanings.entry(name).or_default().push(id);
    }

    pub fn find(&self, name: &str) -> Option<Symbol> {
        self.meanings.get(name)?.last().copied().map(Symbol::Variable)
    }

    pub fn leave(&mut self) {
        while let Some((name, _)) = self.declared.pop_if(|(_, depth)| *depth == self.depth) {
            self.meanings.entry(name).or_default().pop();
        }
        self.depth = self.depth.saturating_sub(1);
    }
}
