//! Finds what an address points to.

use std::ops::Range;
use std::sync::Arc;

use rouge_ir::Space;
use rouge_ir::abi::{
    CLUSTER_ARRIVALS, CLUSTER_PHASE, PARAM_WINDOW, PEER_STRIDE, SHARED_SLACK, SHARED_WINDOW,
};

use super::clock::SyncVar;
use super::view::BlockView;
use crate::{Memory, Region};

/// An address, in the terms of what it points to. Offsets into a window may be negative.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    /// A device address. Constants have one too.
    Global(u64),
    /// An offset from the window of the cluster's first block.
    Shared(u64),
    /// An offset from the start of the thread's own local memory.
    Local(u64),
    Param,
}

/// A region that a site has used.
#[derive(Clone)]
pub(super) struct Target {
    pub region: Arc<Region>,
    pub is_shared: bool,
    /// Whether accesses to it can race at all.
    pub is_contended: bool,
}

impl Target {
    /// The address of a place among the region's, if it holds `size` bytes there.
    #[inline]
    pub fn find(&self, place: Place, size: u64) -> Option<u64> {
        let address = match (place, self.is_shared) {
            (Place::Global(address), false) | (Place::Shared(address), true) => address,
            _ => return None,
        };
        (self.region.holds(address, size) && !self.region.is_freed()).then_some(address)
    }

    pub fn place(&self, address: u64) -> Place {
        if self.is_shared { Place::Shared(address) } else { Place::Global(address) }
    }

    pub fn describe(&self, address: u64) -> Memory {
        let memory = self.region.describe(Some(address));
        Memory { address: memory.address.filter(|_| !self.is_shared), ..memory }
    }
}

impl BlockView<'_> {
    #[inline]
    pub fn place(&self, space: Space, address: u64, thread: u32) -> Place {
        let (context, offset) = (self.context, address as i32 as u64);
        match space {
            Space::Global => Place::Global(address),
            Space::Shared => Place::Shared(offset.wrapping_add(self.own_window())),
            Space::Local => Place::Local(offset),
            Space::Const => {
                Place::Global(context.device_address(context.constants).wrapping_add(offset))
            }
            _ => self.generic_place(address, thread),
        }
    }

    #[inline]
    fn generic_place(&self, address: u64, thread: u32) -> Place {
        let context = self.context;
        let shared = context.shared_offset(address);
        let [local, param] = [context.local.cast_const(), context.params]
            .map(|start| address.wrapping_sub(context.device_address(start)));
        let (stride, threads) =
            (u64::from(context.local_stride), self.launch.code.layout().capacity);
        if shared.wrapping_add(SHARED_SLACK.into()) < (SHARED_WINDOW + 2 * SHARED_SLACK).into() {
            Place::Shared(address.wrapping_sub(self.first_window()))
        } else if local < stride * u64::from(threads) {
            Place::Local(local.wrapping_sub(stride * u64::from(thread)))
        } else if param < PARAM_WINDOW.into() {
            Place::Param
        } else {
            Place::Global(address)
        }
    }

    /// Whether the block has others in its cluster.
    #[inline]
    pub fn has_peers(&self) -> bool {
        self.context.cluster != [1; 3]
    }

    /// The place of the block's own shared memory.
    #[inline]
    pub fn own_window(&self) -> u64 {
        if self.has_peers() { u64::from(PEER_STRIDE * self.context.cluster_rank()) } else { 0 }
    }

    /// The device address of the first block's.
    #[inline]
    pub fn first_window(&self) -> u64 {
        self.context.device_address(self.context.shared).wrapping_sub(self.own_window())
    }

    /// What carries releases through the cluster's barrier, in its odd or its even phases.
    pub fn barrier_var(&self, is_odd: bool) -> SyncVar {
        SyncVar::Global((self.first_window() + u64::from(CLUSTER_ARRIVALS)) / 4 + u64::from(is_odd))
    }

    /// What carries releases through the word at a place.
    #[inline]
    pub fn sync_var(&self, place: Place) -> Option<SyncVar> {
        match place {
            Place::Shared(at) if self.has_peers() => {
                Some(SyncVar::Global(self.first_window().wrapping_add(at) / 4))
            }
            Place::Shared(offset) => Some(SyncVar::Shared(offset / 4)),
            Place::Global(address) => Some(SyncVar::Global(address / 4)),
            Place::Local(_) | Place::Param => None,
        }
    }

    /// Whether a place is where the block's threads meet those others.
    pub fn is_cluster_barrier(&self, place: Place) -> bool {
        let Place::Global(address) = place else { return false };
        let offset = address.wrapping_sub(self.context.device_address(self.context.shared));
        self.has_peers() && (CLUSTER_ARRIVALS.into()..=CLUSTER_PHASE.into()).contains(&offset)
    }

    /// A thread's local variables, and its stack.
    pub fn local_ranges(&self) -> impl Iterator<Item = Range<u64>> {
        let layout = self.launch.code.layout();
        let stack = layout.local_size..self.context.local_stride;
        let ranges = self.launch.metadata.local.iter().cloned();
        ranges.chain(layout.stack.then_some(stack)).map(|it| it.start.into()..it.end.into())
    }
}
