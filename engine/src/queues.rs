//! In-order queues of tasks, with a bound on how far the submitter gets ahead.

use std::collections::BTreeMap;
use std::ops::RangeBounds;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::task::{Task, Tasks};

/// Up to twice this many tasks of one queue may be pending.
const BACKLOG: usize = 4096;

/// The last task of each queue, until that is [settled](Task::is_settled).
/// A queue has a `Kind`, by which the caller
/// decides which queues wait for which. One queue must always wait for the same kinds.
pub struct Queues<Kind> {
    tails: FxHashMap<u64, Tail>,
    /// The queues, by kind and then by their tails' `serial`.
    order: BTreeMap<(Kind, u64), u64>,
    /// The latest `serial`.
    serial: u64,
    /// How many queues there were after the last sweep for finished ones.
    swept: usize,
}

struct Tail {
    /// It ascends with the time at which `task` was appended.
    serial: u64,
    task: Arc<Task>,
    throttle: Throttle,
}

impl<Kind> Default for Queues<Kind> {
    fn default() -> Self {
        Queues { tails: FxHashMap::default(), order: BTreeMap::new(), serial: 0, swept: 0 }
    }
}

impl<Kind: Copy + Ord> Queues<Kind> {
    /// The unfinished last task of every queue. Once they are done, so is all the work.
    pub fn tails(&mut self) -> Tasks {
        let mut tasks = Tasks::new();
        self.collect(.., &mut tasks);
        self.swept = tasks.len();
        tasks
    }

    /// The unfinished tasks after which `queue` and the queues of these `kinds` are done. Its own
    /// tail stands for all that were appended before that.
    pub fn dependencies(&mut self, queue: u64, kinds: &[Kind]) -> Tasks {
        let own = self.tails.get(&queue);
        let since = own.map_or(0, |tail| tail.serial);
        let mut tasks =
            own.map(|it| &it.task).filter(|it| !it.is_settled()).into_iter().cloned().collect();
        if since < self.serial {
            kinds.iter().for_each(|&it| self.collect((it, since + 1)..(it, u64::MAX), &mut tasks));
        }
        tasks
    }

    /// Adds the unfinished tails in a `range` of `order` to `tasks`, and forgets the others.
    fn collect(&mut self, range: impl RangeBounds<(Kind, u64)>, tasks: &mut Tasks) {
        let is_finished = |_: &_, queue: &mut u64| {
            let task = &self.tails[queue].task;
            let is_settled = task.is_settled();
            if is_settled {
                _ = self.tails.remove(queue)
            } else {
                tasks.push(task.clone())
            }
            is_settled
        };
        self.order.extract_if(range, is_finished).for_each(drop);
    }

    /// Makes `task`, which comes after its [`Queues::dependencies`], the last of its queue. Returns
    /// a task to wait for if the backlog is too long.
    pub fn append(&mut self, kind: Kind, task: Arc<Task>) -> Option<Arc<Task>> {
        if self.tails.len() > 2 * self.swept + 8 {
            self.tails();
        }
        let tail = self.tails.entry(task.queue).or_insert_with(|| {
            let throttle = Throttle { checkpoint: Some(task.clone()), since_checkpoint: 0 };
            Tail { serial: u64::MAX, task: task.clone(), throttle }
        });
        if tail.serial != self.serial {
            self.serial += 1;
            self.order.remove(&(kind, std::mem::replace(&mut tail.serial, self.serial)));
            self.order.insert((kind, self.serial), task.queue);
        }
        tail.task = task;
        tail.throttle.add(&tail.task, 1, BACKLOG)
    }
}

/// Back pressure on a chain of tasks.
#[derive(Default)]
pub struct Throttle {
    checkpoint: Option<Arc<Task>>,
    since_checkpoint: usize,
}

impl Throttle {
    /// Counts a task of some `weight`. Each time that the weights reach `limit`, that task becomes
    /// the checkpoint, and the submitter must wait for the previous one, which is returned.
    pub fn add(&mut self, task: &Arc<Task>, weight: usize, limit: usize) -> Option<Arc<Task>> {
        self.since_checkpoint += weight;
        if self.since_checkpoint < limit {
            return None;
        }
        self.since_checkpoint = 0;
        self.checkpoint.replace(task.clone())
    }
}
