//! Compiles kernels, on the tier that suits them.

mod compiler;
mod dump;
mod helper;
mod promotion;
mod retarget;
mod select;

pub use compiler::Compiler;
pub(super) use compiler::compiler;
pub(crate) use promotion::hand_over_compilations;
pub(super) use promotion::note_run;
