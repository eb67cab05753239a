//! Maps an artefact's code. No page is ever both writable and executable.

use std::ops::Range;
use std::{io, mem};

use memmap2::{Mmap, MmapMut};

use super::Artefact;
use crate::abi::Entry;
use crate::runtime::{Code, Fault, FaultKind};

/// An artefact that is ready to run.
pub struct Loaded {
    /// Dropping this unmaps the machine code.
    pub code: Code,
    /// Where the machine code lies, for telling whether a fault came from it.
    pub addresses: Range<usize>,
}

impl Artefact {
    /// Maps the code.
    ///
    /// # Safety
    /// This build must have compiled it, on a CPU with the same [fingerprint](super::fingerprint).
    pub unsafe fn load(&self) -> Result<Loaded, Fault> {
        let text = Text::map(&self.code).map_err(|error| {
            Fault::new(FaultKind::OutOfMemory, format!("cannot map machine code: {error}"))
        })?;
        let addresses = text.addresses();
        // SAFETY: the caller vouches for the code, which `text` keeps mapped.
        let code = unsafe { Code::compiled(text.entry(), self.layout.clone(), text) }?;
        Ok(Loaded { code, addresses })
    }
}

/// Executable memory that starts with an [`Entry`].
pub(super) struct Text(Mmap);

impl Text {
    pub fn map(code: &[u8]) -> io::Result<Text> {
        let mut pages = MmapMut::map_anon(code.len())?;
        pages.copy_from_slice(code);
        let pages = pages.make_exec()?;
        #[cfg(not(target_arch = "x86_64"))]
        flush_instruction_cache(&pages);
        Ok(Text(pages))
    }

    pub fn entry(&self) -> Entry {
        // SAFETY: the pointer is not null, and calling an `Entry` is itself unsafe.
        unsafe { mem::transmute::<*const u8, Entry>(self.0.as_ptr()) }
    }

    fn addresses(&self) -> Range<usize> {
        let Range { start, end } = self.0.as_ptr_range();
        start.addr()..end.addr()
    }
}

/// Only x86 fetches instructions coherently with stores.
#[cfg(not(target_arch = "x86_64"))]
fn flush_instruction_cache(code: &[u8]) {
    unsafe extern "C" {
        fn __clear_cache(start: *const u8, end: *const u8);
    }
    let Range { start, end } = code.as_ptr_range();
    // SAFETY: the range is mapped.
    unsafe { __clear_cache(start, end) }
}
