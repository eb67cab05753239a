//! Detects livelock: a launch that only polls, and will do so for ever.
//!
//! A block is *stuck* while its registers keep returning to earlier values. A loop that counts its
//! iterations, or reads the clock, is therefore never stuck. Once every block that has started is
//! stuck, only a write from outside the launch can help, and after a while none is expected.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// How long all the blocks must be stuck.
pub const TIMEOUT: Duration = Duration::from_secs(5);

/// Tracks whether every running block of a launch is stuck.
#[derive(Default)]
pub(crate) struct LivelockDetector {
    /// The block checkers that have a block which is not stuck.
    busy: AtomicU64,
    /// Since when there has been none.
    idle_since: Mutex<Option<Instant>>,
}

impl LivelockDetector {
    pub fn enter(&self) {
        self.busy.fetch_add(1, Relaxed);
        *self.idle_since.lock() = None;
    }

    pub fn leave(&self) {
        self.busy.fetch_sub(1, Relaxed);
    }

    pub fn has_expired(&self) -> bool {
        self.busy.load(Relaxed) == 0
            && self.idle_since.lock().get_or_insert_with(Instant::now).elapsed() > TIMEOUT
    }
}
