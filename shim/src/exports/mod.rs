//! The library's symbols: every function of CUDA 12 and 13, listed in `exports/names.txt`.
//!
//! A symbol is a stub that jumps through its slot in a table. A slot is filled at its first call,
//! by [`resolve`], so a process pays only for the functions that it uses, and no stub needs to know
//! its function's signature.

mod stubs;
mod versions;

use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use rouge_device::Status;
pub use stubs::{JUMP_SIZE, jump_to};
pub use versions::{Lookup, PER_THREAD, look_up};

use crate::ffi::{Api, Entry, report};
use crate::{api, forward};

include!(concat!(env!("OUT_DIR"), "/catalogue.rs"));

/// Where each export jumps to, in the order of `CATALOGUE`.
static SLOTS: [AtomicPtr<()>; COUNT] = [const { AtomicPtr::new(stubs::bind_and_jump as _) }; COUNT];

/// One exported symbol.
#[derive(Debug)]
pub struct Export {
    pub symbol: &'static str,
    /// The CUDA version from which `cuGetProcAddress` hands it out.
    pub since: u32,
    /// The major version of libcudart that it is for, if the name means two things.
    pub abi: Option<u32>,
}

impl Export {
    /// Every export, sorted by name.
    pub fn all() -> &'static [Export] {
        &CATALOGUE
    }

    /// The export that a runtime of the major version `abi` means by `symbol`.
    pub fn find(symbol: &str, abi: u32) -> Option<&'static Export> {
        let mut named = Export::starting_with(symbol).take_while(|export| export.symbol == symbol);
        named.find(|export| export.abi.is_none_or(|own| own == abi))
    }

    /// The exports whose names start with `prefix`, in order.
    pub fn starting_with(prefix: &str) -> impl Iterator<Item = &'static Export> {
        let first = Export::all().partition_point(|export| export.symbol < prefix);
        Export::all()[first..].iter().take_while(move |export| export.symbol.starts_with(prefix))
    }

    /// The address of its stub.
    pub fn address(&'static self) -> usize {
        let offset = std::ptr::from_ref(self).addr() - CATALOGUE.as_ptr().addr();
        stubs::address(offset / size_of::<Export>())
    }

    /// Its name without any suffix for per-thread default streams.
    pub fn function(&self) -> &'static str {
        self.symbol.trim_end_matches("_ptds").trim_end_matches("_ptsz")
    }

    /// Whether stream 0 means the calling thread's own.
    pub fn is_per_thread(&self) -> bool {
        self.function().len() < self.symbol.len()
    }

    pub fn api(&self) -> Api {
        Api::of(self.symbol)
    }

    /// Rouge's implementation of it, if there is one.
    pub fn implementation(&self) -> Option<Entry> {
        let forms = match self.abi {
            Some(12) => api::find(&format!("{}@12", self.function())),
            _ => api::find(self.function()),
        };
        Some(forms?[usize::from(self.is_per_thread())])
    }
}

/// What an export should jump to from now on.
fn resolve(export: &Export) -> Entry {
    let missing = || Status::NotSupported.because(format!("{} is not supported", export.symbol));
    let entry = match forward::is_on() {
        true => forward::resolve(export),
        false => export.implementation().ok_or_else(missing),
    };
    entry.unwrap_or_else(|error| {
        report(error.to_string());
        api::unsupported(export.api())
    })
}

/// Fills the slot of the export with this index, and returns what is in it.
extern "C" fn bind(index: u32) -> Entry {
    rouge_device::log::init();
    let entry = resolve(&CATALOGUE[index as usize]);
    SLOTS[index as usize].store(entry.cast_mut(), Relaxed);
    entry
}
