//! The happens-before relation, as one block sees it.
//!
//! Every access gets the block's current *epoch*, which advances at each barrier, collective and
//! fence. An earlier access is ordered before a thread if any of these holds:
//!
//! - it is the thread's own, or its block has passed a barrier since;
//! - it is from the same warp, and the two lanes have been joined by collectives since;
//! - a [`Release`] covers it, and that release is in the thread's [`ReleaseSet`]. A fence adds to its
//!   threads' sets, which spread at barriers and collectives, and from a strong write to a strong read.
//!
//! This asks less than the PTX memory model, as GPUs do: a reader needs no fence of its own, and
//! the fence and the strong write may be different threads'.

use std::ops::Range;

use rouge_ir::abi::WARP;
use rouge_runtime::lanes;
use rustc_hash::FxHashMap;

use crate::history::{History, Release};
use crate::metadata::Scope;
use crate::release_set::ReleaseSet;
use crate::shadow::Record;

/// How many epochs a block takes at first, and at most. It takes four times as many each time.
const EPOCHS: Range<u64> = 32..1 << 16;
/// The most releases that are kept between barriers. Past that, one is deemed to have happened.
const MAX_RELEASES: usize = 1 << 16;

/// A synchronisation variable: it carries releases from a strong write to a strong read.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum SyncVar {
    Global(u64),
    Shared(u64),
    Barrier(u64),
}

/// Old epochs are below all new ones, so most of this needs no resetting between blocks.
#[derive(Default)]
pub struct Clock {
    block: [u32; 3],
    now: u64,
    /// Whether an access has the epoch `now`.
    is_used: bool,
    /// The epochs that the block is using, or none if they have run out.
    epochs: Range<u64>,
    earlier_epochs: Vec<Range<u64>>,
    barrier: u64,
    warps: Vec<Warp>,
    /// The block's releases since the last barrier.
    releases: Vec<Release>,
    /// When the last fence was that other blocks cannot see.
    fenced_within: u64,
    /// The releases that all its threads have acquired, and each thread's further ones, if any has
    /// some.
    common: ReleaseSet,
    own: Vec<ReleaseSet>,
    sync_vars: FxHashMap<SyncVar, ReleaseSet>,
    /// The last strong read of each word, of which only the epoch and the thread are kept.
    observers: FxHashMap<SyncVar, Record>,
}

#[derive(Default)]
struct Warp {
    /// When all its lanes last met, and when any did.
    all_met: u64,
    any_met: u64,
    /// For each lane, the epoch below which each other lane's accesses are ordered before it.
    pairs: Option<Box<[[u64; WARP as usize]; WARP as usize]>>,
}

/// The fast path of the happens-before test, for one warp and one kind of memory.
#[derive(Clone, Copy)]
pub struct Horizon {
    pub floor: Record,
    /// Some of the block's own records: those that are less than `own_span` above `own`.
    own: Record,
    own_span: u64,
    barrier: Record,
    warp: Record,
}

impl Horizon {
    /// Whether `old` is plainly stale, or ordered before `new`. It has no branches.
    #[inline(always)]
    pub fn settles(&self, old: Record, new: Record) -> bool {
        let apart = Record(old.0 ^ new.0).thread();
        let in_warp = (apart == 0) | (apart < WARP) & (old < self.warp);
        let is_own = old.0.wrapping_sub(self.own.0) < self.own_span;
        (old < self.floor) | is_own & ((old < self.barrier) | in_warp)
    }
}

impl Clock {
    pub fn start(&mut self, history: &History, block: [u32; 3], warps: usize) {
        self.block = block;
        self.warps.resize_with(warps, Warp::default);
        self.earlier_epochs.clear();
        self.take_epochs(history, EPOCHS.start);
        self.sync_vars.clear();
        self.observers.clear();
        self.pass_barrier(history);
        self.common = ReleaseSet::default();
    }

    /// False once the process has run out of epochs.
    pub fn is_running(&self) -> bool {
        !self.epochs.is_empty()
    }

    fn take_epochs(&mut self, history: &History, count: u64) {
        self.epochs = history.epochs_for(self.block, count).unwrap_or_default();
        (self.now, self.is_used) = (self.epochs.start, false);
    }

    /// The epoch for an access.
    #[inline]
    pub fn epoch(&mut self) -> u64 {
        self.is_used = true;
        self.now
    }

    /// An epoch that is above those of all the accesses so far, and of none to come.
    fn tick(&mut self, history: &History) -> u64 {
        self.now += u64::from(std::mem::take(&mut self.is_used));
        if self.now == self.epochs.end && self.is_running() {
            self.earlier_epochs.push(self.epochs.clone());
            self.take_epochs(history, EPOCHS.end.min(4 * (self.epochs.end - self.epochs.start)));
        }
        self.now
    }

    #[inline]
    pub fn horizon(&self, history: &History, is_shared: bool) -> Horizon {
        let at = Record::first_at;
        let (floor, own) = match is_shared {
            true => (self.barrier, 0..self.epochs.end),
            false => (history.floor(), self.epochs.clone()),
        };
        Horizon {
            floor: at(floor),
            own: at(own.start),
            own_span: at(own.end).0 - at(own.start).0,
            barrier: at(self.barrier),
            warp: Record(0),
        }
    }

