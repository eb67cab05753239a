//! Text to syntax tree, by recursive descent with one token of lookahead.
//!
//! [`module`] reads the declarations and only matches the braces of each body; [`body`] reads
//! one of those later. Every recursion has a depth limit, and every loop consumes a token.

mod body;
mod cursor;
mod directive;
mod expression;
mod hoist;
mod initializer;
mod lexer;
mod module;
mod operand;
mod scope;
mod sections;
mod variable;

pub(crate) use lexer::{tokens, words};
pub use sections::DebugSections;

use crate::{Body, Error, Function, Module};

impl Module {
    /// Parses everything but the functions' bodies.
    pub fn parse(text: &str) -> Result<Module, Error> {
        module::module(text)
    }

    /// Parses every body, keeps none, and returns the first error.
    pub fn check(&self) -> Result<(), Error> {
        self.bodies().try_for_each(|body| body.map(drop))
    }

    /// Parses each body in turn, and keeps none.
    pub fn bodies(&self) -> impl Iterator<Item = Result<Body, Error>> {
        self.functions.iter().filter_map(|function| Some(body::body(function, function.extent?)))
    }
}

impl Function {
    /// The body, parsed by the first caller. It is an error if it is malformed or missing.
    pub fn body(&self) -> Result<&Body, Error> {
        let parse = || match self.extent {
            Some(extent) => body::body(self, extent),
            None => Err(self.error_at(self.position, format!("`{}` has no definition", self.name))),
        };
        self.parsed.get_or_init(|| Box::new(parse())).as_ref().map_err(Error::clone)
    }
}
