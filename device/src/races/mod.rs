//! Finds races between streams, and between the device and the host, for `rouge check`.
//!
//! The engine says which tasks are certain to come before which. When a job ends, the memory that
//! it used is compared with the [`history`] of that memory, so the order of this run does not
//! matter. Pages that the host can reach are then [guarded](guards) until it has seen that job to
//! be done.

mod call_stack;
mod guards;
mod history;
mod work;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use rouge_engine::Task;
pub use rouge_translator::sanitizer::Manner;
use rouge_translator::sanitizer::Use;

use self::call_stack::CallStack;
pub(crate) use self::work::Agent;
use self::work::Work;
use crate::Address;
use crate::allocation::{find, has_guardable};
use crate::arena::ALLOCATION_MAP;
use crate::check::checks;
use crate::workers::engine;

/// The most runs of bytes that are noted of one operand.
const MAX_RUNS: usize = 1 << 16;

static HAS_STREAMS: AtomicBool = AtomicBool::new(false);

pub(crate) fn is_checked() -> bool {
    checks().is_some_and(|it| it.race)
}

pub(crate) fn start() {
    if is_checked() {
        rouge_engine::track_order(guards::release_seen);
        rouge_engine::on_expected_fault(guards::mend);
    }
}

/// Notes that there is a stream besides the legacy one.
pub(crate) fn note_stream() {
    HAS_STREAMS.store(true, Relaxed);
}

/// Whether work could race with anything yet.
pub(crate) fn has_company() -> bool {
    HAS_STREAMS.load(Relaxed) || has_guardable()
}

/// Lets new work finish, so that its pages are guarded before the host goes on. It may be waiting
/// for the host, so each time that it does not finish, the next gets half as long.
pub(crate) fn let_finish(task: &Arc<Task>) {
    static MILLISECONDS: AtomicU64 = AtomicU64::new(1024);
    if is_checked() && has_guardable() {
        let limit = MILLISECONDS.load(Relaxed);
        if !engine().wait_at_most(task, Duration::from_millis(limit)) {
            MILLISECONDS.store(limit.div_ceil(2), Relaxed);
        }
    }
}

/// The memory that work other than a kernel uses.
#[derive(Default)]
pub struct Footprint(pub(crate) Vec<Use>);

impl Footprint {
    /// Adds runs of `width` bytes, all in one allocation.
    pub fn add(&mut self, manner: Manner, width: u64, starts: impl IntoIterator<Item = Address>) {
        let mut starts = starts.into_iter().take(MAX_RUNS).peekable();
        if let Some(region) = starts.peek().and_then(|&it| ALLOCATION_MAP.holder(it, width)) {
            let (ranges, lines, is_signal) = (Vec::new(), Vec::new(), manner.is_strong);
            let mut used = Use { region, ranges, manner, is_signal, lines };
            starts.filter(|_| width > 0).for_each(|start| _ = used.add(start..start + width));
            self.0.push(used);
        }
    }
}

/// Where the program asked for some work.
pub(crate) struct Submission(Box<CallStack>);

impl Submission {
    /// There is none unless races are checked.
    pub fn here() -> Option<Submission> {
        is_checked().then(|| Submission(CallStack::here().into()))
    }

    /// Checks the work, which has ended. If it `polls`, it may have waited for other work.
    pub fn check(&self, task: &Arc<Task>, agent: impl Agent, mut uses: Vec<Use>, polls: bool) {
        let Some(stamp) = task.stamp().filter(|_| !uses.is_empty()) else { return };
        let work =
            Arc::new(Work { task: task.clone(), agent: Box::new(agent), calls: *self.0.clone() });
        uses.iter_mut().for_each(|it| merge(&mut it.ranges));
        let mut flags = uses.iter().filter(|it| polls && it.manner.is_strong).peekable();
        if flags.peek().is_some() && stamp.has_company()
            || flags.any(|it| history::is_contested(&work, it))
        {
            stamp.follow_all();
        }
        uses.iter().for_each(|it| history::enter(&work, it));
        let is_for_host = |it: &Use| {
            it.ranges.first().and_then(|it| find(it.start)).is_some_and(|it| it.is_on_host())
        };
        // The host may learn from such a write that the work is done.
        if uses.iter().any(|it| it.is_signal && is_for_host(it)) {
            stamp.see();
        } else if has_guardable() {
            guards::add(&work, &uses);
        }
    }
}

fn merge(ranges: &mut Vec<Range<Address>>) {
    ranges.sort_unstable_by_key(|it| it.start);
    ranges.dedup_by(|next, last| {
        let touches = next.start <= last.end;
        last.end = if touches { last.end.max(next.end) } else { last.end };
        touches
    });
}
