//! Sends each probe to the check that it is for.

use rouge_ir::abi::{Context, SafeRange, WARP};
use rouge_runtime::{Strand, lanes};

use super::clock::SyncVar;
use super::state::BlockChecker;
use super::sync::LaneGroup;
use super::view::BlockView;
use crate::Kind;
use crate::launch::LaunchState;
use crate::metadata::{Event, Scope};

impl BlockChecker {
    /// The table for [`Context::safe_ranges`].
    pub fn safe_ranges(&self) -> *const SafeRange {
        self.safe_ranges.as_ptr()
    }

    /// Gets ready for the block that `context` names.
    pub fn start(&mut self, launch: &LaunchState, context: &Context) {
        let (state, checks) = (self, launch.metadata.checks);
        let threads: u32 = context.ntid.iter().product();
        state
            .per_block_sites
            .iter()
            .for_each(|&site| state.safe_ranges[site as usize] = SafeRange::default());
        state.renew_shared(BlockView { launch, context });
        if launch.metadata.has_copies {
            state.copies.start(threads);
        }
        if checks.race {
            state.clock.start(&launch.history, context.ctaid, threads.div_ceil(WARP) as usize);
            if !state.clock.is_running() {
                launch.observer.warn("the program has run so long that races go unseen");
            }
        }
        if checks.race || checks.sync {
            state.sync.start(threads);
        }
    }

    /// Does what [`Context::probe`] says.
    ///
    /// # Safety
    /// It may read the memory that the strand is about to write.
    #[inline]
    pub unsafe fn probe(
        &mut self,
        launch: &LaunchState,
        context: &Context,
        site: u32,
        strand: &Strand,
    ) {
        let view = BlockView { launch, context };
        let groups = || strand.warps().map(|(warp, lanes)| LaneGroup { site, warp, lanes });
        let threads = || lanes(strand.mask).map(|lane| strand.first + lane as u32);
        match launch.metadata.sites[site as usize].event {
            // SAFETY: the caller lets it read what the strand is about to write.
            Event::Access(ref access) => unsafe { self.access(view, site, access, strand) },
            Event::Acquire { space, size } => self.acquire(view, space, size, strand),
            Event::Called => self.safe_ranges.fill(SafeRange::default()),
            Event::PassAll => self.pass_all(view, site),
            Event::Commit => threads().for_each(|thread| self.copies.commit(thread)),
            Event::Wait(left) => threads().for_each(|thread| self.copies.wait(thread, left)),
            Event::Early => threads().take(1).for_each(|thread| {
                self.reported.report(view, Kind::MissingWait, [site; 2], || {
                    let summary = "use of an accumulator before the wait for its `wgmma`".into();
                    (summary, vec![view.step(site, thread, "use of a register")], Vec::new())
                })
            }),
            event => groups().for_each(|group| self.synchronise(view, group, event, strand)),
        }
    }

    /// Called when the block's threads wait for each other.
    pub fn note_deadlock(&mut self, launch: &LaunchState, context: &Context) {
        let BlockChecker { sync, reported, .. } = &mut *self;
        sync.report_deadlock(BlockView { launch, context }, reported);
    }

    fn pass_all(&mut self, view: BlockView, site: u32) {
        self.sync.pass_all(view, &mut self.reported, site);
        if view.launch.metadata.checks.race {
            self.clock.pass_barrier(&view.launch.history);
        }
    }

    /// An event that each warp has on its own, for the lanes of one warp.
    #[inline(never)]
    fn synchronise(&mut self, view: BlockView, group: LaneGroup, event: Event, strand: &Strand) {
        let BlockChecker { clock, sync, reported, .. } = self;
        let (history, races) = (&view.launch.history, view.launch.metadata.checks.race);
        let LaneGroup { warp, lanes, .. } = group;
        match event {
            // Its scope may be the cluster, which is not told from the block.
            Event::Release(_) if view.has_peers() => {
                clock.release(history, warp, lanes, Scope::Device)
            }
            Event::Release(scope) => clock.release(history, warp, lanes, scope),
            Event::Arrive { aligned } => sync.arrive(view, reported, group, aligned),
            Event::Pass => {
                if sync.pass(group) && races {
                    clock.pass_barrier(history);
                }
            }
            Event::ArriveCounted { waits } => {
                sync.arrive_counted(view, reported, group, waits);
                if races {
                    // A warp arrives whole, so this speaks for its lanes that have exited too.
                    clock.release(history, warp, u32::MAX, Scope::Block);
                    strand.by_operand(warp, lanes, |id, lanes| {
                        clock.release_to(history, warp, lanes, SyncVar::Barrier(id.into()))
                    });
                }
            }
            Event::PassCounted => {
                sync.pass_counted(group);
                if races {
                    strand.by_operand(warp, lanes, |id, lanes| {
                        clock.acquire_from(history, warp, lanes, SyncVar::Barrier(id.into()))
                    });
                }
            }
            Event::EnterCollective => strand.by_operand(warp, lanes, |members, lanes| {
                sync.meet(view, reported, LaneGroup { lanes, ..group }, members)
            }),
            Event::LeaveCollective => {
                while let Some((present, is_all)) = sync.part(view, reported, group) {
                    if races {
                        clock.meet(history, warp, present, is_all);
                    }
                }
            }
            Event::Join => sync.join(view, reported, group),
            _ => unreachable!("{event:?} is no warp's own"),
        }
    }
}
