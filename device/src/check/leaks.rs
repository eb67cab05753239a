//! Reports the allocations that a program leaves to the end of their context, or of the process.

use std::cmp::Reverse;
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::{Finding, JOURNAL, Kind, Memory, Note, selection};
use crate::memory::{self, Allocation};
use crate::{Platform, catch_panic};

/// The most allocations that a report lists.
const LISTED: usize = 5;

static IS_DUE_AT_EXIT: AtomicBool = AtomicBool::new(false);

fn is_wanted() -> bool {
    selection().is_some_and(|selection| selection.leaks)
}

/// Reports those of some allocations that the program should have freed.
pub(crate) fn report(mut leaks: Vec<Arc<Allocation>>) {
    leaks.retain(|it| is_wanted() && it.is_to_be_freed());
    if leaks.is_empty() {
        return;
    }
    leaks.sort_by_key(|it| (Reverse(it.size()), it.id()));
    let bytes: u64 = leaks.iter().map(|it| it.size()).sum();
    let summary = match leaks.len() {
        1 => format!("an allocation of {bytes} bytes was never freed"),
        count => format!("{count} allocations, of {bytes} bytes in all, were never freed"),
    };
    let describe = |it: &Arc<Allocation>| Memory {
        what: it.what().into(),
        name: None,
        address: Some(it.range().start),
        size: it.size(),
        offset: None,
    };
    let memory = leaks.iter().take(LISTED).map(describe).collect();
    let finding = Finding { kind: Kind::Leak, summary, steps: Vec::new(), memory };
    JOURNAL.append(&Note::Found { kernel: None, finding });
}

/// Sees to it that what is left at exit is reported.
pub(super) fn report_at_exit() {
    IS_DUE_AT_EXIT.store(is_wanted(), Relaxed);
}

#[used]
#[unsafe(link_section = ".fini_array")]
static DESTRUCTOR: extern "C" fn() = queue_report;

/// The destructors of other libraries may free memory yet. A handler that belongs to no library,
/// and is added while destructors run, comes after them all.
extern "C" fn queue_report() {
    unsafe extern "C" {
        fn __cxa_atexit(
            run: extern "C" fn(*mut c_void),
            with: *mut c_void,
            library: *mut c_void,
        ) -> c_int;
    }

    extern "C" fn report_all(_: *mut c_void) {
        // It fails in the child of a fork, whose allocations are its parent's.
        _ = catch_panic(|| Platform::get().map(|_| report(memory::all())));
    }

    if IS_DUE_AT_EXIT.load(Relaxed) {
        // SAFETY: this library is never unloaded, so the handler outlives the list.
        unsafe { __cxa_atexit(report_all, null_mut(), null_mut()) };
    }
}
