//! The functions of the driver and runtime APIs, by subject.
//!
//! Each module lists its C names in an `exports!` table, and each function decodes, calls
//! `rouge-device`, and encodes. `size_t`, `CUdeviceptr` and pointers that are only passed on are
//! all `u64`.

#![allow(clippy::too_many_arguments, reason = "the signatures are CUDA's")]

use rouge_device::{Result, Status};

use crate::ffi::{Api, Entry, Handler, Named};

/// Gives a module a `find` that asks those of the modules in it.
macro_rules! subjects {
    ($($module:ident),*) => {
        /// The implementation of the function with this name.
        pub fn find(name: &str) -> Option<$crate::ffi::Forms> {
            [$($module::find),*].into_iter().find_map(|find| find(name))
        }
    };
}

#[cfg(test)]
mod coverage;

mod advice;
mod attributes;
mod context;
mod copy;
mod device;
mod entry_points;
mod errors;
mod event;
mod function;
mod graph;
mod host_function;
mod jit_options;
mod launch;
mod link;
mod location;
mod memory;
mod module;
mod pointer;
mod pool;
mod properties;
mod registration;
mod staged_launch;
mod stream;
mod texture;
mod virtual_memory;
mod words;

subjects!(
    advice,
    context,
    copy,
    device,
    entry_points,
    errors,
    event,
    function,
    graph,
    host_function,
    launch,
    link,
    memory,
    module,
    pointer,
    pool,
    properties,
    registration,
    staged_launch,
    stream,
    texture,
    virtual_memory,
    words
);

/// What stands in for every function that has no implementation.
pub fn unsupported(api: Api) -> Entry {
    struct Driver;
    struct Runtime;
    impl Named for Driver {
        const NAME: &str = "cuUnsupported";
    }
    impl Named for Runtime {
        const NAME: &str = "cudaUnsupported";
    }
    let refuse = || -> Result { Err(Status::NotSupported.into()) };
    match api {
        Api::Driver => refuse.forms::<Driver>()[0],
        Api::Runtime => refuse.forms::<Runtime>()[0],
    }
}

/// Fails unless `flags` has only bits of `known`.
fn check_flags(flags: impl Into<u64>, known: u64) -> Result {
    Status::InvalidValue.unless(flags.into() & !known == 0)
}

/// A function that has nothing to do on a CPU but to need a context.
fn nothing_to_do() -> Result {
    crate::current::context().map(drop)
}
