//! Text to syntax tree.

use crate::{Body, Error, Function, Module, Position};

pub(crate) fn module(text: &str) -> Result<Module, Error> {
    Err(Error::at(text, Position::default(), "the parser has not landed"))
}

pub(crate) fn body(function: &Function, extent: Position) -> Result<Body, Error> {
    Err(function.error_at(extent, "the parser has not landed"))
}
