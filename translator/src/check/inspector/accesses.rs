//! Checks an access, a piece of a strand at a time, and leaves its site a screen.

use std::ops::Range;

use super::clock::Mailbox;
use super::places::{Place, Target};
use super::races::Racer;
use super::strand::Piece;
use super::{Scene, State, Strand};
use crate::abi::{Screen, WARP};
use crate::check::Kind;
use crate::check::survey::{Action, Extra, Use};
use crate::ir::Space;
use crate::runtime::lanes;

/// One call of an access's probe.
#[derive(Clone, Copy)]
pub(super) struct Visit<'a> {
    pub scene: Scene<'a>,
    pub site: u32,
    pub access: Use,
    pub strand: &'a Strand<'a>,
}

impl Visit<'_> {
    /// What a lane did.
    pub fn step(&self, lane: u32) -> crate::check::Step {
        self.scene.step(self.site, self.strand.first + lane, self.access.to_string())
    }

    #[inline]
    fn place(&self, piece: Piece) -> Place {
        self.scene.place(self.access.space, piece.address, self.strand.first + piece.lane)
    }
}

impl State {
    /// # Safety
    /// It may read the memory that the strand is about to write.
    #[inline]
    pub(super) unsafe fn access(&mut self, scene: Scene, site: u32, access: Use, strand: &Strand) {
        let taking_part = (u64::from(access.lanes) * (1 + (1 << WARP))) >> (strand.first % WARP);
        let (mask, visit) = (strand.mask & taking_part, Visit { scene, site, access, strand });
        if access.strong.is_some() && access.reads() {
            self.watch.note_poll(visit);
        }
        if access.extra == Extra::Size {
            for lane in lanes(mask).map(|lane| lane as u32) {
                let access = Use { size: strand.extra(0, 4, lane) as u32, ..access };
                let piece = Piece { lane, count: 1, address: strand.operand(lane), step: 0 };
                if access.size > 0 {
                    self.piece(&Visit { access, ..visit }, piece);
                }
            }
            return;
        }
        let mut last = None;
        for piece in strand.pieces(mask, access.size) {
            self.piece(&visit, piece);
            last = Some(piece);
        }
        if let Some(piece) = last {
            self.leave_screen(&visit, piece);
        }
    }

    #[inline]
    fn piece(&mut self, visit: &Visit, piece: Piece) {
        let (site, place) = (visit.site as usize, visit.place(piece));
        let span = piece.span(visit.access.size);
        let found = self.targets[site].as_ref().and_then(|target| target.find(place, span));
        match found {
            Some(address) => self.within_target(visit, piece, place, address),
            None => self.elsewhere(visit, piece, place),
        }
    }

    /// A piece that is not wholly in the region that its site used last.
    #[inline(never)]
    fn elsewhere(&mut self, visit: &Visit, piece: Piece, place: Place) {
        let span = piece.span(visit.access.size);
        let nearest = self.nearest(visit.scene, place);
        if let Some(address) = nearest.as_ref().and_then(|target| target.find(place, span)) {
            self.targets[visit.site as usize] = nearest;
            return self.within_target(visit, piece, place, address);
        }
        // Each lane's generic address is in a local memory of its own.
        if piece.count > 1 && (piece.step > 0 || visit.access.space == Space::Generic) {
            return piece.each().for_each(|lane| self.piece(visit, lane));
        }
        match place {
            Place::Param => {}
            Place::Local(offset) if local_range(visit, offset).is_some() => {
                self.check_alignment(visit, piece, None)
            }
            _ => self.report_stray(visit, piece.lane, place, nearest),
        }
    }

    /// A piece that is at `address` in the region of its site's target.
    #[inline]
    fn within_target(&mut self, visit: &Visit, piece: Piece, place: Place, address: u64) {
        let Visit { scene, site, access, strand } = *visit;
        self.check_alignment(visit, piece, Some(address));
        let State { targets, clock, told, .. } = self;
        let Some(target) = &targets[site as usize] else { return };
        if let Some(written) = &target.region.written {
            let start = address - target.region.range.start;
            let bytes = start..start + piece.span(access.size);
            if access.reads() && !written.covers(bytes.clone()) {
                told.tell(scene, Kind::Uninitialized, [site; 2], || {
                    let distance = written.find(bytes.clone(), false) - start;
                    let lane = piece.lane + (distance as u32).checked_div(piece.step).unwrap_or(0);
                    let space = if target.is_shared { "shared" } else { "global" };
                    let summary = format!("read of {space} memory that nothing has written");
                    (summary, vec![visit.step(lane)], vec![target.describe(address + distance)])
                });
            }
            if access.writes() {
                written.mark(bytes);
            }
        }
        if !scene.inspection.survey.checks.race || !clock.is_running() {
            return;
        }
        if is_recorded(target, access) {
            Racer::new(visit, target, clock, told, piece).run(piece, address);
        }
        if access.strong.is_some() && access.writes() && clock.knows_anything() {
            mailboxes(strand, piece, place, access.size, |warp, lanes, mailbox| {
                clock.post(&scene.inspection.history, warp, lanes, mailbox)
            });
        }
    }

