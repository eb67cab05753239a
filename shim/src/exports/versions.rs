//! Which of a function's forms `cuGetProcAddress` means by its plain name.

use super::Export;
use crate::ffi::Api;

/// `CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM`
pub const PER_THREAD: u64 = 2;

/// `CUdriverProcAddressQueryResult`
#[repr(u32)]
#[derive(Clone, Copy)]
pub enum Lookup {
    Found,
    NoSuchSymbol,
    VersionTooOld,
}

/// The newest variant of a driver function that a program of `version` knows.
pub fn look_up(name: &str, version: u32, per_thread: bool) -> Result<&'static Export, Lookup> {
    let is_variant = |export: &&Export| {
        export.api() == Api::Driver && export.function().split("_v").next() == Some(name)
    };
    let mut variants = Export::starting_with(name).filter(is_variant).peekable();
    variants.peek().ok_or(Lookup::NoSuchSymbol)?;
    let usable = variants.filter(|it| it.since <= version && (per_thread || !it.is_per_thread()));
    usable.max_by_key(|it| (it.since, it.is_per_thread())).ok_or(Lookup::VersionTooOld)
}
