//! The state of one block's checking. The modules above it add the checks.

use std::sync::Arc;
use std::time::Instant;

use rouge_ir::Space;
use rouge_ir::abi::{Context, RESERVED_AREAS, SCRATCH_WORD, SafeRange};
use rustc_hash::FxHashSet;

use super::clock::Clock;
use super::copies::Copies;
use super::places::{Place, Target};
use super::sync::SyncChecker;
use super::tracing::Trace;
use super::view::{BlockView, Reported};
use crate::launch::LaunchState;
use crate::{Label, Region, Use};

/// It stays with a block that has yielded, and otherwise serves any block of its launch.
pub(crate) struct BlockChecker {
    pub(super) safe_ranges: Vec<SafeRange>,
    /// The sites whose safe ranges must be cleared for each block.
    pub(super) per_block_sites: Vec<u32>,
    /// The region that each site used last.
    pub(super) targets: Vec<Option<Target>>,
    /// The shared variables. Their addresses are offsets in the window.
    pub(super) shared: Vec<Arc<Region>>,
    /// The part of the window that CUDA's headers keep for themselves.
    pub(super) reserved: Arc<Region>,
    pub(super) clock: Clock,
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
        let region = |what, name, start: u32, end: u32| {
            Region::new(start.into()..end.into(), Label { what, name })
        };
        let named = metadata.shared.iter().map(|it| {
            region("shared variable", Some(it.name.clone()), it.range.start, it.range.end)
        });
        let (start, size) = (metadata.dynamic_shared, context.dynamic_shared_size);
        let dynamic = region("dynamic shared memory", None, start, start + size);
        let blank =
            |it: Region| Arc::new(if metadata.checks.uninit { it.uninitialized() } else { it });
        let may_be_shared = |&site: &u32| match metadata.access(site).map(|access| access.space) {
            Some(Space::Shared) => metadata.checks.uninit,
            space => space == Some(Space::Generic),
        };
        BlockChecker {
            safe_ranges: vec![SafeRange::default(); metadata.sites.len()],
            per_block_sites: (0..metadata.sites.len() as u32).filter(may_be_shared).collect(),
            targets: vec![None; metadata.sites.len()],
            shared: named.chain([dynamic]).map(blank).collect(),
            reserved: region("reserved shared memory", None, RESERVED_AREAS[0], SCRATCH_WORD)
                .into(),
            clock: Clock::default(),
            copies: Copies::default(),
            traces: metadata.sites.iter().map(|_| Trace::default()).collect(),
            sync: SyncChecker::default(),
            polling: PollState::default(),
            reported: Reported::default(),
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
            Place::Shared(offset) if self.reserved.holds(offset, 1) => {
                Some(Target { region: self.reserved.clone(), is_shared: true, is_contended: false })
            }
            Place::Shared(offset) => {
                let offset = (offset as i64).max(0) as u64;
                let region = self.shared.iter().min_by_key(|it| {
                    // An empty one is the dynamic part, which the kernel may never have named.
                    it.distance_to(offset) << u32::from(it.size() == 0)
                })?;
                Some(Target { region: region.clone(), is_shared: true, is_contended: true })
            }
            Place::Local(_) | Place::Param => None,
        }
    }
}
