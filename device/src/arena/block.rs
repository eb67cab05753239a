//! Blocks of memory for kernels, none of which comes from the program's own heap.
//!
//! Small blocks share chunks. A large one has a mapping of huge pages to itself, and starts at an
//! offset that differs from the last few, so that the same element of several arrays does not fall
//! in the same cache set. There is slack around both kinds: as on a GPU, a slight overrun does not
//! fault.
//!
//! A GPU takes back a page of 2 MiB once all that is in it has been freed. So a chunk is that
//! large, and is inaccessible while it is empty. A freed mapping keeps its addresses for a while.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;

use super::bias::Address;
use super::budget::Charge;
use super::mapping::{ALIGNMENT, Access, GUARD, HUGE_PAGE, Mapping, can_mirror, page_size};
use super::quarantine;
use super::ranges::FreeRanges;
use super::tracking::red_zone;
use crate::{Result, Status, debugging};

const LARGEST_SMALL: u64 = 1 << 20;
const SLACK: u64 = 4096;
/// Moves a start to another cache line within its page, and to another page.
const STAGGER: u64 = 4096 + ALIGNMENT;
/// The most empty chunks that an arena keeps.
const SPARE_CHUNKS: usize = 4;

/// The source of blocks that may share a chunk.
#[derive(Default)]
pub(crate) struct Arena {
    /// If not, only jobs touch its memory, so its pages can be replaced while the engine is paused.
    is_host_visible: bool,
    /// Whether freed memory is made inaccessible.
    revokes: bool,
    chunks: Mutex<Chunks>,
}

/// For device memory that the program does not free itself.
pub(crate) static INTERNAL: LazyLock<Arc<Arena>> = LazyLock::new(Arc::default);

#[derive(Default)]
struct Chunks {
    by_start: BTreeMap<Address, Arc<Mapping>>,
    free: FreeRanges,
    /// The starts of those that are empty.
    spare: Vec<Address>,
}

/// A range of memory that is freed when it is dropped.
pub(crate) struct Block {
    pub mapping: Arc<Mapping>,
    range: Range<Address>,
    /// The size of the red zone on each side, which is zero unless kernels are checked.
    zone: u64,
    arena: Arc<Arena>,
    /// Whether the mapping is one of the arena's chunks.
    is_small: bool,
    _charge: Charge,
}

impl Arena {
    /// An arena for memory that the program frees.
    pub fn new(is_host_visible: bool) -> Arc<Arena> {
        Arc::new(Arena { is_host_visible, revokes: true, chunks: Mutex::default() })
    }

    /// A block of at least `size` bytes, with any contents.
    pub fn allocate(self: &Arc<Self>, size: u64) -> Result<Block> {
        let size =
            size.max(1).checked_next_multiple_of(ALIGNMENT).ok_or(Status::MemoryAllocation)?;
        let charge = Charge::new(size)?;
        // The check for races guards whole pages against the host.
        let least = if self.is_host_visible { 2 * page_size() } else { 0 };
        let zone = red_zone(size.max(least));
        let (padded, is_small) = (size + 2 * zone, size + 2 * zone <= LARGEST_SMALL);
        let place = || if is_small { self.carve(padded) } else { self.map_large(padded) };
        let (mapping, start) = place().or_else(|_| {
            quarantine::clear();
            place()
        })?;
        let range = start + zone..start + zone + size;
        Ok(Block { mapping, range, zone, arena: self.clone(), is_small, _charge: charge })
    }

    fn map(&self, size: u64, is_dense: bool) -> Result<Arc<Mapping>> {
        Ok(Arc::new(match (self.is_host_visible, is_dense) {
            (true, _) => Mapping::host_visible(size),
            _ if debugging::is_on() && can_mirror() => Mapping::debuggable(size),
            (false, true) => Mapping::dense(size),
            (false, false) => Mapping::sparse(size),
        }?))
    }

