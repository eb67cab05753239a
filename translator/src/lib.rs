//! A PTX module to machine code. This crate does no I/O.
//!
//! [`front`] lowers a kernel to thread [`ir`], with each instruction's meaning from [`isa`]. The
//! [`pipeline`] optimises and vectorises that, and a [`backend`] spells the result. The [`runtime`]
//! runs a block, of compiled code that keeps to the [`abi`] or in the interpreter. On request,
//! the code has probes that [`check`] it as it runs.

pub mod abi;
pub mod backend;
pub mod check;
pub mod front;
mod interp;
pub mod ir;
pub mod isa;
mod lanes;
pub mod passes;
pub mod pipeline;
pub mod runtime;