    /// Makes a horizon that of one warp.
    #[inline]
    pub fn focus(&self, horizon: &mut Horizon, warp: u32) {
        horizon.warp = Record::first_at(self.warps[warp as usize].all_met);
    }

    pub fn pass_barrier(&mut self, history: &History) {
        self.barrier = self.tick(history);
        self.own.drain(..).for_each(|own| self.common.join(&own));
        self.releases.clear();
    }

    /// Orders some lanes of a warp after each other. They may be all that it has left.
    pub fn meet(&mut self, history: &History, warp: u32, present: u32, is_all: bool) {
        let now = self.tick(history);
        let state = &mut self.warps[warp as usize];
        state.any_met = now;
        if is_all {
            state.all_met = now;
        } else {
            let pairs = state.pairs.get_or_insert_default();
            let mut joined = [0; WARP as usize];
            for lane in lanes(present) {
                joined.iter_mut().zip(pairs[lane]).for_each(|(most, met)| *most = met.max(*most));
                joined[lane] = now;
            }
            lanes(present).for_each(|lane| pairs[lane] = joined);
        }
        if !self.own.is_empty() {
            let known = self.acquired_by(warp, present);
            self.acquire(warp, present, &known);
        }
    }

    /// The releases that any of some lanes has acquired.
    fn acquired_by(&self, warp: u32, among: u32) -> ReleaseSet {
        let mut known = self.common;
        let own = lanes(among).filter_map(|lane| self.own.get((warp * WARP) as usize + lane));
        own.for_each(|own| known.join(own));
        known
    }

    fn acquire(&mut self, warp: u32, among: u32, releases: &ReleaseSet) {
        self.own.resize(self.warps.len() * WARP as usize, ReleaseSet::default());
        lanes(among).for_each(|lane| self.own[(warp * WARP) as usize + lane].join(releases));
    }

    /// A fence by some lanes of a warp.
    pub fn release(&mut self, history: &History, warp: u32, lanes: u32, scope: Scope) {
        if self.releases.len() > MAX_RELEASES {
            self.pass_barrier(history);
        }
        let (number, made) = (history.number_release(), self.tick(history));
        let (met, barrier) = (self.warps[warp as usize].any_met, self.barrier);
        let release = Release { number, made, warp, lanes, met, barrier };
        match scope {
            Scope::Block => self.fenced_within = made,
            // It passes on what its threads have acquired within the block, which may be anything.
            Scope::Device => {
                let barrier = barrier.max(self.fenced_within);
                history.publish(self.block, Release { barrier, ..release });
            }
        }
        self.releases.push(release);
        self.acquire(warp, lanes, &ReleaseSet::of(number));
    }

    /// A strong write by some lanes of a warp.
    #[inline]
    pub fn release_to(&mut self, history: &History, warp: u32, lanes: u32, sync_var: SyncVar) {
        let known = self.acquired_by(warp, lanes);
        match sync_var {
            _ if known.is_empty() => {}
            SyncVar::Global(word) => history.release_to(word, &known),
            _ => self.sync_vars.entry(sync_var).or_default().join(&known),
        }
    }

    /// Whether any thread has a release to pass on.
    #[inline]
    pub fn has_releases(&self) -> bool {
        !(self.own.is_empty() && self.common.is_empty())
    }

    /// A strong read by some lanes of a warp.
    pub fn acquire_from(&mut self, history: &History, warp: u32, lanes: u32, sync_var: SyncVar) {
        let releases = match sync_var {
            SyncVar::Global(word) => history.acquire_from(word),
            _ => self.sync_vars.get(&sync_var).copied(),
        };
        releases.inspect(|releases| self.acquire(warp, lanes, releases));
        let observer = Record::new(self.epoch(), 0, 0, warp * WARP + lanes.ilog2());
        self.observers.insert(sync_var, observer);
    }

    /// Whether `thread` follows a strong read of a word, and so the strong writes to it so far. The
    /// block that draws the last ticket may then reset the counter.
    pub fn has_observed(&self, history: &History, thread: u32, word: SyncVar) -> bool {
        self.observers.get(&word).is_some_and(|&it| self.follows(history, thread, self.block, it))
    }

    /// The block that made a record, unless it was another launch's.
    pub fn owner(&self, history: &History, record: Record) -> Option<[u32; 3]> {
        let mut own = self.earlier_epochs.iter().chain([&self.epochs]).rev();
        match own.any(|epochs| epochs.contains(&record.epoch())) {
            true => Some(self.block),
            false => history.owner(record.epoch()),
        }
    }

    /// Whether an access of the block `owner` is ordered before what `thread` does now.
    pub fn follows(&self, history: &History, thread: u32, owner: [u32; 3], old: Record) -> bool {
        let (warp, lane) = (thread / WARP, thread % WARP);
        let known = || self.acquired_by(warp, 1 << lane);
        if owner != self.block {
            return history.covers(owner, &known(), old);
        }
        let Warp { all_met, pairs, .. } = &self.warps[warp as usize];
        let pair = |pairs: &[[u64; _]; _]| pairs[lane as usize][(old.thread() % WARP) as usize];
        let met = pairs.as_deref().map_or(0, pair).max(*all_met);
        old.thread() == thread
            || old.epoch() < self.barrier
            || old.thread() / WARP == warp && old.epoch() < met
            || Release::any_covers(&self.releases, &known(), old)
    }
}
