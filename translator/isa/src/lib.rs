//! The meaning of every PTX instruction that only computes.
//!
//! A [`Form`](rouge_ir::intrinsic::Form) is an opcode with all its modifiers. Its meaning is one
//! Rust function on [`Bits`](bits::Bits). Run on known values, that function evaluates the
//! instruction; run on unknown ones, it leaves a [trace] of branch-free IR. So the interpreter, the
//! constant folder and compiled code give the same bits, for approximate instructions too.
//!
//! Where the ISA is silent or wrong, the meaning is what an H100 does, as the conformance suite
//! has recorded it. Values of 8 and 16 bits are zero-extended, as arguments and as results.

mod approximate;
mod bits;
mod bitwise;
mod compare;
mod convert;
mod decode;
mod float;
mod format;
mod integer;
mod interpolation;
pub mod mbarrier;
mod meaning;
mod polynomials;
mod reader;
mod rounding;
mod semantics;
mod trace;
mod types;
mod video;

pub use format::Format;
pub use meaning::Signature;
pub use semantics::Semantics;
pub use types::Ty;
