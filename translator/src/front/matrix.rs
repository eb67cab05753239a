//! The tensor cores' instructions.

use super::Result;
use super::lower::Lowering;
use super::syntax::Syntax;

impl Lowering<'_> {
    pub fn matrix(&mut self, _syntax: &mut Syntax) -> Result {
        Err("Rouge does not support tensor cores".into())
    }
}
