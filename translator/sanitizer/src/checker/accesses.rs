//! Checks an access, for all the lanes of a strand, and leaves its site a safe range.

use std::ops::Range;

use rouge_ir::Space;
use rouge_ir::abi::{SafeRange, WARP};
use rouge_runtime::{Strand, lanes};

use super::call::{Lanes, ProbeCall};
use super::clock::SyncVar;
use super::places::{Place, Target};
use super::races;
use super::state::BlockChecker;
use super::strand::{Bounds, Piece, bounds, pieces};
use super::view::{BlockView, Reported};
use crate::Kind;
use crate::metadata::{Extra, MemoryAccess, Metadata, Scope};
use crate::shadow::Written;

impl BlockChecker {
    /// # Safety
    /// It may read the memory that the strand is about to write.
    #[inline(never)]
    pub(super) unsafe fn access(
        &mut self,
        view: BlockView,
        site: u32,
        access: &MemoryAccess,
        strand: &Strand,
    ) {
        let taking_part = (u64::from(access.lanes) * (1 + (1 << WARP))) >> (strand.first % WARP);
        let (mask, call) = (strand.mask & taking_part, ProbeCall { view, site, access, strand });
        if access.strong.is_some() && access.reads() {
            self.polling.note_poll(call);
        }
        if view.has_peers() && mask != 0 && self.meets_peers(&call, mask) {
            return;
        }
        if access.extra == Extra::Size {
            for lane in lanes(mask) {
                let access =
                    &MemoryAccess { size: strand.extra(0, 4, lane as u32) as u32, ..*access };
                self.check(&ProbeCall { access, ..call }, u64::from(access.size > 0) << lane);
            }
        } else {
            self.check(&call, mask);
        }
    }

    /// Whether an access is part of the cluster's barrier. A write there is an arrival.
    fn meets_peers(&mut self, call: &ProbeCall, mask: u64) -> bool {
        let (history, lane) = (&call.view.launch.history, mask.trailing_zeros());
        let is_barrier = call.view.is_cluster_barrier(call.place(call.strand.operand(lane), lane));
        if is_barrier && call.access.writes() && call.view.launch.metadata.checks.race {
            for (warp, lanes) in call.strand.warps() {
                let phases = &mut self.odd_phases[warp as usize];
                *phases ^= lanes;
                // It speaks for the warp's lanes that have exited too.
                self.clock.release(history, warp, u32::MAX, Scope::Device);
                self.clock.release_to(
                    history,
                    warp,
                    lanes,
                    call.view.barrier_var(*phases & lanes != 0),
                );
            }
        }
        is_barrier
    }

    /// Takes some lanes together if they are all in one region, as they mostly are.
    fn check(&mut self, call: &ProbeCall, mask: u64) {
        if mask == 0 {
            return;
        }
        let (site, bounds) = (call.site as usize, bounds(call.strand, mask));
        let (lane, span) = (mask.trailing_zeros(), bounds.span(call.access.size));
        let place = call.place(bounds.lowest, lane);
        let find = |target: &Option<Target>| target.as_ref()?.find(place, span);
        if let Some(address) = find(&self.targets[site]) {
            return self.within_target(call, mask, bounds, address);
        }
        let nearest = self.nearest(call.view, place);
        if let Some(address) = find(&nearest) {
            self.targets[site] = nearest;
            return self.within_target(call, mask, bounds, address);
        }
        // Each lane's generic address is in a local memory of its own.
        let is_alone = mask.is_power_of_two();
        let local = match place {
            Place::Local(offset) if is_alone || call.access.space == Space::Local => {
                let holds =
                    |it: &Range<u64>| it.start <= offset && offset.saturating_add(span) <= it.end;
                call.view.local_ranges().find(holds).map(|range| (range, offset))
            }
            _ => None,
        };
        if let Some((range, offset)) = local {
            self.check_alignment(call, mask, bounds, None);
            if call.access.space == Space::Local {
                self.set_safe_range(call, range, bounds.lowest.wrapping_sub(offset));
            }
        } else if is_alone {
            self.report_invalid(call, lane, place, nearest);
        } else {
            lanes(mask).for_each(|lane| self.check(call, 1 << lane));
        }
    }

