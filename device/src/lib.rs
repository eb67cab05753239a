//! The CPU as a CUDA device: memory, modules, streams and launches, behind a Rust API.
//!
//! A [`Platform`] has [`Device`]s, and work happens in a [`Context`] of one. A [`Library`] of PTX
//! becomes a [`Module`] in each context that uses it. Everything that a [`Stream`] runs is a
//! [`Command`]. This crate knows nothing of C's types or of which context is current.
//!
//! Device memory is the process's memory, and an [`Address`] is a plain number. As on a GPU that
//! shares its host's address space, kernels and copies go wherever the CUDA program points them.
//! An address that is not mapped is an error of the context, and never ends the process.
//!
//! No thread starts before [`Platform::init`].

mod attribute;
pub mod check;
mod command;
pub mod config;
mod context;
mod device;
mod engine;
mod error;
mod event;
pub mod gpu;
pub mod graph;
pub mod journal;
mod kernel;
pub mod log;
pub mod memory;
mod order;
mod platform;
pub mod profile;
mod settings;
mod status;
mod stream;
pub mod texture;
mod word;

pub use attribute::{Attribute, CAPABILITY, DRIVER_VERSION, RUNTIME_VERSION};
pub use command::{Command, HostFunction};
pub use context::Context;
pub use device::Device;
pub use error::{Error, Result, catch_panic};
pub use event::{Event, EventFlags};
pub use kernel::{
    Compiler, Function, FunctionAttribute, FunctionAttributes, Kernel, Launch, LaunchConfig,
    Library, Linker, Module, Variable,
};
pub use memory::Address;
pub use platform::Platform;
pub use settings::{Limit, Settings};
pub use status::Status;
pub use stream::{LaunchAttributes, Stream, StreamKind};
pub use word::{Condition, Word};

/// A number that nothing else in the process has been given. It is never zero.
fn unique_id() -> u64 {
    static NEXT: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(1);
    NEXT.fetch_add(1, std::sync::atomic::Ordering::Relaxed)
}
