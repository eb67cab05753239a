//! Runs one block or cluster at a time, in memory that it keeps for the next.

use rouge_ir::abi::{SHARED_SLACK, SHARED_WINDOW};

use crate::cluster::Cluster;
use crate::mapping::Guarded;
use crate::seat::{Outcome, Seat, no_memory};
use crate::{Code, Cursor, Fault, Launch};

/// The memory of one block at a time. It maps nothing until it first runs one.
#[derive(Default)]
pub struct Worker {
    shared: Guarded,
    seat: Seat,
    /// It has the blocks instead, if the last launch had clusters.
    cluster: Cluster,
    is_clustered: bool,
}

impl Worker {
    /// Runs blocks one after another, until one yields or faults. It drops any that had yielded.
    /// Where a launch has clusters, `blocks` names those.
    ///
    /// # Safety
    /// Every address that the kernel uses must be [valid or trapped](crate#kernel-addresses). Code
    /// that was compiled for one shape of block must be launched with that shape.
    #[inline]
    pub unsafe fn run(
        &mut self,
        code: &Code,
        launch: &Launch,
        blocks: impl Iterator<Item = [u32; 3]>,
    ) -> Result<Outcome, Fault> {
        self.is_clustered = launch.has_clusters();
        if !self.is_clustered {
            let shared = self.window()?;
            // SAFETY: the caller vouches for the kernel's addresses and the block's shape.
            return unsafe { self.seat.enter(code, launch, shared, false, blocks) };
        }
        for id in blocks {
            self.cluster.start(launch, id)?;
            // SAFETY: as above.
            if unsafe { self.cluster.run(code, launch) }? == Outcome::Yielded {
                return Ok(Outcome::Yielded);
            }
        }
        Ok(Outcome::Done)
    }

    /// Goes on with the block that yielded.
    ///
    /// # Safety
    /// As for [`Worker::run`], whose code and launch these must be.
    pub unsafe fn resume(&mut self, code: &Code, launch: &Launch) -> Result<Outcome, Fault> {
        if self.is_clustered {
            // SAFETY: the caller vouches for the kernel's addresses and the block's shape.
            return unsafe { self.cluster.run(code, launch) };
        }
        let (shared, block) = (self.window()?, [self.seat.ctaid].into_iter());
        // SAFETY: as above.
        unsafe { self.seat.enter(code, launch, shared, true, block) }
    }

    /// How far the last block got.
    pub fn cursor(&self) -> Cursor {
        if self.is_clustered { self.cluster.cursor() } else { self.seat.cursor() }
    }

    /// Tells the last block's tool that the thread at its cursor has failed.
    pub fn note_fault(&mut self) {
        if self.is_clustered { self.cluster.note_fault() } else { self.seat.note_fault() }
    }

    #[inline]
    fn window(&mut self) -> Result<*mut u8, Fault> {
        let start = self.shared.reserve((SHARED_WINDOW + 2 * SHARED_SLACK) as usize);
        Ok(start.map_err(no_memory)?.wrapping_add(SHARED_SLACK as usize))
    }
}
