//! The rules that order the work of a context's streams.
//!
//! A task comes after the last task of its stream and, between the legacy stream and the blocking
//! ones, after each other's last.

use std::sync::Arc;

use crate::StreamKind;
use crate::engine::{Task, Tasks, Work};
use crate::platform::platform;

/// How far the program may get ahead of a stream, in commands: up to twice this.
const BACKLOG: u32 = 4096;

/// The last task of each of a context's streams that may still have work.
#[derive(Default)]
pub(crate) struct Order {
    tails: Vec<Tail>,
}

struct Tail {
    stream: u64,
    kind: StreamKind,
    task: Arc<Task>,
    /// The task that the program waits for when it has submitted [`BACKLOG`] more.
    checkpoint: Arc<Task>,
    since_checkpoint: u32,
}

impl Order {
    /// Tasks that between them come after all the context's work.
    pub fn pending(&self) -> Tasks {
        self.tails.iter().map(|tail| tail.task.clone()).collect()
    }

    /// Keeps something until all the context's work so far is done. If it is, gives it back.
    pub fn keep<T: Send + Sync + 'static>(&mut self, kept: T) -> Option<T> {
        /// The number of no stream.
        const KEEPERS: u64 = 0;
        let pending = self.pending();
        if pending.iter().all(|task| task.is_done()) {
            return Some(kept);
        }
        let task = platform().engine.submit(KEEPERS, Work::keeping(kept), &pending);
        self.append(KEEPERS, StreamKind::NonBlocking, task);
        None
    }

    /// What the next task of `stream` must wait for.
    pub fn before(&mut self, stream: u64, kind: StreamKind) -> Tasks {
        use StreamKind::{Barrier, Blocking, Legacy};
        self.tails.retain(|tail| !tail.task.is_done());
        let orders = |tail: &&Tail| {
            tail.stream == stream
                || matches!(
                    (tail.kind, kind),
                    (Legacy, Blocking) | (Blocking, Legacy) | (Barrier, _)
                )
        };
        self.tails.iter().filter(orders).map(|tail| tail.task.clone()).collect()
    }

    /// Makes `task` the last of `stream`. Returns a task to wait for if the backlog is too long.
    pub fn append(&mut self, stream: u64, kind: StreamKind, task: Arc<Task>) -> Option<Arc<Task>> {
        let Some(tail) = self.tails.iter_mut().find(|tail| tail.stream == stream) else {
            let checkpoint = task.clone();
            self.tails.push(Tail { stream, kind, task, checkpoint, since_checkpoint: 0 });
            return None;
        };
        tail.task = task;
        tail.since_checkpoint = (tail.since_checkpoint + 1) % BACKLOG;
        let due = tail.since_checkpoint == 0;
        due.then(|| std::mem::replace(&mut tail.checkpoint, tail.task.clone()))
    }
}