    /// Lanes of which the lowest is at `address`, and all are in the region of the site's target.
    #[inline(always)]
    fn within_target(&mut self, call: &ProbeCall, mask: u64, bounds: Bounds, address: u64) {
        let ProbeCall { view, site, access, .. } = *call;
        let lanes = Lanes { mask, origin: bounds.lowest.wrapping_sub(address) };
        self.check_alignment(call, mask, bounds, Some(lanes));
        let BlockChecker { targets, clock, copies, traces, reported, .. } = self;
        let Some(target) = &targets[site as usize] else { return };
        let Range { start, mut end } = target.region.range;
        if let Some(written) = &target.region.written {
            end = start + written.prefix();
            if end < address + bounds.span(access.size) {
                check_written(call, lanes, target, written, reported);
            }
        }
        let Metadata { checks, has_copies, .. } = view.launch.metadata;
        let is_followed = if target.is_shared {
            has_copies.then(|| copies.access(call, lanes, target, reported)).is_some()
        } else {
            checks.race && traces[site as usize].note(call, lanes, &target.region)
        };
        if checks.race && is_recorded(target, access, view) {
            if clock.is_running() {
                races::check(call, lanes, target, clock, reported);
            }
        } else if !is_followed {
            self.set_safe_range(call, start..end, lanes.origin);
        }
        if access.strong.is_some() && access.writes() && self.clock.has_releases() {
            self.release_to(call, mask);
        }
    }

    /// The lanes are in the site's target, or else in local memory.
    #[inline]
    fn check_alignment(
        &mut self,
        call: &ProbeCall,
        mask: u64,
        bounds: Bounds,
        within: Option<Lanes>,
    ) {
        let align = u64::from(call.access.align);
        if bounds.bits & (align - 1) == 0 {
            return;
        }
        let operands = lanes(mask).map(|lane| (lane as u32, call.strand.operand(lane as u32)));
        let Some((lane, operand)) = { operands }.find(|it| !it.1.is_multiple_of(align)) else {
            return;
        };
        let target = self.targets[call.site as usize].as_ref().zip(within);
        self.reported.report(call.view, Kind::Misaligned, [call.site; 2], || {
            let summary = format!("access at an address that is not a multiple of {align}");
            let memory = target.map(|(it, lanes)| it.describe(operand.wrapping_sub(lanes.origin)));
            (summary, vec![call.step(lane)], Vec::from_iter(memory))
        });
    }

    /// Lets compiled code skip the probe within a range. Operands are `origin` more than its
    /// addresses.
    #[inline]
    fn set_safe_range(&mut self, call: &ProbeCall, range: Range<u64>, origin: u64) {
        let MemoryAccess { align, size, .. } = *call.access;
        let skipped = range.start.wrapping_add(origin).wrapping_neg() & u64::from(align - 1);
        let spare = (range.end - range.start).checked_sub(skipped + u64::from(size));
        self.safe_ranges[call.site as usize] = SafeRange {
            start: (range.start + skipped).wrapping_add(origin),
            slots: spare.map_or(0, |spare| (spare >> align.trailing_zeros()) + 1),
        };
    }

    /// Releases to the sync variable of each word that the lanes are about to write.
    fn release_to(&mut self, ProbeCall { view, access, strand, .. }: &ProbeCall, mask: u64) {
        sync_vars(*view, access.space, access.size, strand, mask, |warp, lanes, sync_var| {
            self.clock.release_to(&view.launch.history, warp, lanes, sync_var)
        });
    }

