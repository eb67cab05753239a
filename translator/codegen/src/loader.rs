//! Loads either back end's machine code with `cranelift-jit`.
//!
//! A `JITModule` frees all its memory at once, so each kernel has one of its own. It writes the
//! code before it makes the pages executable: no page is ever both.

use std::error::Error;
use std::mem::{self, ManuallyDrop};
use std::ops::Range;

use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Linkage, Module, default_libcall_names};
use rouge_ir::abi::Entry;

use crate::Machine;

/// AArch64's `adrp` finds constants by their 4 KiB page, so code must start at one.
const ALIGNMENT: u64 = 4096;

/// Executable memory that starts with an [`Entry`]. Dropping it unmaps the code.
pub struct LoadedCode {
    module: ManuallyDrop<JITModule>,
    code: Range<*const u8>,
}

// SAFETY: `JITModule` is `Send`, and `code` points into pages that it owns.
unsafe impl Send for LoadedCode {}
// SAFETY: no method that takes `&self` touches `module`, and the pages are read-only.
unsafe impl Sync for LoadedCode {}

impl LoadedCode {
    /// Under `perf`, `cranelift-jit` writes `name` to the process's perf map.
    pub fn new(name: &str, code: &[u8]) -> Result<LoadedCode, Box<dyn Error>> {
        let builder = JITBuilder::with_isa(Machine::host()?.isa.clone(), default_libcall_names());
        // Made first, so that its `drop` frees the pages if a later step fails.
        let module = ManuallyDrop::new(JITModule::new(builder));
        let mut loaded = LoadedCode { module, code: Range::default() };
        let module = &mut *loaded.module;
        let id = module.declare_function(name, Linkage::Local, &module.make_signature())?;
        module.define_function_bytes(id, ALIGNMENT, code, &[])?;
        module.finalize_definitions()?;
        let start = module.get_finalized_function(id);
        loaded.code = start..start.wrapping_add(code.len());
        Ok(loaded)
    }

    /// It may be called only while `self` lives.
    pub fn entry(&self) -> Entry {
        // SAFETY: a function pointer need only be non-null, and `new` got this one from a mapping.
        unsafe { mem::transmute::<*const u8, Entry>(self.code.start) }
    }

    pub fn addresses(&self) -> Range<usize> {
        self.code.start.addr()..self.code.end.addr()
    }
}

impl Drop for LoadedCode {
    fn drop(&mut self) {
        // SAFETY: `module` is not used again. The code is reached only through `entry`, and whoever
        // calls that unsafe function keeps `self` alive until it returns.
        unsafe { ManuallyDrop::take(&mut self.module).free_memory() }
    }
}
