//! Gives copies and fills to a stream, and decides which of them the program waits for.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::Result;
use crate::allocation::{Allocation, Kind, find};
use crate::command::Command;
use crate::context::{Context, StreamKind};
use crate::graph::{Operation, capture};
use crate::races;
use crate::stream::Stream;
use crate::transfer::{Staging, Transfer};

/// `CU_CTX_SYNC_MEMOPS`
const SYNC_MEMOPS: u32 = 0x80;

impl Stream {
    /// Appends a copy or a fill, as one of CUDA's `Async` functions does. When it returns, the
    /// program may reuse any pageable memory that takes part.
    pub fn transfer_async(&self, transfer: Transfer) -> Result {
        let is_captured = match transfer.extent().contains(&0) {
            true => capture::is_active(self),
            false => capture::record(self, || Ok(Operation::Transfer(transfer.clone(), None))),
        };
        if is_captured? {
            return Ok(());
        }
        self.ordered_with(&self.owners(&transfer), || match transfer.staging() {
            Staging::Needless => self.submit(&Command::Native(Arc::new(transfer))),
            Staging::Possible if !self.may_run_at_once() => {
                self.submit(&Command::Native(Arc::new(transfer.staged()?)))
            }
            _ => self.run_quietly(&Command::Native(Arc::new(transfer))),
        })
    }

    /// Appends a copy or a fill, and waits for it unless the host cannot observe it.
    pub fn transfer(&self, transfer: Transfer) -> Result {
        self.transfer_between(&self.owners(&transfer), transfer)
    }

    /// As [`Stream::transfer`], for memory of `contexts`.
    pub fn transfer_between(&self, contexts: &[Arc<Context>], transfer: Transfer) -> Result {
        let must_wait = !transfer.stays_on_device()
            || self.context().settings().flags & SYNC_MEMOPS != 0
            || allocations(&transfer).any(|it| it.synchronous.load(Relaxed));
        let shows_output = must_wait || transfer.from().is_some();
        let command = Command::Native(Arc::new(transfer));
        let outcome = self.ordered_with(contexts, || match must_wait || self.may_run_at_once() {
            true => self.run_quietly(&command),
            false => self.submit(&command),
        });
        if shows_output {
            self.context().flush_output();
        }
        outcome
    }

    /// In an idle stream, doing the work is quicker than handing it to a worker. But that is a wait
    /// which a GPU would not make, and would hide a race.
    fn may_run_at_once(&self) -> bool {
        self.blockers().is_empty() && !races::is_checked()
    }

    /// The contexts whose device memory a copy in the legacy stream touches.
    fn owners(&self, transfer: &Transfer) -> Vec<Arc<Context>> {
        if self.kind() != StreamKind::Legacy || transfer.from().is_none() {
            return Vec::new();
        }
        let on_device = allocations(transfer).filter(|it| !matches!(it.kind, Kind::Host(_)));
        let owners = on_device.filter_map(|it| it.context().cloned());
        owners.filter(|owner| owner.id() != self.context().id()).collect()
    }

    /// Orders what `append` gives this stream as if it were in each context's legacy stream too.
    fn ordered_with(&self, contexts: &[Arc<Context>], append: impl FnOnce() -> Result) -> Result {
        let others = contexts.iter().filter(|context| context.id() != self.context().id());
        let others: Vec<_> = others.map(Context::legacy_stream).collect();
        others.iter().try_for_each(|other| other.check().and_then(|()| self.follow(other)))?;
        append()?;
        others.iter().try_for_each(|other| other.follow(self))
    }

    /// Makes later work wait for all that new work of `other` would wait for.
    fn follow(&self, other: &Stream) -> Result {
        let blockers = other.blockers();
        if blockers.is_empty() { Ok(()) } else { self.mark(&blockers).map(drop) }
    }
}

/// The allocations that its ends are in.
fn allocations(transfer: &Transfer) -> impl Iterator<Item = Arc<Allocation>> {
    [Some(transfer.to()), transfer.from()].into_iter().flatten().filter_map(|end| find(end.address))
}
