//! A PTX module to code that is ready to run. This crate joins the layers under it, and exports the
//! names that the rest of Rouge needs of them. None of them does any I/O.

mod artefact;
mod pipeline;

pub use artefact::{Artefact, Executable};
pub use pipeline::{Backend, Tool, Translation};
pub use rouge_codegen::{Error, fingerprint, llvm};
pub use rouge_compiler::front::{
    Coverage, Event, Point, Program, Resources, Signature, Storage, Watch, Watched, Watchlist,
};
pub use rouge_compiler::lanes::{Obstacle, Remark};
pub use rouge_compiler::{Dump, Options};
pub use rouge_counters as counters;
pub use rouge_ir::intrinsic::DeviceCall;
pub use rouge_ir::{DeviceModel, abi, tensor_map};
pub use rouge_runtime as runtime;
pub use rouge_sanitizer as sanitizer;
