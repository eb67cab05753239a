//! Which tasks are certain to come before which, however the run happened to go.
//!
//! Jobs are laid out in *chains*, in each of which one follows another. A task's [`Clock`] says how
//! many jobs of each chain it comes after. The program has one too, of what it has *seen* to be
//! done, which every task that it submits comes after. Nothing is kept until [`track_order`] is
//! called.

use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use parking_lot::Mutex;
use smallvec::SmallVec;

/// With more jobs than this side by side, some are deemed to follow others.
const MAX_CHAINS: usize = 64;

static ORDER: OnceLock<Order> = OnceLock::new();

thread_local! {
    /// Whether this thread submits for a job, and not for the program.
    static IS_CONTINUING: Cell<bool> = const { Cell::new(false) };
}

struct Order {
    started: Mutex<Clock>,
    seen: Mutex<Clock>,
    /// How many jobs have started and are not done.
    running: AtomicUsize,
    on_seen: fn(),
}

/// Gives every later task a [`Stamp`]. `on_seen` is called when the program has seen more.
pub fn track_order(on_seen: fn()) {
    let (started, seen, running) = Default::default();
    ORDER.get_or_init(|| Order { started, seen, running, on_seen });
}

/// Runs code of a job's, whose tasks come after all that have started.
pub(crate) fn continuing<T>(body: impl FnOnce() -> T) -> T {
    IS_CONTINUING.set(true);
    let result = body();
    IS_CONTINUING.set(false);
    result
}

#[derive(Clone, Default)]
struct Clock(SmallVec<[u64; 4]>);

impl Clock {
    fn at(&self, chain: usize) -> u64 {
        self.0.get(chain).copied().unwrap_or(0)
    }

    fn raise(&mut self, chain: usize, time: u64) {
        self.0.resize(self.0.len().max(chain + 1), 0);
        self.0[chain] = self.0[chain].max(time);
    }

    fn join(&mut self, other: &Clock) {
        other.0.iter().enumerate().for_each(|(chain, &time)| self.raise(chain, time));
    }

    fn covers(&self, other: &Clock) -> bool {
        other.0.iter().enumerate().all(|(chain, &time)| time <= self.at(chain))
    }
}

/// A task's place in the order.
pub struct Stamp {
    order: &'static Order,
    clock: Mutex<Clock>,
    /// A job's chain and its number in that, once it has started.
    place: OnceLock<(usize, u64)>,
}

impl Stamp {
    pub(crate) fn new() -> Option<Box<Stamp>> {
        let order = ORDER.get()?;
        let clock = if IS_CONTINUING.get() { &order.started } else { &order.seen }.lock().clone();
        Some(Box::new(Stamp { order, clock: clock.into(), place: OnceLock::new() }))
    }

    /// Appends its job to a chain whose last one it follows, or else starts a chain.
    pub(crate) fn start(&self) {
        self.place.get_or_init(|| {
            let (mut clock, mut started) = (self.clock.lock(), self.order.started.lock());
            let is_free = |&chain: &usize| clock.at(chain) == started.at(chain);
            let chain = (0..MAX_CHAINS).find(is_free).unwrap_or(MAX_CHAINS - 1);
            let time = started.at(chain) + 1;
            started.raise(chain, time);
            clock.raise(chain, time);
            self.order.running.fetch_add(1, SeqCst);
            (chain, time)
        });
    }

    pub(crate) fn finish(&self) {
        self.order.running.fetch_sub(self.place.get().is_some().into(), SeqCst);
    }

    /// Whether any job but its own has started and is not done.
    pub fn has_company(&self) -> bool {
        self.order.running.load(SeqCst) > 1
    }

    pub(crate) fn follow(&self, other: &Stamp) {
        let clock = other.clock.lock().clone();
        self.clock.lock().join(&clock);
    }

    /// Deems it to follow every job that has started, as when it waited in a way of its own.
    pub fn follow_all(&self) {
        self.clock.lock().join(&self.order.started.lock());
    }

    /// Of two jobs in one chain, the one that ended later follows the other.
    pub fn chain(&self) -> Option<usize> {
        Some(self.place.get()?.0)
    }

    pub fn precedes(&self, other: &Stamp) -> bool {
        self.place.get().is_some_and(|&(chain, time)| time <= other.clock.lock().at(chain))
    }

    /// Notes that the program knows it to be done.
    pub fn see(&self) {
        if !self.is_seen() {
            let clock = self.clock.lock().clone();
            self.order.seen.lock().join(&clock);
            (self.order.on_seen)();
        }
    }

    pub fn is_seen(&self) -> bool {
        let clock = self.clock.lock();
        self.order.seen.lock().covers(&clock)
    }
}
