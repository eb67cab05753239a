//! The last work to use each byte of a region, for each of the engine's chains and each manner.
//! Earlier work of a chain needs no record, since what does not follow it does not follow the last.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use rangemap::RangeMap;
use rouge_engine::Stamp;
use rouge_translator::sanitizer::{Manner, Use};

use super::work::{Side, Touch, Work, report};
use crate::Address;

type History = Mutex<BTreeMap<(Option<usize>, Manner), Plane>>;

struct Plane {
    latest: Arc<Work>,
    touches: RangeMap<Address, Touch>,
}

fn history_of(used: &Use) -> &History {
    let users = used.region.users.get_or_init(|| Box::new(History::default()));
    users.downcast_ref().expect("nothing else is kept with a region")
}

/// What other work did to the same bytes in a `wanted` manner, with no order between the two.
fn unordered(work: &Work, used: &Use, wanted: impl Fn(Manner) -> bool) -> Vec<(Address, Touch)> {
    let (history, mut found) = (history_of(used).lock(), Vec::<(_, Touch)>::new());
    let is_open = |((_, manner), plane): &(&(_, Manner), &Plane)| {
        wanted(*manner) && !work.is_ordered_with(&plane.latest)
    };
    for (_, plane) in history.iter().filter(is_open) {
        for range in &used.ranges {
            for (theirs, touch) in plane.touches.overlapping(range) {
                let is_new = found.last().is_none_or(|(_, last)| last != touch);
                if is_new && !work.is_ordered_with(&touch.work) {
                    found.push((range.start.max(theirs.start), touch.clone()));
                }
            }
        }
    }
    found
}

/// Whether other work wrote to the same bytes, with no order between the two.
pub(super) fn is_contested(work: &Work, used: &Use) -> bool {
    !unordered(work, used, |manner| manner.writes).is_empty()
}

/// Reports the races of a use, and then remembers it.
pub(super) fn enter(work: &Arc<Work>, used: &Use) {
    // Two that end at once must not each look before the other has written.
    static ENTERING: Mutex<()> = Mutex::new(());
    let (touch, _alone) = (Touch::new(work, used), ENTERING.lock());
    for (address, other) in unordered(work, used, |it| it.conflicts_with(used.manner)) {
        let summary = match other.work.task.queue() == work.task.queue() {
            true => "data race between nodes of a graph",
            false => "data race between streams",
        };
        report(summary, [&touch, &other].map(Side::Device), || used.region.describe(Some(address)));
    }
    let (mut history, chain) = (history_of(used).lock(), work.task.stamp().and_then(Stamp::chain));
    let blank = || Plane { latest: work.clone(), touches: RangeMap::new() };
    let plane = history.entry((chain, used.manner)).or_insert_with(blank);
    plane.latest = work.clone();
    used.ranges.iter().for_each(|range| plane.touches.insert(range.clone(), touch.clone()));
}
