//! Keeps the host off the pages that work has used, until it has seen that work to be done.
//!
//! Only the host's view is protected, and only where the work used all of a page: a system call on
//! a guarded page fails, so no right program may have cause to make one.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use rangemap::{RangeMap, RangeSet};
use rouge_translator::sanitizer::Use;

use super::call_stack::CallStack;
use super::work::{Side, Touch, Work, report};
use crate::Address;
use crate::allocation::{Allocation, find};
use crate::arena::{ALLOCATION_MAP, Access, page_size};

/// Each guard splits a mapping, of which a process may have only so many.
const MAX_GUARDS: usize = 1024;

/// The pages that have been read, and those that have been written.
type Guards = [RangeMap<Address, Guard>; 2];

static GUARDS: LazyLock<Mutex<Guards>> = LazyLock::new(Mutex::default);

#[derive(Clone)]
struct Guard {
    touch: Touch,
    allocation: Arc<Allocation>,
}

impl PartialEq for Guard {
    fn eq(&self, other: &Guard) -> bool {
        self.touch == other.touch
    }
}

impl Eq for Guard {}

pub(super) fn add(work: &Arc<Work>, uses: &[Use]) {
    let mut covered = BTreeMap::<_, (Guard, RangeSet<Address>)>::new();
    for used in uses.iter().filter(|it| it.manner.writes || !it.manner.is_strong) {
        let allocation = used.ranges.first().and_then(|it| find(it.start));
        let Some(allocation) = allocation.filter(|it| it.is_guardable()) else { continue };
        let key = (usize::from(used.manner.writes), allocation.id());
        let blank = || (Guard { touch: Touch::new(work, used), allocation }, RangeSet::new());
        covered.entry(key).or_insert_with(blank).1.extend(used.ranges.iter().cloned());
    }
    let mut guards = GUARDS.lock();
    for ((plane, _), (guard, ranges)) in covered {
        for pages in ranges.iter().map(|it| pages_within(it, &guard.allocation)) {
            let has_room = guards[plane].len() < MAX_GUARDS;
            if !pages.is_empty() && has_room && !work.task.stamp().is_some_and(|it| it.is_seen()) {
                guards[plane].insert(pages.clone(), guard.clone());
                protect(&guards, pages, &guard.allocation);
            }
        }
    }
}

/// The pages of which a range has all that is in the allocation. The rest of those is its red zone.
fn pages_within(range: &Range<Address>, allocation: &Allocation) -> Range<Address> {
    let (page, whole) = (page_size(), allocation.range());
    let round = |address: Address, up| (address + if up { page - 1 } else { 0 }) / page * page;
    round(range.start, range.start != whole.start)..round(range.end, range.end == whole.end)
}

/// Gives some pages the protection that their guards call for.
fn protect(guards: &Guards, pages: Range<Address>, allocation: &Allocation) {
    let [read, written] = guards;
    for unwritten in written.gaps(&pages) {
        allocation.guard(unwritten.clone(), Access::Read);
        read.gaps(&unwritten).for_each(|free| allocation.guard(free, Access::ReadWrite));
    }
    for (range, _) in written.overlapping(&pages) {
        allocation.guard(range.start.max(pages.start)..range.end.min(pages.end), Access::None);
    }
}

fn remove(guards: &mut Guards, plane: usize, pages: Range<Address>, guard: &Guard) {
    guards[plane].remove(pages.clone());
    protect(guards, pages, &guard.allocation);
}

pub(super) fn release_seen() {
    let mut guards = GUARDS.lock();
    for plane in 0..guards.len() {
        let is_seen = |it: &Guard| it.touch.work.task.stamp().is_none_or(|it| it.is_seen());
        let seen = guards[plane].iter().filter(|(_, guard)| is_seen(guard));
        for (pages, guard) in Vec::from_iter(seen.map(|(it, guard)| (it.clone(), guard.clone()))) {
            remove(&mut guards, plane, pages, &guard);
        }
    }
}

/// If a fault is on a guarded page, reports that and takes its guard away.
pub(super) fn mend(address: usize) -> bool {
    let address = address as Address;
    if !find(address).is_some_and(|it| it.is_guardable()) {
        return false;
    }
    let mut guards = GUARDS.lock();
    let found = |plane: usize| Some((plane, guards[plane].get_key_value(&address)?));
    let Some((plane, (pages, guard))) = found(1).or_else(|| found(0)) else {
        return is_first_retry(address);
    };
    let (pages, guard) = (pages.clone(), guard.clone());
    remove(&mut guards, plane, pages, &guard);
    drop(guards);
    if let Some(region) = ALLOCATION_MAP.holder(address, 1) {
        let host = Side::Host(CallStack::interrupted(), ["write", "access"][plane]);
        let summary = "data race between the host and work that it has not waited for";
        report(summary, [host, Side::Device(&guard.touch)], || region.describe(Some(address)));
    }
    true
}

/// Another thread may have just taken a guard away. If the access faults again, the cause is
/// another.
fn is_first_retry(address: Address) -> bool {
    thread_local!(static LAST: std::cell::Cell<Address> = const { std::cell::Cell::new(0) });
    LAST.replace(address) != address
}
