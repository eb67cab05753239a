//! The state of one block's checking. The modules above it add the checks.

use std::sync::Arc;
use std::time::Instant;

use rouge_ir::Space;
use rouge_ir::abi::{Context, MAX_THREADS, PEER_STRIDE, SHARED_SLACK, SafeRange, WARP};
use rustc_hash::FxHashSet;

use super::clock::Clock;
use super::copies::Copies;
use super::places::{Place, Target};
use super::sync::SyncChecker;
use super::tracing::Trace;
use super::view::{BlockView, Reported};
use crate::Use;
use crate::launch::LaunchState;
use crate::window::Window;

/// It stays with a block that has yielded, and otherwise serves any block of its launch.
pub(crate) struct BlockChecker {
    pub(super) safe_ranges: Vec<SafeRange>,
    /// The sites whose safe ranges must be cleared for each block.
    pub(super) per_block_sites: Vec<u32>,
    /// The region that each site used last.
    pub(super) targets: Vec<Option<Target>>,
    pub(super) shared: Arc<[Window]>,
    pub(super) clock: Clock,
    /// Each warp's lanes that have arrived at the cluster's barrier an odd number of times.
    pub(super) odd_phases: [u32; (MAX_THREADS / WARP) as usize],
    pub(super) copies: Copies,
    /// What each site has used of global memory, in all the blocks so far.
    pub(super) traces: Vec<Trace>,
    pub(super) sync: SyncChecker,
    pub(super) polling: PollState,
    pub(super) reported: Reported,
}

/// Tracks whether one block is stuck.
#[derive(Default)]
pub(super) struct PollState {
    /// The site, the thread and the place of the last strong read that was probed.
    pub poll: Option<(u32, u32, Place)>,
    pub looked: Option<Instant>,
    pub states: FxHashSet<u64>,
    pub is_stuck: bool,
}

impl BlockChecker {
    pub fn new(launch: &LaunchState, context: &Context) -> BlockChecker {
        let metadata = &launch.metadata;
        let may_be_shared = |&site: &u32| match metadata.access(site).map(|access| access.space) {
            Some(Space::Shared) => metadata.checks.uninit,
            space => space == Some(Space::Generic),
        };
        BlockChecker {
            safe_ranges: vec![SafeRange::default(); metadata.sites.len()],
            per_block_sites: (0..metadata.sites.len() as u32).filter(may_be_shared).collect(),
            targets: vec![None; metadata.sites.len()],
            shared: [Window::new(metadata, context, 0)].into(),
            clock: Clock::default(),
            odd_phases: [0; _],
            copies: Copies::default(),
            traces: metadata.sites.iter().map(|_| Trace::default()).collect(),
            sync: SyncChecker::default(),
            polling: PollState::default(),
            reported: Reported::default(),
        }
    }

    /// Gives a new block shared memory that nothing has used.
    pub(super) fn renew_shared(&mut self, view: BlockView) {
        if view.has_peers() {
            self.shared = view.launch.clusters.join(&view.launch.metadata, view.context);
            self.targets.fill(None);
            self.odd_phases.fill(0);
        } else {
            self.shared[0].variables.iter().flat_map(|it| &it.written).for_each(|it| it.clear());
        }
    }

    pub fn into_footprint(self) -> impl Iterator<Item = Use> {
        self.traces.into_iter().flat_map(|trace| trace.uses)
    }

    /// The region that a place is in, or is nearest to.
    pub(super) fn nearest(&self, view: BlockView, place: Place) -> Option<Target> {
        match place {
            Place::Global(address) => {
                let region = view.launch.observer.allocation_map().nearest(address)?;
                let is_contended = view.launch.may_write(&region);
                Some(Target { region, is_shared: false, is_contended })
            }
            Place::Shared(offset) => {
                let offset = (offset as i64).max(0) as u64;
                let rank = (offset + u64::from(SHARED_SLACK)) / u64::from(PEER_STRIDE);
                let Window { variables, reserved } =
                    &self.shared[(rank as usize).min(self.shared.len() - 1)];
                let is_contended = !reserved.holds(offset, 1);
                // An empty one is the dynamic part, which the kernel may never have named.
                let nearest = variables
                    .iter()
                    .min_by_key(|it| it.distance_to(offset) << u32::from(it.size() == 0));
                let region = if is_contended { nearest? } else { reserved }.clone();
                Some(Target { region, is_shared: true, is_contended })
            }
            Place::Local(_) | Place::Param => None,
        }
    }
}
