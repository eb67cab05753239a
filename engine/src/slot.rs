//! A slot is the right to run jobs on one CPU. Its thread is told of work through one word, which
//! only the two of them touch.

use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::{Arc, Weak};

use crate::task::Job;

/// The threads that are running one job. Each holds a strong reference, and the last to let go of
/// it must tell the engine. A weak reference is an invitation, which does not delay the job's end.
pub(crate) struct Team(pub Arc<dyn Job>);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Status {
    /// It has no thread.
    Vacant,
    /// Its thread spins, and leaves this status only under the engine's lock.
    Idle,
    /// Its thread should take the lock and look for work.
    Summoned,
    Busy,
    /// Its thread should join a team.
    Invited,
}

/// A [`Status`] as a number, or else an invitation from [`Weak::into_raw`].
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Slot(AtomicPtr<Team>);

impl Slot {
    pub fn status(&self) -> Status {
        use Status::*;
        *[Vacant, Idle, Summoned, Busy].get(self.0.load(SeqCst).addr()).unwrap_or(&Invited)
    }

    /// It must not be [`Status::Invited`], before or after.
    pub fn set(&self, status: Status) {
        self.0.store(ptr::without_provenance_mut(status as usize), Release);
    }

    /// It must be [`Status::Idle`].
    pub fn invite(&self, team: Weak<Team>) {
        self.0.store(team.into_raw().cast_mut(), Release);
    }

    /// Makes it busy, and returns the invitation that it held. Only its own thread may call this.
    pub fn accept(&self) -> Option<Weak<Team>> {
        let word = self.0.load(Acquire);
        self.0.store(ptr::without_provenance_mut(Status::Busy as usize), Relaxed);
        // SAFETY: no number is this large, so `invite` stored it. Nobody else takes an invitation
        // or writes over one.
        (word.addr() > Status::Busy as usize).then(|| unsafe { Weak::from_raw(word) })
    }
}
