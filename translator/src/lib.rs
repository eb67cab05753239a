//! A PTX module to machine code.

pub mod abi;
pub mod backend;
pub mod front;
mod interp;
pub mod ir;
pub mod isa;
mod lanes;
pub mod passes;
pub mod pipeline;
pub mod runtime;
