//! The front end: a kernel's syntax tree to thread IR.

mod program;

pub use program::{Facts, Home, Kernel, Program, Signature, TooLarge};
use rouge_ptx::{Error, FunctionId};

fn translate(program: &Program, kernel: FunctionId) -> Result<Kernel, Error> {
    let kernel = &program.module()[kernel];
    Err(kernel.error_at(kernel.position, "this build has no front end"))
}
