//! Reads a form's modifiers for its decoder. One that is left unread makes the form unsupported.

use std::ops::{Deref, DerefMut};

use rouge_ir::intrinsic::{Form, Modifier, Opcode, Selector};
use rouge_ptx::Modifiers;

use crate::format::Format;
use crate::types::Ty;

pub struct Reader<'a> {
    pub opcode: Opcode,
    pub selectors: &'a [Selector],
    pub is_exact: bool,
    modifiers: Modifiers<Modifier>,
}

impl<'a> Reader<'a> {
    pub fn new(form: &'a Form) -> Reader<'a> {
        let modifiers = form.modifiers.iter().copied().collect();
        Reader {
            opcode: form.opcode,
            selectors: &form.selectors,
            is_exact: form.is_exact,
            modifiers,
        }
    }

    /// Takes the next type, which must be among `choices`.
    pub fn ty(&mut self, choices: &[Modifier]) -> Result<Ty, String> {
        let found = self.take_with(|modifier| Some((modifier, Ty::of(modifier)?)));
        let allowed = found.filter(|(modifier, _)| choices.contains(modifier));
        allowed.map(|(_, ty)| ty).ok_or_else(|| Modifiers::lacks(choices))
    }

    /// The same for float types.
    pub fn float(&mut self, choices: &[Modifier]) -> Result<(Ty, Format), String> {
        let ty = self.ty(choices)?;
        Ok((ty, ty.format().expect("the choices are floats")))
    }

    /// Takes `.ftz`, if `format` can have it.
    pub fn take_ftz(&mut self, format: Format) -> bool {
        matches!(format, Format::F16 | Format::F32) && self.take(Modifier::Ftz)
    }
}

impl Deref for Reader<'_> {
    type Target = Modifiers<Modifier>;

    fn deref(&self) -> &Self::Target {
        &self.modifiers
    }
}

impl DerefMut for Reader<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.modifiers
    }
}
