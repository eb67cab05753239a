//! The back ends, which spell lane IR as machine code, and the [`Artefact`] that holds the result.

mod artefact;
mod cranelift;
mod expand;
mod fingerprint;
mod floats;
pub mod llvm;
mod loader;
#[cfg(test)]
mod tests;

pub use artefact::Artefact;
pub use cranelift::Machine;
pub use fingerprint::fingerprint;
pub use loader::Loaded;

use crate::front::Kernel;
pub use crate::pipeline::Dump;
use crate::pipeline::{Target, Vectorised, vectorise};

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
    /// The kernel has something that the target has not.
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Llvm(#[from] rouge_llvm::Error),
}

/// Compiles a kernel for this machine with Cranelift.
pub fn compile(kernel: &Kernel, options: Options, dump: Dump) -> Result<Artefact, Error> {
    let machine = Machine::host()?;
    let target = machine.target(options.width);
    let Vectorised { function, layout, remarks } =
        vectorise(kernel.clone(), options.block, &target, dump);
    Ok(Artefact { facts: kernel.facts, layout, remarks, code: machine.compile(function, dump)? })
}

/// Compiles a kernel for this machine with LLVM.
pub fn compile_with_llvm(
    kernel: &Kernel,
    options: Options,
    llvm: llvm::Compiler,
    dump: Dump,
) -> Result<Artefact, Error> {
    let unknown = || rouge_llvm::Error::Unavailable("this kind of CPU is not known".into());
    let cpu = llvm::Cpu::host().ok_or_else(unknown)?;
    let target = Target { can_flush: cfg!(target_arch = "x86_64"), ..cpu.target(options.width) };
    let Vectorised { function, layout, remarks } =
        vectorise(kernel.clone(), options.block, &target, dump);
    Ok(Artefact { facts: kernel.facts, layout, remarks, code: cpu.compile(function, llvm, dump)? })
}
