//! What the block checkers of one launch share.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use rouge_runtime::Code;
use rustc_hash::FxHashSet;

use crate::history::History;
use crate::livelock::LivelockDetector;
use crate::metadata::{Event, Root, Scope};
use crate::shadow::Record;
use crate::window::Clusters;
use crate::{AllocationMap, Finding, Kind, Metadata, Region};

/// How far from an allocation a pointer to it may lie, as one for indices that start at 1 does.
const POINTER_SLACK: u64 = 256;

/// The device, as the checker sees it.
pub trait Observer: Send + Sync {
    fn allocation_map(&self) -> &AllocationMap;

    /// Whether the process has memory at an address.
    fn is_mapped(&self, address: u64) -> bool;

    /// What turns a device address into the host address of its bytes.
    fn bias(&self, address: u64) -> u64;

    /// Whether something outside a launch may yet write to the memory that it polls.
    fn may_be_written(&self, address: u64) -> bool;

    /// Whether other streams or the host may be using the memory that a launch uses.
    fn has_company(&self) -> bool;

    /// Takes a finding. A launch has one for each kind and place.
    fn report(&self, finding: Finding);

    /// Warns that something will go unchecked.
    fn warn(&self, shortfall: &str);
}

/// A kind of finding, and the sites that it is about.
pub(crate) type Topic = (Kind, [u32; 2]);

pub(crate) struct LaunchState {
    pub code: Arc<Code>,
    pub metadata: Metadata,
    pub observer: Box<dyn Observer>,
    pub history: History,
    pub clusters: Clusters,
    pub livelock: LivelockDetector,
    /// Whether any strong access is only so within its block.
    pub has_block_scope: bool,
    /// Whether its footprint is wanted in full.
    pub is_watched: bool,
    /// The pointers that the kernel writes through, if they are known.
    written_through: Option<Vec<u64>>,
    findings: Mutex<Findings>,
}

#[derive(Default)]
struct Findings {
    topics: FxHashSet<Topic>,
    /// Reads of unwritten memory, by site. They wait for the launch to end, since one that came
    /// too early for its write is better reported as a race.
    postponed: Vec<(u32, Finding)>,
}

impl LaunchState {
    pub fn new(
        code: Arc<Code>,
        metadata: Metadata,
        arguments: &[u8],
        symbols: &[u64],
        observer: Box<dyn Observer>,
    ) -> LaunchState {
        let pointer = |root: &Root| match *root {
            Root::Param(at) => {
                Some(u64::from_le_bytes(*arguments.get(at as usize..)?.first_chunk()?))
            }
            Root::Symbol(index) => symbols.get(index as usize).copied(),
        };
        let roots = metadata.written_through.as_ref();
        let written_through = roots.and_then(|roots| roots.iter().map(pointer).collect());
        let has_block_scope = metadata
            .sites
            .iter()
            .any(|site| matches!(site.event, Event::Access(it) if it.strong == Some(Scope::Block)));
        if metadata.checks.race && metadata.sites.len() > Record::SITES as usize {
            observer.warn("a kernel is so long that races in its last part may be missed");
        }
        let (livelock, findings) = Default::default();
        let history = History::new();
        LaunchState {
            code,
            metadata,
            is_watched: observer.has_company(),
            observer,
            history,
            clusters: Clusters::default(),
            livelock,
            has_block_scope,
            written_through,
            findings,
        }
    }

    /// Reports what was left until the launch had ended.
    pub fn finish(&self) {
        let Findings { topics, postponed } = &mut *self.findings.lock();
        for (site, finding) in postponed.drain(..) {
            if !topics.iter().any(|(kind, sites)| *kind == Kind::Race && sites.contains(&site)) {
                self.observer.report(finding);
            }
        }
    }

    /// Reports a finding, unless its topic has had one.
    pub fn report(&self, topic: Topic, finding: Finding) {
        let mut findings = self.findings.lock();
        match topic {
            _ if !findings.topics.insert(topic) => {}
            (Kind::Uninitialized, [site, _]) => findings.postponed.push((site, finding)),
            _ => self.observer.report(finding),
        }
    }

    /// Whether the kernel may write to a region of global memory.
    pub fn may_write(&self, region: &Region) -> bool {
        let Range { start, end } = region.range;
        let reach = start.saturating_sub(POINTER_SLACK)..=end + POINTER_SLACK;
        self.written_through.as_ref().is_none_or(|all| all.iter().any(|it| reach.contains(it)))
    }
}
