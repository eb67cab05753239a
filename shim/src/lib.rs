//! `librouge.so`: the CUDA driver and runtime APIs, as a thin layer over `rouge-device`.
//!
//! - [`exports`] holds the library's symbols, each a jump through a table.
//! - [`rebind`] points a program's own copy of the runtime at those symbols.
//! - [`ffi`] does what every call needs: arguments, handles, panics, the log and the last error.
//! - [`api`] holds the functions themselves, in plain Rust, shared by the two APIs.
//! - [`forward`] takes their place on a machine with a GPU.
//! - [`current`] knows each thread's context and default stream, in [`per_thread`] storage.
//! - [`image`] and [`loaded`] find device code and shared objects in the program's memory.
//! - [`compilers`] has NVRTC and nvJitLink keep the PTX in what they make.
//!
//! Every child of a program inherits the preload, so loading this library starts no thread and
//! changes nothing in a process that has no CUDA runtime.

#[macro_use]
mod ffi;

mod api;
mod compilers;
mod current;
mod exports;
mod forward;
mod image;
mod loaded;
mod per_thread;
mod rebind;
