//! Texture and surface instructions.

use super::Result;
use super::lower::Lowering;
use super::syntax::Syntax;

impl Lowering<'_> {
    pub fn texture(&mut self, _syntax: &mut Syntax) -> Result {
        Err("Rouge does not support textures and surfaces".into())
    }
}