    fn map_large(&self, size: u64) -> Result<(Arc<Mapping>, Address)> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let offset = SLACK + COUNT.fetch_add(1, Relaxed) % 16 * STAGGER;
        let length = offset + size + GUARD;
        // Round up to a whole huge page only when that wastes little.
        let length =
            if size >= 8 * HUGE_PAGE { length.next_multiple_of(HUGE_PAGE) } else { length };
        let mapping = self.map(length, true)?;
        let start = mapping.start() + offset;
        Ok((mapping, start))
    }

    fn carve(&self, size: u64) -> Result<(Arc<Mapping>, Address)> {
        let Chunks { by_start, free, spare } = &mut *self.chunks.lock();
        loop {
            if let Some(start) = free.take(size) {
                let (_, chunk) =
                    by_start.range(..=start).next_back().expect("a free range is in a chunk");
                if spare.extract_if(.., |it| *it == chunk.start()).count() > 0 && self.revokes {
                    chunk.protect_all(Access::ReadWrite)?;
                }
                return Ok((chunk.clone(), start));
            }
            // The first chunk has small pages, so that a small program stays small.
            let chunk = self.map(HUGE_PAGE + GUARD, !by_start.is_empty())?;
            free.give(interior(&chunk));
            by_start.insert(chunk.start(), chunk);
        }
    }

    fn release(&self, chunk: &Arc<Mapping>, range: Range<Address>) {
        let mut chunks = self.chunks.lock();
        if chunks.free.give(range) != interior(chunk) {
            return;
        }
        if chunks.spare.len() < SPARE_CHUNKS {
            chunks.spare.push(chunk.start());
            // If this fails, a use after free goes unnoticed, which a GPU may allow too.
            _ = self.revokes.then(|| chunk.protect_all(Access::None));
        } else {
            chunks.free.remove(interior(chunk));
            chunks.by_start.remove(&chunk.start());
            drop(chunks);
            self.retire(chunk);
        }
    }

    /// Gives back a mapping's pages, and keeps its addresses from the host for a while.
    fn retire(&self, mapping: &Arc<Mapping>) {
        if self.revokes && mapping.detach(mapping.range()).is_ok() {
            let cost = (mapping.size() / 16).clamp(quarantine::CAPACITY / 64, quarantine::CAPACITY);
            quarantine::hold(cost, mapping.clone());
        }
    }
}

fn interior(chunk: &Mapping) -> Range<Address> {
    chunk.start() + SLACK..chunk.start() + SLACK + HUGE_PAGE
}

impl Block {
    pub fn start(&self) -> Address {
        self.range.start
    }

    pub fn size(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// Where the host reaches an address of it.
    pub fn on_host(&self, address: Address) -> *mut u8 {
        address.wrapping_add(self.mapping.bias) as *mut u8
    }

    /// Fills a new block with zeros.
    pub fn zeroed(self) -> Block {
        // A large block is freshly mapped, and writing to it would only make it resident.
        if self.is_small {
            // SAFETY: the block keeps its range mapped and writable, and lends out no references.
            unsafe { self.on_host(self.start()).write_bytes(0, self.size() as usize) };
        }
        self
    }

    /// A copy of its bytes.
    pub fn read(&self) -> Vec<u8> {
        // SAFETY: the block keeps its range mapped. A kernel that writes to it meanwhile has a data
        // race of the CUDA program's own making.
        unsafe { std::slice::from_raw_parts(self.on_host(self.start()), self.size() as usize) }
            .to_vec()
    }

    /// Stores bytes at an address in the block.
    pub fn write(&self, address: Address, bytes: &[u8]) {
        assert!(self.range.start <= address && address + bytes.len() as u64 <= self.range.end);
        // SAFETY: the assertion puts the range within the block, which lends out no references, so
        // `bytes` cannot overlap it.
        unsafe { self.on_host(address).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let range = self.range.start - self.zone..self.range.end + self.zone;
        match (self.is_small, self.zone) {
            (true, 0) => self.arena.release(&self.mapping, range),
            (false, 0) => self.arena.retire(&self.mapping),
            // The sanitizer reports a use after free, and the kernel goes on.
            (true, _) => {
                let (arena, chunk) = (self.arena.clone(), self.mapping.clone());
                quarantine::hold(range.end - range.start, FreedRange { arena, chunk, range });
            }
            (false, _) => {
                self.mapping.discard();
                quarantine::hold(LARGEST_SMALL, self.mapping.clone());
            }
        }
    }
}

/// A freed block's range, which can be allocated again once this is dropped.
struct FreedRange {
    arena: Arc<Arena>,
    chunk: Arc<Mapping>,
    range: Range<Address>,
}

impl Drop for FreedRange {
    fn drop(&mut self) {
        self.arena.release(&self.chunk, self.range.clone());
    }
}
