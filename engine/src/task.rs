//! A node of the graph of work. Edges point to dependents and are dropped once they are used, so a
//! finished task keeps nothing alive.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Once, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::loan::Deadline;
use crate::order::Stamp;

/// How long a job may keep a thread while another job has none.
const SLICE: Duration = Duration::from_millis(1);

/// One thread's stay in [`Job::run`].
pub struct TimeSlice<'a> {
    pub(crate) contended: &'a AtomicBool,
    pub(crate) waiter: Option<Waiter<'a>>,
    pub(crate) recruit: &'a dyn Fn(),
    pub(crate) began: Instant,
    /// A small number for the thread. It is the same from job to job, and seldom another thread's.
    pub slot: usize,
}

/// A thread of the program's, which helps while it waits.
#[derive(Clone, Copy)]
pub(crate) struct Waiter<'a> {
    pub task: &'a Task,
    pub due: Deadline,
}

impl Waiter<'_> {
    pub fn must_leave(self) -> bool {
        self.task.is_done() || self.due.has_passed()
    }
}

impl TimeSlice<'_> {
    /// Whether the thread is needed elsewhere.
    pub fn is_over(&self) -> bool {
        self.waiter.is_some_and(Waiter::must_leave)
            || self.is_contended() && self.began.elapsed() > SLICE
    }

    /// Sends for more threads, now that the job's [width](Job::width) has grown.
    pub fn recruit(&self) {
        (self.recruit)()
    }

    /// Whether another job has no thread. A job that only polls should then return at once.
    pub fn is_contended(&self) -> bool {
        self.contended.load(Ordering::Relaxed)
    }
}

/// Work that threads share, a piece at a time.
pub trait Job: Send + Sync {
    /// Whether a piece is waiting for a thread. The job is over when none is, and no thread is in
    /// [`Job::run`].
    fn has_work(&self) -> bool;

    /// Runs pieces until none is left or the slice is over. Unless it [may block](Job::may_block),
    /// a piece that cannot go on is put back.
    ///
    /// While it is in generated code, it may be moved to another thread. So it must not keep
    /// thread-local state, or a lock that knows its owner, across a call of such code.
    fn run(&self, slice: &TimeSlice);

    /// The most threads that it can use.
    fn width(&self) -> usize {
        1
    }

    /// Whether it is too short to wake a thread for, and for one that waits for it to queue for a
    /// CPU.
    fn is_brief(&self) -> bool {
        false
    }

    /// Whether a thread of the program's may run it. That thread takes no signals meanwhile, so
    /// each piece must be short, or spend its time in generated code.
    fn may_run_on_waiter(&self) -> bool {
        true
    }

    /// Whether its one piece waits for other work. It then runs on a thread of its own.
    fn may_block(&self) -> bool {
        false
    }

    /// A further task that must finish before the job counts as done. It is called when the job is
    /// over, and again after each task that it returns. It is given the job's own task.
    fn continuation(&self, _: &Arc<Task>) -> Option<Arc<Task>> {
        None
    }
}

/// What a task does.
pub enum Work {
    /// Only records the time.
    Marker,
    Job(Arc<dyn Job>),
    Callback(Box<dyn FnOnce() + Send>),
}

impl Work {
    /// Keeps `kept` alive until the task starts.
    pub fn keep_alive(kept: impl Send + 'static) -> Work {
        Work::sequence(move || {
            let _ = &kept;
            None
        })
    }

    /// Calls `next` when the task starts, and again whenever the task that it returned is done.
    pub fn sequence(next: impl FnMut() -> Option<Arc<Task>> + Send + 'static) -> Work {
        Work::Job(Arc::new(Sequence(Mutex::new(next))))
    }
}

struct Sequence<Next>(Mutex<Next>);

impl<Next: FnMut() -> Option<Arc<Task>> + Send> Job for Sequence<Next> {
    fn has_work(&self) -> bool {
        false
    }

    fn run(&self, _: &TimeSlice) {}

    fn is_brief(&self) -> bool {
        true
    }

    fn continuation(&self, _: &Arc<Task>) -> Option<Arc<Task>> {
        self.0.lock()()
    }
}

/// A task's dependencies, which are seldom many.
pub type Tasks = SmallVec<[Arc<Task>; 2]>;

pub struct Task {
    /// A thread that waits for a task helps with the others of its queue, and with no others.
    pub(crate) queue: u64,
    /// Waiting on a `Once` changes no state, so a signal handler may jump out of that.
    pub(crate) done: Once,
    /// When a marker was reached.
    pub(crate) reached: OnceLock<Instant>,
    /// Only touched under the engine's lock.
    pub(crate) edges: Mutex<Edges>,
    stamp: Option<Box<Stamp>>,
}

#[derive(Default)]
pub(crate) struct Edges {
    /// How many tasks it still waits for.
    pub blockers: usize,
    /// Its work, until that starts.
    pub work: Option<Work>,
    pub dependents: Tasks,
    /// Whether a thread sleeps until it is done.
    pub has_sleeper: bool,
    pub on_done: Option<Box<dyn FnOnce() + Send>>,
}

impl Task {
    pub(crate) fn new(queue: u64) -> Arc<Task> {
        Arc::new(Task {
            queue,
            done: Once::new(),
            reached: OnceLock::new(),
            edges: Mutex::default(),
            stamp: Stamp::new(),
        })
    }

    /// Whether it is done. If so, all that it wrote is visible.
    pub fn is_done(&self) -> bool {
        self.done.is_completed()
    }

    /// Whether new work comes after it without being made to wait for it.
    pub fn is_settled(&self) -> bool {
        self.is_done() && self.stamp().is_none_or(Stamp::is_seen)
    }

    /// Its place in the order, if that is [tracked](crate::track_order).
    pub fn stamp(&self) -> Option<&Stamp> {
        self.stamp.as_deref()
    }

    /// Whether it is done. If so, the program is deemed to know that.
    pub fn poll(&self) -> bool {
        let is_done = self.is_done();
        self.stamp().filter(|_| is_done).inspect(|stamp| stamp.see());
        is_done
    }

    /// Puts it after a task that is done.
    pub(crate) fn follow(&self, other: &Task) {
        self.stamp().zip(other.stamp()).inspect(|(own, other)| own.follow(other));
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
