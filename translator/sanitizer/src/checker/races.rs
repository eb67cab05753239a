//! Compares an access with the records of the words that it uses, and then leaves its own.
//!
//! Two accesses race if one writes, neither is ordered before the other, and they are not both
//! strong. Threads that write the same value are exempt, since no order changes the result.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rouge_ir::abi::WARP;

use super::call::{Lanes, ProbeCall};
use super::clock::{Clock, Horizon};
use super::places::Target;
use super::strand::Piece;
use super::view::Reported;
use crate::metadata::{Action, Extra, Scope};
use crate::shadow::{Plane, Planes, Record, Records, ShadowLock};
use crate::{Kind, Step};

/// How long another worker may take from recording a write to making it.
const TIMEOUT: Duration = Duration::from_millis(20);

/// Checks some lanes that are in the region of `target`.
#[inline]
pub(super) fn check(
    call: &ProbeCall,
    lanes: Lanes,
    target: &Target,
    clock: &mut Clock,
    reported: &mut Reported,
) {
    let ProbeCall { view, site, access, strand } = call;
    let lanes = match access.extra {
        Extra::Values(bytes) if access.may_be_idle => {
            let is_busy =
                |&lane: &usize| strand.extra(access.size / u32::from(bytes), 4, lane as u32) == 0;
            lanes.only(
                rouge_runtime::lanes(lanes.mask)
                    .filter(is_busy)
                    .fold(0, |set, lane| set | 1 << lane),
            )
        }
        _ => lanes,
    };
    let (epoch, records, history) = (clock.epoch(), &target.region.records, &view.launch.history);
    let mut horizon = clock.horizon(history, target.is_shared && !view.has_peers());
    let floor = horizon.floor.epoch();
    // Open the access's own planes first, or its lanes would not see each other.
    let destination = match (access.action, access.strong) {
        _ if *site >= Record::SITES => Destination::None,
        (Action::Read, _) => {
            Destination::Pair(records.open(Plane::READS[0], floor), Plane::READS[1])
        }
        (_, Some(_)) => {
            Destination::Pair(records.open(Plane::STRONG_WRITES[0], floor), Plane::STRONG_WRITES[1])
        }
        (_, None) => Destination::Write(records.open(Plane::of_write(Record::ALL_BYTES), floor)),
    };
    let trusts_strong =
        access.strong.is_some() && (target.is_shared || !view.launch.has_block_scope);
    let among = Planes::PLAIN_WRITES
        | if access.writes() { Planes::READS } else { 0 }
        | if trusts_strong { 0 } else { Planes::STRONG_WRITES };
    let mut lock = ShadowLock::default();
    for (warp, _) in strand.warps() {
        clock.focus(&mut horizon, warp);
        let mut checker = RaceChecker {
            call,
            target,
            records,
            clock,
            reported,
            horizon,
            epoch,
            among,
            conflicting: records.live(floor, among),
            destination,
            beside: &[],
        };
        let own =
            u64::from(u32::MAX) << ((warp - strand.first / WARP) * WARP) >> (strand.first % WARP);
        call.pieces(lanes.only(own)).for_each(|piece| {
            if !target.is_shared && lock.move_to(piece.address) {
                checker.conflicting = records.live(floor, among);
            }
            checker.run(piece)
        });
    }
}

/// Checks the lanes of one warp.
struct RaceChecker<'a> {
    call: &'a ProbeCall<'a>,
    target: &'a Target,
    records: &'a Records,
    clock: &'a Clock,
    reported: &'a mut Reported,
    horizon: Horizon,
    epoch: u64,
    /// The planes whose records this access could race with, and those of them that are live.
    among: u8,
    conflicting: Planes,
    destination: Destination<'a>,
    /// The second plane of a pair, once it has been needed.
    beside: &'a [AtomicU64],
}

