//! Finds the `.global` and `.const` variables that a body declares, and gives them to the module.
//!
//! They need memory when the module is loaded, which is before any body is parsed. Compilers never
//! write them, so a quick search rules them out before a body is split into tokens.

use rustc_hash::FxHashMap;

use super::Result;
use super::lexer::{Kind, Token};
use super::module::ModuleParser;
use crate::{Linkage, Position, Symbol, VariableId};

const SPACES: [&str; 3] = [".global", ".const", ".tex"];

/// The name by which a body finds the variable that it declares at `position`. No PTX can spell it.
pub(super) fn key(position: Position) -> Box<str> {
    format!("@{}", position.start).into()
}

/// Whether one of the spaces stands apart, as it does not in `ld.global`.
fn may_declare(body: &[u8]) -> bool {
    let stands_apart = |at: usize| !body[at - 1].is_ascii_alphanumeric();
    SPACES.iter().any(|space| memchr::memmem::find_iter(body, space).any(stands_apart))
}

impl<'a> ModuleParser<'a> {
    /// Moves past a function's body, and returns its extent.
    pub(super) fn body(&mut self) -> Result<Position> {
        let extent = self.cursor.clone().skip_block()?;
        if may_declare(self.cursor.text(extent).as_bytes()) {
            self.hoist_all(extent)?;
        }
        self.cursor.skip_to(extent.end);
        Ok(extent)
    }

    fn hoist_all(&mut self, body: Position) -> Result<()> {
        let mut visible = Visible::default();
        // After a word, a space is a modifier.
        let mut follows_word = false;
        while self.cursor.token.position.start < body.end {
            let linkage = self.cursor.linkage();
            if SPACES.contains(&self.cursor.token.text) && !follows_word {
                self.hoist(linkage, &mut visible)?;
                continue;
            }
            let token = self.cursor.take();
            follows_word = matches!(token.kind, Kind::Word | Kind::Dotted);
            match token.text {
                "{" => visible.depth += 1,
                "}" => visible.leave(),
                _ => {}
            }
        }
        Ok(())
    }

    fn hoist(&mut self, linkage: Linkage, visible: &mut Visible<'a>) -> Result<()> {
        let specifiers = self.cursor.specifiers(linkage)?;
        loop {
            let name = self.cursor.name()?;
            let (mut variable, mut unbound) = self.cursor.declarator(specifiers, name)?;
            // Only one that other modules see takes its own name.
            if linkage == Linkage::Internal {
                variable.name = format!("{}${}", name.text, name.position.start);
            }
            let own = variable.name.clone();
            let id = self.add_variable(Token { text: &own, ..name }, variable)?;
            let symbol = self.module.symbols[&*own];
            self.hoisted.push((name.position, own));
            if let Symbol::Variable(id) = symbol {
                visible.declare(name.text, id);
            }
            unbound.iter_mut().for_each(|reference| reference.settle(|name| visible.find(name)));
            self.unbound.extend(id.map(|id| (id, unbound)));
            if !self.cursor.eat(",") {
                return self.cursor.expect(";");
            }
        }
    }
}

/// The hoisted variables that are in scope, which later initialisers may name.
#[derive(Default)]
struct Visible<'a> {
    depth: usize,
    /// Each name, and the depth that declares it.
    declared: Vec<(&'a str, usize)>,
    /// What each name means, innermost last.
    meanings: FxHashMap<&'a str, Vec<VariableId>>,
}

impl<'a> Visible<'a> {
    fn declare(&mut self, name: &'a str, id: VariableId) {
        self.declared.push((name, self.depth));
        self.meanings.entry(name).or_default().push(id);
    }

    fn find(&self, name: &str) -> Option<Symbol> {
        self.meanings.get(name)?.last().copied().map(Symbol::Variable)
    }

    fn leave(&mut self) {
        while let Some((name, _)) = self.declared.pop_if(|(_, depth)| *depth == self.depth) {
            self.meanings.entry(name).or_default().pop();
        }
        self.depth = self.depth.saturating_sub(1);
    }
}
