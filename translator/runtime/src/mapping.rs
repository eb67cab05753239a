//! Memory between guard pages, so that a kernel that runs off its end faults.

use std::io;

use memmap2::{MmapMut, MmapOptions};

/// The size of each guard, and what sizes are rounded up to: a multiple of any host's page size.
const GUARD: usize = 256 << 10;

/// Zeroed memory that costs nothing until it is touched.
#[derive(Default)]
pub(crate) struct Guarded {
    map: Option<MmapMut>,
    size: usize,
}

impl Guarded {
    /// The address of at least `size` bytes. If it has to grow, its contents are lost.
    #[inline]
    pub fn reserve(&mut self, size: usize) -> io::Result<*mut u8> {
        match &mut self.map {
            Some(map) if size <= self.size => Ok(map.as_mut_ptr().wrapping_add(GUARD)),
            _ => self.grow(size),
        }
    }

    /// All that it has given out.
    pub fn bytes(&self) -> &[u8] {
        self.map.as_ref().map_or(&[], |map| &map[GUARD..][..self.size])
    }

    #[cold]
    fn grow(&mut self, size: usize) -> io::Result<*mut u8> {
        let size = size.next_multiple_of(GUARD);
        let map = MmapOptions::new().len(size + 2 * GUARD).no_reserve_swap().map_anon()?;
        *self = Guarded { map: Some(map), size };
        let start = self.reserve(size)?;
        for guard in [start.wrapping_sub(GUARD), start.wrapping_add(size)] {
            // SAFETY: these are whole pages of the map, and `reserve` gives out only what is
            // between.
            unsafe { set_access(guard, GUARD, false) }.inspect_err(|_| self.map = None)?;
        }
        Ok(start)
    }
}

/// # Safety
/// They must be whole pages of a [`Guarded`], to which nothing holds a reference.
pub(crate) unsafe fn set_access(start: *mut u8, size: usize, is_open: bool) -> io::Result<()> {
    let protection = if is_open { libc::PROT_READ | libc::PROT_WRITE } else { libc::PROT_NONE };
    // SAFETY: the caller vouches for the pages.
    match unsafe { libc::mprotect(start.cast(), size, protection) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
