//! A striped spin lock over the shadow of global memory. Without it, two racing blocks that wait
//! for the same shadow page would reach a word together, and each would miss the other's record.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::{Duration, Instant};

/// The bytes that one lock covers.
const GRAIN: u64 = 4096;
/// A worker whose kernel faults never unlocks, so a lock is taken over after this long.
const TIMEOUT: Duration = Duration::from_millis(100);

#[repr(align(64))]
struct Stripe(AtomicBool);

static STRIPES: [Stripe; 1021] = [const { Stripe(AtomicBool::new(false)) }; _];

/// Holds at most one stripe, until it is dropped.
#[derive(Default)]
pub(crate) struct ShadowLock(Option<(u64, &'static Stripe)>);

impl ShadowLock {
    /// Locks the stripe of `address` instead. Returns false if it already held that one.
    #[inline]
    pub fn move_to(&mut self, address: u64) -> bool {
        let grain = address / GRAIN;
        if self.0.is_some_and(|(own, _)| own == grain) {
            return false;
        }
        *self = ShadowLock(None);
        let stripe = &STRIPES[grain as usize % STRIPES.len()];
        if stripe.0.swap(true, Acquire) {
            stripe.wait();
        }
        self.0 = Some((grain, stripe));
        true
    }
}

impl Stripe {
    #[cold]
    fn wait(&self) {
        let start = Instant::now();
        while self.0.swap(true, Acquire) && start.elapsed() < TIMEOUT {
            std::thread::yield_now();
        }
    }
}

impl Drop for ShadowLock {
    #[inline]
    fn drop(&mut self) {
        self.0.inspect(|(_, stripe)| stripe.0.store(false, Release));
    }
}
