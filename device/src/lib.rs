//! The CPU as a CUDA device: memory, modules, streams and launches, behind a Rust API.
//!
//! A [`Platform`] has [`Device`]s, and work happens in a [`Context`] of one. A [`Library`] of PTX
//! becomes a [`Module`] in each context that uses it. Everything that a [`Stream`] runs is a
//! [`Command`]. This crate knows nothing of C's types or of which context is current.
//!
//! An [`Address`] is a number as the CUDA program has it. The host cannot touch one of device
//! memory, whose bytes are at [`memory::to_host`]. A kernel's or a copy's bad address is an error
//! of the context, and never ends the process.
//!
//! No thread starts before [`Platform::init`].
//!
//! The modules below are in layers, from the bottom. Each imports only from earlier groups and its
//! own, and none in a cycle. A higher layer may add methods to a lower one's type.

pub mod config;
pub mod cuda_variables;
mod error;
mod extensions;
pub mod gpu;
mod green_context;
mod id;
pub mod log;
pub mod maps;
mod numbered;
mod status;
mod workers;

// For `rouge check`, `rouge profile` and the other tools.
pub mod check;
pub mod coverage;
pub mod debugging;
pub mod journal;
pub mod profile;

// Devices, contexts and their memory.
mod allocation;
mod arena;
mod attribute;
mod context;
mod device;
mod output;
mod settings;

// Work.
mod command;
mod kernel;
mod mem_op;
mod model;
mod native;
mod races;
mod transfer;

// The order of work.
mod event;
pub mod graph;
mod stream;
mod submit;

// What needs all the rest.
mod exit;
pub mod memory;
mod platform;
pub mod stand_ins;
pub mod texture;

pub use arena::Address;
pub use attribute::{Attribute, DRIVER_VERSION, RUNTIME_VERSION};
pub use command::{Command, HostFunction};
pub use context::{Context, StreamKind};
pub use device::Device;
pub use error::{Error, Result, catch_panic};
pub use event::{Event, EventFlags};
pub use green_context::GreenContext;
pub use kernel::{
    Compiler, Function, FunctionAttribute, FunctionAttributes, Kernel, Launch, LaunchConfig,
    Library, Linker, Module, Variable,
};
pub use mem_op::{Condition, Word};
pub use model::{choose_for, model};
pub use native::Native;
pub use platform::Platform;
pub use races::{Footprint, Manner};
pub use rouge_engine::note_affinity_at_start;
pub use rouge_translator::tensor_map;
pub use settings::{Limit, Settings};
pub use status::Status;
pub use stream::{LaunchAttributes, Stream};
pub use workers::is_in_host_function;
