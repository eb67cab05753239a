//! Arrays, textures and surfaces.

mod array;
mod element;
mod object;
mod reference;
mod resource;
mod sampler;

use rouge_device::texture::{Array, MipmappedArray, Reference};

use crate::ffi::forget_all;

subjects!(array, object, reference);

/// Lets go of the arrays and references of contexts that have been reset.
pub(super) fn forget_stale() {
    forget_all(Array::is_stale);
    forget_all(MipmappedArray::is_stale);
    forget_all(|reference: &Reference| reference.module().is_stale());
}
