//! Compares an access with the records of the words that it uses, and then leaves its own.
//!
//! Two accesses race if one writes, neither is ordered before the other, and they are not both
//! strong. Threads that write the same value are let off, since no order changes the result.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use super::Told;
use super::accesses::Visit;
use super::clock::{Clock, Horizon};
use super::places::Target;
use super::strand::Piece;
use crate::abi::WARP;
use crate::check::shadow::{Plane, Planes, Record, Records};
use crate::check::survey::{Action, Extra, Scope, Use};
use crate::check::{Kind, Step};

/// How long another worker may take from recording a write to making it.
const PATIENCE: Duration = Duration::from_millis(20);

/// Checks pieces of one warp in one region.
pub(super) struct Racer<'a> {
    visit: &'a Visit<'a>,
    target: &'a Target,
    records: &'a Records,
    clock: &'a Clock,
    told: &'a mut Told,
    horizon: Horizon,
    stamp: u64,
    /// The planes whose records this access could race with.
    rivals: u8,
}

/// A lane's use of one word.
#[derive(Clone, Copy)]
struct Touch {
    record: Record,
    word: usize,
    /// Where the lane's whole access starts.
    address: u64,
}

impl<'a> Racer<'a> {
    #[inline]
    pub fn new(
        visit: &'a Visit<'a>,
        target: &'a Target,
        clock: &'a mut Clock,
        told: &'a mut Told,
        piece: Piece,
    ) -> Racer<'a> {
        let Visit { scene, access, strand, .. } = visit;
        let (stamp, warp) = (clock.stamp(), (strand.first + piece.lane) / WARP);
        let horizon = clock.horizon(&scene.inspection.history, warp, target.is_shared);
        let trusts_strong =
            access.strong.is_some() && (target.is_shared || !scene.inspection.has_block_scope);
        let rivals = Planes::PLAIN_WRITES
            | if access.writes() { Planes::READS } else { 0 }
            | if trusts_strong { 0 } else { Planes::STRONG_WRITES };
        Racer {
            visit,
            target,
            records: &target.region.records,
            clock,
            told,
            horizon,
            stamp,
            rivals,
        }
    }

    /// Checks a piece that is at `address` in the region.
    #[inline]
    pub fn run(&mut self, piece: Piece, address: u64) {
        let size = self.visit.access.size;
        if piece.step == 0 {
            // Whoever races with one of the lanes between is likely to race with one of these.
            self.lane(piece.lane, address);
            if piece.count > 1 {
                self.lane(self.last_or_dissenter(piece), address);
            }
        } else if !(size.is_power_of_two()
            && (address | u64::from(size)).is_multiple_of(4)
            && self.run_of_words(piece, address))
        {
            (0..piece.count).for_each(|n| self.lane(piece.lane + n, address + u64::from(n * size)));
        }
    }

    /// Of lanes with one address, the first to write another value than the first, or the last.
    fn last_or_dissenter(&self, piece: Piece) -> u32 {
        let (Visit { access, strand, .. }, last) = (self.visit, piece.lane + piece.count - 1);
        let Extra::Values(bytes) = access.extra else { return last };
        let value = |index, lane| strand.extra(index, bytes, lane) << (64 - 8 * bytes);
        let differs = |&lane: &u32| {
            (0..access.size / u32::from(bytes)).any(|it| value(it, lane) != value(it, piece.lane))
        };
        (piece.lane..last).find(differs).unwrap_or(last)
    }

    #[inline]
    fn floor(&self) -> u64 {
        self.horizon.floor.stamp()
    }

    #[inline]
    fn record(&self, lane: u32, bytes: u32) -> Record {
        let site = self.visit.site % Record::SITES;
        Record::new(self.stamp, site, bytes, self.visit.strand.first + lane)
    }

    /// Does a piece of whole words at once, unless one of them needs a closer look.
    #[inline]
    fn run_of_words(&mut self, piece: Piece, address: u64) -> bool {
        let shift = (self.visit.access.size / 4).trailing_zeros();
        let (start, first) =
            (self.records.word_at(address), self.record(piece.lane, Record::ALL_BYTES));
        let words = start..start + ((piece.count as usize) << shift);
        let new = |index: usize| Record(first.0 + (index >> shift) as u64);
        let horizon = self.horizon;
        let is_settled = |plane| {
            let cells = self.records.plane(plane).get(words.clone()).unwrap_or_default();
            let newest = cells.iter().fold(Record(0), |newest, cell| newest.max(load(cell)));
            newest < horizon.floor
                || cells.iter().enumerate().all(|(at, cell)| horizon.settles(load(cell), new(at)))
        };
        if !self.records.live(self.floor(), self.rivals).all(is_settled) {
            return false;
        }
        self.leave(words, Record::ALL_BYTES, new);
        true
    }

    #[inline]
    fn lane(&mut self, lane: u32, address: u64) {
        let end = address + u64::from(self.visit.access.size);
        for start in (address & !3..end).step_by(4) {
            let (from, to) = (address.saturating_sub(start), (end - start).min(4));
            let bytes = (1 << to) - (1 << from);
            let (record, word) = (self.record(lane, bytes), self.records.word_at(start));
            for plane in self.records.live(self.floor(), self.rivals) {
                let old = self.records.plane(plane).get(word).map_or(Record(0), load);
                if !self.horizon.settles(old, record) && old.bytes() & bytes != 0 {
                    self.compare(old, Touch { record, word, address });
                }
            }
            self.leave(word..word + 1, bytes, |_| record);
        }
    }

    /// Records the access in some words. `new` is given their places among those.
    #[inline]
    fn leave(&self, words: std::ops::Range<usize>, bytes: u32, new: impl Fn(usize) -> Record) {
        let Visit { site, access, .. } = *self.visit;
        let open =
            |plane| self.records.open(plane, self.floor()).get(words.clone()).unwrap_or_default();
        let [earliest, latest] = match (access.action, access.strong) {
            _ if site >= Record::SITES => return,
            (Action::Read, _) => Plane::READS,
            (_, Some(_)) => Plane::STRONG_WRITES,
            (_, None) => {
                let cells = open(Plane::of_write(bytes)).iter().enumerate();
                return cells.for_each(|(at, cell)| cell.store(new(at).0, Relaxed));
            }
        };
        let mut beside = None;
        for (at, cell) in open(earliest).iter().enumerate() {
            let cell = match self.horizon.settles(load(cell), new(at)) {
                true => Some(cell),
                false => beside.get_or_insert_with(|| open(latest)).get(at),
            };
            cell.inspect(|cell| cell.store(new(at).0, Relaxed));
        }
    }

    /// Reports a race between an access and a record of the same bytes, if there is one.
    #[inline(never)]
    fn compare(&mut self, old: Record, touch: Touch) {
        let Visit { scene, site, access, strand } = *self.visit;
        let (history, sites) = (&scene.inspection.history, [site, old.site()]);
        let Some(earlier) = scene.inspection.survey.access(old.site()) else { return };
        if (access.strong, earlier.strong) == (Some(Scope::Device), Some(Scope::Device))
            || self.told.has(Kind::Race, sites)
        {
            return;
        }
        let Some(owner) = self.clock.owner(history, old) else { return };
        let (is_own, thread) = (owner == scene.context.ctaid, touch.record.thread());
        if is_own && access.strong.and(earlier.strong).is_some()
            || self.clock.follows(history, thread, owner, old)
            || earlier.action == Action::Write && self.rewrites(old, touch, is_own)
        {
            return;
        }
        let between = match is_own {
            true if old.thread() / WARP == thread / WARP => "lanes of one warp",
            true => "warps of one block",
            false => "blocks",
        };
        let space = if self.target.is_shared { "shared" } else { "global" };
        let byte = (old.bytes() & touch.record.bytes()).trailing_zeros();
        let address = self.records.address_of(touch.word) + u64::from(byte);
        self.told.tell(scene, Kind::Race, sites, || {
            let other =
                Step { block: owner, ..scene.step(old.site(), old.thread(), earlier.to_string()) };
            let steps = vec![self.visit.step(thread - strand.first), other];
            let summary = format!("data race in {space} memory, between {between}");
            (summary, steps, vec![self.target.describe(address)])
        });
    }

    /// Whether the access writes just what an earlier write did.
    fn rewrites(&self, old: Record, touch: Touch, is_own: bool) -> bool {
        let Visit { scene, site, access, strand } = *self.visit;
        let Use { extra: Extra::Values(size), .. } = access else { return false };
        let lane = touch.record.thread() - strand.first;
        let byte_of = |lane, distance: u64| {
            let (index, byte) = (distance / u64::from(size), distance % u64::from(size));
            (strand.extra(index as u32, size, lane) >> (8 * byte)) as u8
        };
        // A lane of this same call has yet to write.
        let pending = old.thread().checked_sub(strand.first).filter(|&other| {
            (old.stamp(), old.site()) == (self.stamp, site)
                && strand.mask.checked_shr(other).is_some_and(|mask| mask & 1 != 0)
                && strand.operand(other) as u32 == strand.operand(lane) as u32
        });
        let window = if self.target.is_shared { scene.context.shared as u64 } else { 0 };
        let agrees = |byte: usize| {
            let address = self.records.address_of(touch.word) + byte as u64;
            let distance = address - touch.address;
            // SAFETY: the strand is about to write there, which whoever made the racer answers for.
            let in_memory = || unsafe { ((window + address) as *const u8).read_volatile() };
            byte_of(lane, distance) == pending.map_or_else(in_memory, |it| byte_of(it, distance))
        };
        let all_agree = || crate::runtime::lanes(old.bytes() & touch.record.bytes()).all(agrees);
        all_agree()
            || !is_own && {
                std::thread::sleep(PATIENCE);
                all_agree()
            }
    }
}

#[inline(always)]
fn load(cell: &AtomicU64) -> Record {
    Record(cell.load(Relaxed))
}