/// Where an access leaves its records.
#[derive(Clone, Copy)]
enum Destination<'a> {
    None,
    /// The plane of the writes that start a word.
    Write(&'a [AtomicU64]),
    Pair(&'a [AtomicU64], Plane),
}

/// A lane's use of one word.
#[derive(Clone, Copy)]
struct WordAccess {
    record: Record,
    word: usize,
    /// Where the lane's whole access starts.
    address: u64,
}

impl<'a> RaceChecker<'a> {
    #[inline(always)]
    fn run(&mut self, piece: Piece) {
        let (Piece { lane, count, address, step }, size) = (piece, self.call.access.size);
        let is_words = size.is_power_of_two() && (address | u64::from(size)).is_multiple_of(4);
        if count == 1 && size == 4 && is_words {
            let (record, word) =
                (self.record(lane, Record::ALL_BYTES), self.records.word_at(address));
            self.touch(WordAccess { record, word, address });
        } else if step == 0 {
            // Whoever races with one of the lanes between is likely to race with one of these.
            self.lane(lane, address);
            if count > 1 {
                self.lane(self.last_or_differing(piece), address);
            }
        } else if !(is_words && self.run_of_words(piece)) {
            (0..count).for_each(|n| self.lane(lane + n, address + u64::from(n * size)));
        }
    }

    /// Of lanes with one address, the first to write another value than the first, or the last.
    fn last_or_differing(&self, piece: Piece) -> u32 {
        let (ProbeCall { access, strand, .. }, last) = (self.call, piece.lane + piece.count - 1);
        let Extra::Values(bytes) = access.extra else { return last };
        let value = |index, lane| strand.extra(index, bytes, lane) << (64 - 8 * bytes);
        let differs = |&lane: &u32| {
            (0..access.size / u32::from(bytes)).any(|it| value(it, lane) != value(it, piece.lane))
        };
        (piece.lane..last).find(differs).unwrap_or(last)
    }

    #[inline]
    fn floor(&self) -> u64 {
        self.horizon.floor.epoch()
    }

    #[inline]
    fn record(&self, lane: u32, bytes: u32) -> Record {
        let site = self.call.site % Record::SITES;
        Record::new(self.epoch, site, bytes, self.call.strand.first + lane)
    }

    /// Does a piece of whole words at once, unless one of them needs a closer look.
    fn run_of_words(&mut self, piece: Piece) -> bool {
        let (horizon, shift) = (self.horizon, (self.call.access.size / 4).trailing_zeros());
        let (start, first) =
            (self.records.word_at(piece.address), self.record(piece.lane, Record::ALL_BYTES));
        let words = start..start + ((piece.count as usize) << shift);
        let new = move |index: usize| Record(first.0 + (index >> shift) as u64);
        let is_settled = |plane: &[AtomicU64]| {
            let cells = plane.get(words.clone()).unwrap_or_default();
            // Mostly they are all stale, or all from this very access's threads.
            let apart = |(cell, new): (_, u64)| load(cell).apart_from(Record(new));
            let are_own =
                || cells.iter().zip(first.0..).map(apart).fold(0, |all, it| all | it) == 0;
            cells.iter().all(|cell| load(cell) < horizon.floor)
                || shift == 0 && are_own()
                || cells.iter().enumerate().all(|(at, cell)| horizon.settles(load(cell), new(at)))
        };
        if !{ self.conflicting }.all(|plane| is_settled(self.records.plane(plane))) {
            return false;
        }
        let home = match self.destination {
            Destination::Write(plane) => plane,
            Destination::Pair(earliest, _) if is_settled(earliest) => earliest,
            _ => {
                words.enumerate().for_each(|(at, word)| self.leave(word, new(at)));
                return true;
            }
        };
        let cells = home.get(words).unwrap_or_default().iter();
        match shift {
            0 => cells.zip(first.0..).for_each(|(cell, new)| cell.store(new, Relaxed)),
            _ => cells.enumerate().for_each(|(at, cell)| cell.store(new(at).0, Relaxed)),
        }
        true
    }

    fn lane(&mut self, lane: u32, address: u64) {
        let (mut start, end) = (address & !3, address + u64::from(self.call.access.size));
        while start < end {
            let bytes = (1 << (end - start).min(4)) - (1 << address.saturating_sub(start));
            let (record, word) = (self.record(lane, bytes), self.records.word_at(start));
            self.touch(WordAccess { record, word, address });
            start += 4;
        }
    }

    #[inline(always)]
    fn touch(&mut self, touch: WordAccess) {
        for plane in self.conflicting {
            let old = self.records.plane(plane).get(touch.word).map_or(Record(0), load);
            let overlaps = old.bytes() & touch.record.bytes() != 0;
            if old >= self.horizon.floor && overlaps && !self.horizon.settles(old, touch.record) {
                self.compare(old, touch);
            }
        }
        self.leave(touch.word, touch.record);
    }

    #[inline(always)]
    fn leave(&mut self, word: usize, new: Record) {
        let is_settled = |cell| self.horizon.settles(load(cell), new);
        let home = match self.destination {
            Destination::None => return,
            Destination::Write(plane) if new.bytes() & 1 != 0 => plane,
            Destination::Write(_) => self.open(Plane::of_write(new.bytes())),
            Destination::Pair(earliest, _) if earliest.get(word).is_none_or(is_settled) => earliest,
            Destination::Pair(_, latest) => {
                if self.beside.is_empty() {
                    self.beside = self.open(latest);
                }
                self.beside
            }
        };
        home.get(word).inspect(|cell| cell.store(new.0, Relaxed));
    }

    fn open(&mut self, plane: Plane) -> &'a [AtomicU64] {
        let cells = self.records.open(plane, self.floor());
        self.conflicting = self.records.live(self.floor(), self.among);
        cells
    }

    /// Reports a race between an access and a record of the same bytes, if there is one.
    #[inline(never)]
    fn compare(&mut self, old: Record, touch: WordAccess) {
        let ProbeCall { view, site, access, strand } = *self.call;
        let (history, sites) = (&view.launch.history, [site, old.site()]);
        let Some(earlier) = view.launch.metadata.access(old.site()) else { return };
        if (access.strong, earlier.strong) == (Some(Scope::Device), Some(Scope::Device))
            || self.reported.has(Kind::Race, sites)
        {
            return;
        }
        let Some(owner) = self.clock.owner(history, old) else { return };
        let (is_own, thread) = (owner == view.context.ctaid, touch.record.thread());
        let address = self.records.address_of(touch.word);
        let word = view.sync_var(self.target.place(address));
        let is_strong_write = earlier.strong.is_some() && earlier.writes();
        if (is_own || view.has_peers()) && access.strong.and(earlier.strong).is_some()
            || self.clock.follows(history, thread, owner, old)
            || is_strong_write
                && access.strong.is_none()
                && word.is_some_and(|word| self.clock.has_observed(history, thread, word))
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
        let address = address + u64::from(byte);
        self.reported.report(view, Kind::Race, sites, || {
            let other = Step {
                block: Some(owner),
                ..view.step(old.site(), old.thread(), earlier.to_string())
            };
            let steps = vec![self.call.step(thread - strand.first), other];
            let summary = format!("data race in {space} memory, between {between}");
            (summary, steps, vec![self.target.describe(address)])
        });
    }

    /// Whether the access writes just what an earlier write did.
    fn rewrites(&self, old: Record, touch: WordAccess, is_own: bool) -> bool {
        let ProbeCall { view, site, access, strand } = *self.call;
        let Extra::Values(size) = access.extra else { return false };
        let lane = touch.record.thread() - strand.first;
        let byte_of = |lane, distance: u64| {
            let (index, byte) = (distance / u64::from(size), distance % u64::from(size));
            (strand.extra(index as u32, size, lane) >> (8 * byte)) as u8
        };
        // A lane of this same call has yet to write.
        let pending = old.thread().checked_sub(strand.first).filter(|&other| {
            (old.epoch(), old.site()) == (self.epoch, site)
                && strand.mask.checked_shr(other).is_some_and(|mask| mask & 1 != 0)
                && strand.operand(other) as u32 == strand.operand(lane) as u32
        });
        let window = match self.target.is_shared {
            true => view.context.shared as u64 - view.own_window(),
            false => view.launch.observer.bias(touch.address),
        };
        let agrees = |byte: usize| {
            let address = self.records.address_of(touch.word) + byte as u64;
            let distance = address - touch.address;
            // SAFETY: the strand is about to write there, and the caller of `probe` allows reading
            // that.
            let in_memory =
                || unsafe { (window.wrapping_add(address) as *const u8).read_volatile() };
            byte_of(lane, distance) == pending.map_or_else(in_memory, |it| byte_of(it, distance))
        };
        let all_agree = || rouge_runtime::lanes(old.bytes() & touch.record.bytes()).all(agrees);
        all_agree()
            || !is_own && {
                std::thread::sleep(TIMEOUT);
                all_agree()
            }
    }
}

#[inline(always)]
fn load(cell: &AtomicU64) -> Record {
    Record(cell.load(Relaxed))
}
