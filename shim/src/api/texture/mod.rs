//! Arrays, textures and surfaces.

mod array;
mod element;
mod object;
mod reference;
mod resource;
mod sampler;

use rouge_device::texture::{Array, MipmappedArray, Reference};

use crate::ffi::{Forms, forget_all};

/// The implementation of the function with this name.
pub(super) fn find(name: &str) -> Option<Forms> {
    [array::find, object::find, reference::find].into_iter().find_map(|find| find(name))
}

/// Lets go of the arrays and references of contexts that have been reset.
pub(super) fn forget_stale() {
    forget_all(Array::is_stale);
    forget_all(MipmappedArray::is_stale);
    forget_all(|reference: &Reference| reference.module().is_stale());
}
