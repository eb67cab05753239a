//! Lets gdb follow pointers to shared and local memory, and to parameters.
//!
//! Nothing is mapped at the addresses that a kernel has for those. So while a thread is shown, they
//! are copied there, and afterwards back.

use std::ops::Range;

const PAGE: u64 = 4096;

pub struct Mirror {
    /// Where the bytes are, and what to subtract for a kernel's address.
    host: Range<u64>,
    bias: u64,
}

impl Mirror {
    /// # Safety
    /// The `host` range must be readable and writable, and nothing else may use it, until the drop.
    pub unsafe fn new(host: Range<u64>, bias: u64) -> Option<Mirror> {
        let (start, size) = pages(&host, bias);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED_NOREPLACE;
        // SAFETY: no mapping is replaced, and the copy is between the caller's range and the new
        // pages.
        unsafe {
            let is_mapped =
                libc::mmap(start, size, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) == start;
            is_mapped.then(|| {
                copy(host.start, host.start.wrapping_sub(bias), &host);
                Mirror { host, bias }
            })
        }
    }
}

impl Drop for Mirror {
    fn drop(&mut self) {
        let (start, size) = pages(&self.host, self.bias);
        // SAFETY: as in `new`, which mapped those pages.
        unsafe {
            copy(self.host.start.wrapping_sub(self.bias), self.host.start, &self.host);
            libc::munmap(start, size);
        }
    }
}

fn pages(host: &Range<u64>, bias: u64) -> (*mut libc::c_void, usize) {
    let start = host.start / PAGE * PAGE;
    (start.wrapping_sub(bias) as _, (host.end - start) as usize)
}

/// # Safety
/// Both must have as many bytes as `like`.
unsafe fn copy(from: u64, to: u64, like: &Range<u64>) {
    // SAFETY: the caller vouches for both.
    unsafe { (to as *mut u8).copy_from(from as *const u8, (like.end - like.start) as usize) }
}