    /// The piece is at `address` in its site's target, or else in local memory.
    #[inline]
    fn check_alignment(&mut self, visit: &Visit, piece: Piece, address: Option<u64>) {
        let align = visit.access.align;
        if piece.address & u64::from(align - 1) != 0 {
            let target = self.targets[visit.site as usize].as_ref().zip(address);
            self.told.tell(visit.scene, Kind::Misaligned, [visit.site; 2], || {
                let summary = format!("access at an address that is not a multiple of {align}");
                let memory = target.map(|(target, address)| target.describe(address));
                (summary, vec![visit.step(piece.lane)], Vec::from_iter(memory))
            });
        }
    }

    /// Lets compiled code skip the probe around where a piece was, if it would teach nothing.
    #[inline]
    fn leave_screen(&mut self, visit: &Visit, piece: Piece) {
        let Visit { scene, site, access, .. } = *visit;
        let (place, races) = (visit.place(piece), scene.inspection.survey.checks.race);
        let (range, address) = match (place, &self.targets[site as usize]) {
            (Place::Local(offset), _) if access.space == Space::Local => {
                let Some(range) = local_range(visit, offset) else { return };
                (range, offset)
            }
            (_, Some(target)) if !(races && is_recorded(target, access)) => {
                let Some(address) = target.find(place, access.size.into()) else { return };
                let (start, region) = (target.region.range.start, &target.region);
                let size = region.written.as_ref().map_or(region.size(), |it| it.prefix());
                (start..start + size, address)
            }
            _ => return,
        };
        let align = u64::from(access.align);
        let origin = piece.address.wrapping_sub(address);
        let skipped = range.start.wrapping_add(origin).wrapping_neg() & (align - 1);
        let spare = (range.end - range.start).checked_sub(skipped + u64::from(access.size));
        self.screens[site as usize] = Screen {
            start: (range.start + skipped).wrapping_add(origin),
            slots: spare.map_or(0, |spare| (spare >> align.trailing_zeros()) + 1),
        };
    }

    /// Has each lane learn what strong writes have left where it has just read.
    pub(super) fn acquire(&mut self, scene: Scene, space: Space, size: u32, strand: &Strand) {
        for piece in strand.pieces(strand.mask, size) {
            let place = scene.place(space, piece.address, strand.first + piece.lane);
            mailboxes(strand, piece, place, size, |warp, lanes, mailbox| {
                self.clock.collect(&scene.inspection.history, warp, lanes, mailbox)
            });
        }
    }
}

/// Whether an access could be one side of a race.
#[inline]
fn is_recorded(target: &Target, access: Use) -> bool {
    match (access.action, target.is_shared) {
        (Action::Read, true) => target.is_contended && !access.uncontended,
        (Action::Read, false) | (_, true) => target.is_contended,
        (_, false) => true,
    }
}

/// The local variable that holds the access, if it is at `offset`.
fn local_range(visit: &Visit, offset: u64) -> Option<Range<u64>> {
    let end = offset.saturating_add(visit.access.size.into());
    visit.scene.local_ranges().find(|range| range.start <= offset && end <= range.end)
}

/// Shows `visit` the mailbox of each word of a piece, with the warp and lanes that use it.
fn mailboxes(
    strand: &Strand,
    piece: Piece,
    place: Place,
    size: u32,
    mut visit: impl FnMut(u32, u32, Mailbox),
) {
    let (mailbox, start): (fn(u64) -> Mailbox, _) = match place {
        Place::Global(address) => (Mailbox::Global, address),
        Place::Shared(offset) => (Mailbox::Shared, offset),
        Place::Local(_) | Place::Param => return,
    };
    let (groups, each) = if piece.step == 0 { (1, piece.count) } else { (piece.count, 1) };
    for group in 0..groups {
        let thread = strand.first + piece.lane + group;
        let lanes = u32::MAX >> (WARP - each) << (thread % WARP);
        let word = start.wrapping_add((group * piece.step).into()) / 4;
        (word..word + u64::from(size.div_ceil(4)))
            .for_each(|it| visit(thread / WARP, lanes, mailbox(it)));
    }
}
