//! Keeps freed memory out of use for a while, so that a kernel that still uses it is found out.

use std::collections::VecDeque;

use parking_lot::Mutex;

use super::arena::Plot;

/// The most that is held. The oldest goes first.
const CAPACITY: u64 = 256 << 20;

static HELD: Mutex<(u64, VecDeque<(u64, Plot)>)> = Mutex::new((0, VecDeque::new()));

/// Holds a plot, which counts as `cost` bytes.
pub(super) fn hold(cost: u64, plot: Plot) {
    let (total, plots) = &mut *HELD.lock();
    *total += cost;
    plots.push_back((cost, plot));
    while let Some((cost, _)) = plots.pop_front_if(|_| *total > CAPACITY) {
        *total -= cost;
    }
}