    /// Acquires from the sync variable of each word that the lanes have just read.
    pub(super) fn acquire(&mut self, view: BlockView, space: Space, size: u32, strand: &Strand) {
        let lane = strand.mask.trailing_zeros();
        if view.has_peers()
            && view.is_cluster_barrier(view.place(space, strand.operand(lane), strand.first + lane))
        {
            for (warp, lanes) in strand.warps() {
                let is_odd = self.odd_phases[warp as usize] & lanes != 0;
                self.clock.acquire_from(
                    &view.launch.history,
                    warp,
                    lanes,
                    view.barrier_var(is_odd),
                );
            }
            return;
        }
        sync_vars(view, space, size, strand, strand.mask, |warp, lanes, sync_var| {
            self.copies.observe(sync_var);
            self.clock.acquire_from(&view.launch.history, warp, lanes, sync_var)
        });
    }
}

/// Reports a read of bytes that are not `written`, and marks those that are about to be.
#[inline]
fn check_written(
    call: &ProbeCall,
    lanes: Lanes,
    target: &Target,
    written: &Written,
    reported: &mut Reported,
) {
    let (ProbeCall { site, access, .. }, start) = (*call, target.region.range.start);
    let is_written = |lane: usize| {
        let offset = call.strand.operand(lane as u32).wrapping_sub(lanes.origin) - start;
        written.covers(offset..offset + u64::from(access.size))
    };
    // Lanes that read apart, as down a column, make no pieces worth looking for.
    let is_apart = call.strand.spacing.stride as u32 > access.size;
    if is_apart && !access.writes() && rouge_runtime::lanes(lanes.mask).all(is_written) {
        return;
    }
    let is_judged = access.reads() && !(access.is_factor && target.is_shared);
    for piece in call.pieces(lanes) {
        let bytes = piece.address - start..piece.address - start + piece.span(access.size);
        if is_judged
            && !written.covers(bytes.clone())
            && !reported.has(Kind::Uninitialized, [site; 2])
        {
            report_unwritten(call, piece, target, written, reported);
        }
        if access.writes() {
            written.mark(bytes);
        }
    }
}

#[cold]
fn report_unwritten(
    call: &ProbeCall,
    piece: Piece,
    target: &Target,
    written: &Written,
    reported: &mut Reported,
) {
    let (ProbeCall { view, site, access, .. }, region) = (*call, &target.region);
    for index in 0..piece.count {
        let start = piece.address + u64::from(index * piece.step) - region.range.start;
        let end = start + u64::from(access.size);
        let hole = written.find(start..end, false);
        // What is copied may be a structure with padding, unless only the region's end is missing.
        let is_padding = || {
            let is_last = || written.find(hole..region.size(), true) == region.size();
            written.find(start..end, true) < end && !(hole == written.prefix() && is_last())
        };
        if hole < end && !(access.is_copied && is_padding()) {
            return reported.report(view, Kind::Uninitialized, [site; 2], || {
                let space = if target.is_shared { "shared" } else { "global" };
                let summary = format!("read of {space} memory that nothing has written");
                let memory = target.describe(region.range.start + hole);
                (summary, vec![call.step(piece.lane + index)], vec![memory])
            });
        }
    }
}

/// Whether an access could be one side of a race.
#[inline]
fn is_recorded(target: &Target, access: &MemoryAccess, view: BlockView) -> bool {
    // A write to global memory that was not foreseen is recorded all the same.
    access.may_race(target.is_shared && !view.has_peers())
        && (target.is_contended || access.writes() && !target.is_shared)
}

/// Calls `call` with the sync variable of each word that some lanes use, with the warp and lanes
/// that use it.
fn sync_vars(
    view: BlockView,
    space: Space,
    size: u32,
    strand: &Strand,
    mask: u64,
    mut call: impl FnMut(u32, u32, SyncVar),
) {
    for piece in pieces(strand, mask, 0) {
        let thread = strand.first + piece.lane;
        let lanes = u32::MAX >> (WARP - piece.count) << (thread % WARP);
        let words = (0..size)
            .step_by(4)
            .map(|at| view.place(space, piece.address.wrapping_add(at.into()), thread));
        words
            .filter_map(|place| view.sync_var(place))
            .for_each(|it| call(thread / WARP, lanes, it));
    }
}
