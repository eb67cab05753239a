//! The block that a probe is in, and how findings about it are reported.

use rouge_ir::abi::Context;
use rustc_hash::FxHashSet;

use crate::launch::{LaunchState, Topic};
use crate::{Finding, Kind, Memory, Step};

/// The topics that this checker has reported. A bug in a loop then costs little.
#[derive(Default)]
pub(super) struct Reported(FxHashSet<Topic>);

/// The block that a probe is in.
#[derive(Clone, Copy)]
pub(super) struct BlockView<'a> {
    pub launch: &'a LaunchState,
    pub context: &'a Context,
}

impl BlockView<'_> {
    /// What a thread of this block did at a site.
    pub fn step(&self, site: u32, thread: u32, action: impl Into<String>) -> Step {
        let [x, y, _] = self.context.ntid;
        Step {
            action: action.into(),
            block: Some(self.context.ctaid),
            thread: Some([thread % x, thread / x % y, thread / (x * y)]),
            place: self.launch.metadata.lines(site),
        }
    }
}

impl Reported {
    pub fn has(&self, kind: Kind, [a, b]: [u32; 2]) -> bool {
        !self.0.is_empty() && self.0.contains(&(kind, [a.min(b), a.max(b)]))
    }

    /// Reports what `find` makes, if this kind is wanted and is new at these sites.
    #[cold]
    pub fn report(
        &mut self,
        view: BlockView,
        kind: Kind,
        [a, b]: [u32; 2],
        find: impl FnOnce() -> Draft,
    ) {
        let (topic, checks) = ((kind, [a.min(b), a.max(b)]), view.launch.metadata.checks);
        if checks.include(kind) && self.0.insert(topic) {
            let (summary, steps, memory) = find();
            view.launch.report(topic, Finding { kind, summary, steps, memory });
        }
    }
}

/// The summary, steps and memory of a [`Finding`].
type Draft = (String, Vec<Step>, Vec<Memory>);
