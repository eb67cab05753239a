//! A node of the graph of work. Edges point forward only and go once they are used, so a finished
//! task keeps nothing alive.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::Turn;

/// Work that threads share, a piece at a time.
pub(crate) trait Job: Send + Sync {
    /// Whether a piece is waiting for a thread. The job is over when none is, and no thread is in
    /// [`Job::run`].
    fn has_work(&self) -> bool;

    /// Runs pieces until none is left or the turn is over. It must not block: a piece that cannot
    /// go on is put back.
    fn run(&self, turn: &Turn);

    /// The most threads that it has a use for.
    fn width(&self) -> usize {
        1
    }

    /// Whether it is so short that a thread which waits for it need not queue for a CPU.
    fn is_brief(&self) -> bool {
        false
    }

    /// More work that must be done before the job counts as done. It is asked when the job is
    /// over, and again after each task that it returns.
    fn sequel(&self) -> Option<Arc<Task>> {
        None
    }
}

/// What a task does.
pub(crate) enum Work {
    /// Nothing but to note the time.
    Marker,
    Job(Arc<dyn Job>),
    Callback(Box<dyn FnOnce() + Send>),
}

impl Work {
    /// Nothing but to let go of something, which thus lives until the task starts.
    pub fn keeping(kept: impl Send + Sync + 'static) -> Work {
        Work::Job(Arc::new(Keeper(kept)))
    }
}

struct Keeper<T>(T);

impl<T: Send + Sync> Job for Keeper<T> {
    fn has_work(&self) -> bool {
        false
    }

    fn run(&self, _: &Turn) {}

    fn is_brief(&self) -> bool {
        true
    }
}

/// What a task comes after, which is seldom much.
pub(crate) type Tasks = SmallVec<[Arc<Task>; 2]>;

pub(crate) struct Task {
    /// A thread that waits for a task helps with the others of its queue, and with no others.
    pub(super) queue: u64,
    pub(super) done: AtomicBool,
    /// When a marker was reached.
    pub(super) reached: OnceLock<Instant>,
    /// Only touched under the engine's lock.
    pub(super) links: Mutex<Links>,
}

#[derive(Default)]
pub(super) struct Links {
    /// How many tasks it still waits for.
    pub blockers: usize,
    /// Its work, until that starts.
    pub work: Option<Work>,
    pub dependents: Vec<Arc<Task>>,
    /// Whether a thread sleeps until it is done.
    pub watched: bool,
}

impl Task {
    pub(super) fn new(queue: u64) -> Arc<Task> {
        let (done, reached, links) = Default::default();
        Arc::new(Task { queue, done, reached, links })
    }

    /// Whether it is done. If so, all that it wrote is visible.
    pub fn is_done(&self) -> bool {
        self.done.load(Ordering::Acquire)
    }

    /// When it was done, if it is a marker.
    pub fn reached(&self) -> Option<Instant> {
        self.reached.get().copied()
    }

    /// The queue that it was submitted to.
    pub fn queue(&self) -> u64 {
        self.queue
    }
}
