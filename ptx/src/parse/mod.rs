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
mod variable;

pub(crate) use body::body;
pub(crate) use lexer::words;
pub(crate) use module::module;

type Result<T> = std::result::Result<T, crate::Error>;
