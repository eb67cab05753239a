//! The front end: a kernel's syntax tree to thread IR.
//!
//! [`kernel_info`] first scans all that the kernel can call. [`translate`] then walks the
//! statements of each function, and hands every instruction to the file for its family, which
//! extends [`lowering`]. Registers become variables,  and the result is one function with no calls.
//!
//! The syntax tree knows no instruction's operands, so they are checked here. Whatever is malformed
//! or unsupported ends in an error that shows its line.

mod accumulators;
mod address;
mod asynchronous;
mod atomic;
mod barrier;
mod bulk;
mod call;
mod call_graph;
mod callee;
mod cluster;
mod compute;
mod control;
mod counting;
mod coverage;
mod debug_info;
mod dialect;
mod frame;
mod kernel_info;
mod limits;
mod liveness;
mod lowering;
mod matrix;
mod memory;
mod moves;
mod nesting;
mod operand;
mod program;
mod purpose;
mod special;
mod stack;
mod stepping;
mod subroutine;
mod syntax;
mod tensor_copy;
mod tensor_row;
mod texture;
mod translate;
mod warp;
mod warpgroup;

pub use coverage::{Coverage, Point};
pub use debug_info::{DebugInfo, Origin, SharedVariable};
pub use program::{Program, Resources, Signature, Storage, TooLarge};
pub use purpose::{Counted, Event, Operation, Purpose, Watch, Watched, Watchlist};
pub use translate::Kernel;

/// The error is why an instruction cannot be translated. [`translate`] adds which one, and where.
type Result<T = (), E = String> = std::result::Result<T, E>;
