//! Allocating and freeing in stream order, from a [`Pool`] or as nodes of a capture.

use std::ops::Range;
use std::sync::Arc;

use super::allocate::{is_pooled, not_freeable};
use crate::allocation::{Allocation, Kind, Origin, Pool, remove, retire};
use crate::command::Command;
use crate::graph::{self, capture};
use crate::stream::Stream;
use crate::{Address, Footprint, Manner, Native, Result, races};

impl Pool {
    /// Allocates memory that the later work of `stream` may use.
    pub fn allocate(self: &Arc<Self>, size: u64, stream: &Stream) -> Result<Address> {
        stream.check()?;
        if let Some(address) = capture::allocate(stream, size)? {
            return Ok(address);
        }
        capture::check_thread()?;
        let block = self.take_block(size, stream.id())?;
        let (start, origin) = (block.start(), Origin::Pooled(self.clone(), block));
        Allocation::new(start, size, self.kind, self.device(), origin).insert();
        Claim("the allocation", start..start + size).submit(stream).map(|()| start)
    }

    /// Frees an allocation once the earlier work of `stream` is done.
    pub fn free(start: Address, stream: &Stream) -> Result {
        if capture::is_active(stream)? {
            return stream.perform(&graph::memory::Allocation::free_at(start)?);
        }
        if graph::memory::is_region(start) {
            let after = stream.mark(&[])?;
            return graph::memory::free(start, Some(after))
                .and_then(|it| stream.submit(&Command::Keep(it)));
        }
        let wanted = |it: &Allocation| match &it.origin {
            Origin::Allocated(_) => it.kind == Kind::Device,
            _ => is_pooled(it),
        };
        let after = stream.mark(&[])?;
        let allocation = remove(start, wanted);
        let allocation = allocation.ok_or_else(|| not_freeable(start, "device memory"))?;
        retire(&allocation, &after);
        Claim("the free", allocation.range()).submit(stream)?;
        if let Origin::Pooled(pool, block) = &allocation.origin
            && pool.return_block(block.clone(), allocation.size(), Some(after))
        {
            return Ok(());
        }
        stream.submit(&Command::Keep(allocation))
    }
}

/// An allocation or a free, as the check of races sees it: a write of all the memory.
struct Claim(&'static str, Range<Address>);

impl Claim {
    fn submit(self, stream: &Stream) -> Result {
        if races::is_checked() { stream.submit(&Command::Native(Arc::new(self))) } else { Ok(()) }
    }
}

// SAFETY: it touches no memory.
unsafe impl Native for Claim {
    fn name(&self) -> &str {
        self.0
    }

    fn run(&self, _: u64) -> Result {
        Ok(())
    }

    fn is_brief(&self) -> bool {
        true
    }

    fn footprint(&self, footprint: &mut Footprint) {
        footprint.add(Manner::WRITE, self.1.end - self.1.start, [self.1.start]);
    }
}
