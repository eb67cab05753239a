//! The regions of a block's shared memory. The blocks of a cluster have all of each other's.

use std::sync::Arc;

use parking_lot::Mutex;
use rouge_ir::abi::{Context, PEER_STRIDE, RESERVED_AREAS, SCRATCH_WORD};
use rustc_hash::FxHashMap;

use crate::{Label, Metadata, Region};

/// Its addresses are offsets from the window of the cluster's first block.
pub(crate) struct Window {
    pub variables: Vec<Arc<Region>>,
    /// The part that CUDA's headers keep for themselves.
    pub reserved: Arc<Region>,
}

impl Window {
    pub fn new(metadata: &Metadata, context: &Context, rank: u32) -> Window {
        let region = |what, name, range: [u32; 2]| {
            let [start, end] = range.map(|offset| u64::from(rank * PEER_STRIDE + offset));
            Region::new(start..end, Label { what, name })
        };
        let named = metadata.shared.iter().map(|it| {
            region("shared variable", Some(it.name.clone()), [it.range.start, it.range.end])
        });
        let (start, size) = (metadata.dynamic_shared, context.dynamic_shared_size);
        let dynamic = region("dynamic shared memory", None, [start, start + size]);
        let blank =
            |it: Region| Arc::new(if metadata.checks.uninit { it.uninitialized() } else { it });
        let reserved = region("reserved shared memory", None, [RESERVED_AREAS[0], SCRATCH_WORD]);
        Window { variables: named.chain([dynamic]).map(blank).collect(), reserved: reserved.into() }
    }
}

/// The clusters of which some blocks have started, and others have not.
#[derive(Default)]
pub(crate) struct Clusters(Mutex<FxHashMap<[u32; 3], Arc<[Window]>>>);

impl Clusters {
    /// The windows of a block's cluster. Its blocks start in order of rank.
    pub fn join(&self, metadata: &Metadata, context: &Context) -> Arc<[Window]> {
        let (id, size) = (
            [0, 1, 2].map(|axis| context.ctaid[axis] / context.cluster[axis]),
            context.cluster.iter().product(),
        );
        let mut starting = self.0.lock();
        let blank = || (0..size).map(|rank| Window::new(metadata, context, rank)).collect();
        let windows = starting.remove(&id).unwrap_or_else(blank);
        starting.extend((context.cluster_rank() + 1 < size).then(|| (id, windows.clone())));
        windows
    }
}
