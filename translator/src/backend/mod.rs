//! The back ends, which spell lane IR as machine code, and the [`Artefact`] that holds the result.

mod artefact;
mod cranelift;
mod expand;
mod loader;
#[cfg(test)]
mod tests;

pub use artefact::Artefact;
pub use cranelift::fingerprint;
pub use loader::Loaded;

use crate::front::Kernel;
pub use crate::pipeline::Dump;

/// What a kernel is specialised for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Options {
    /// The only shape of block that the code can run, or none for any shape.
    pub block: Option<[u32; 3]>,
    /// The lanes that run side by side, or none to let the pipeline choose.
    pub width: Option<u32>,
}

/// Why a kernel could not be compiled.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("Cranelift failed: {0}")]
    Cranelift(String),
}

/// Compiles a kernel for this machine with Cranelift.
pub fn compile(kernel: &Kernel, _options: Options, _dump: Dump) -> Result<Artefact, Error> {
    Err(Error::Cranelift(format!("this build cannot vectorise `{}`", kernel.func.name)))
}
