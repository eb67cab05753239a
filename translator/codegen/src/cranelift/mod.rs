//! The Cranelift back end, which is built in and compiles quickly.
//!
//! Cranelift's own optimiser is off. Lane IR arrives optimised, and each operation is lowered to
//! the pattern for which Cranelift's instruction selection gives the best code.
//!
//! [`lower`] walks a function, and calls the modules that each lower one kind of operation. Those
//! add their methods to the [`emitter`], which knows none of them.

mod arithmetic;
mod convert;
mod emitter;
mod lower;
mod machine;
mod masked;
mod memory;
mod predicates;
mod registers;
mod schedule;
mod shuffle;

use cranelift_codegen::Context;
use cranelift_codegen::control::ControlPlane;
pub use machine::Machine;
use rouge_compiler::Dump;
use rouge_ir::Function;

use crate::Error;
use crate::expand::{Native, expand};

impl Machine {
    /// Compiles lane IR to an [`Entry`](rouge_ir::abi::Entry) that needs no relocation.
    pub fn compile(&self, mut func: Function, dump: Dump) -> Result<Vec<u8>, Error> {
        let (fma, round) = (self.isa.has_native_fma(), self.isa.has_round());
        let native =
            Native { fma, round, half: false, bit_counts: false, multiply_high: true, dot: false };
        func.apply(|func| expand(func, native));
        let mut context = Context::for_function(lower::function(&func, self));
        dump("clif", &context.func);
        let compiled = context
            .compile(&*self.isa, &mut ControlPlane::default())
            .map_err(|error| Error::Cranelift(format!("{:?}", error.inner)))?;
        match compiled.buffer.relocs().first() {
            None => Ok(compiled.code_buffer().to_vec()),
            Some(relocation) => Err(Error::Cranelift(format!("it needs {:?}", relocation.target))),
        }
    }
}
