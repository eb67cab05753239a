//! Memory, and the plain ways to get it and give it back.
//!
//! A [`Block`] is bytes from the system. An [`Allocation`] is a range that the program has been
//! told of, and can be found by any address in it. A [`Pool`] lends blocks in stream order.

mod advice;
mod allocation;
mod arena;
mod budget;
mod mapping;
mod pool;
mod probe;
mod quarantine;
mod ranges;
mod sharing;
mod transfer;
pub mod virtual_memory;

use std::sync::Arc;

pub use advice::{Advice, Location, RangeAdvice};
pub use allocation::{Allocation, find};
pub(crate) use allocation::{Listing, all};
use allocation::{Origin, remove, starting_at};
pub use arena::ALIGNMENT;
pub(crate) use arena::Block;
pub(crate) use budget::Charge;
pub use budget::{available, total};
pub use mapping::{Access, HUGE_PAGE};
pub(crate) use mapping::{Mapping, is_mapped};
pub(crate) use pool::trim_pools;
pub use pool::{Pool, PoolAttribute, Pools};
pub use probe::probe;
pub(crate) use ranges::FreeRanges;
pub use sharing::{SharedHandle, close_shared, export_shared, open_shared};
pub(crate) use transfer::Staging;
pub use transfer::{Extent, Pattern, Pitched, Side, Transfer};

use crate::graph::{self, capture};
use crate::{Context, Device, Result, Status, check};

/// An address in the process.
pub type Address = u64;

/// Who an allocation is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Kernels and copies alone.
    Device,
    /// Kernels and the program alike.
    Managed,
    /// The program, with these `cuMemHostAlloc` flags. Kernels reach it too.
    Host(u32),
}

impl Kind {
    /// Where memory of this kind is said to be, if it belongs to `device`.
    pub fn location(self, device: &Device) -> Location {
        if self == Kind::Device { Location::Device(device.ordinal()) } else { Location::Host }
    }

    /// A new block that suits the kind.
    pub(crate) fn block(self, size: u64) -> Result<Block> {
        if self == Kind::Device { &arena::DEVICE } else { &arena::HOST }.allocate(size)
    }
}

/// Allocates `size` bytes, which is not zero.
pub fn allocate(context: &Arc<Context>, kind: Kind, size: u64) -> Result<Address> {
    Status::InvalidValue.unless(size > 0)?;
    capture::check_thread()?;
    let block = kind.block(size).or_else(|_| {
        pool::empty_pools()?;
        kind.block(size)
    })?;
    Ok(Allocation::owned(block.start(), size, kind, context, Origin::Allocated(block)).enter())
}

/// Frees device or managed memory, once the work of `context` is done.
pub fn free(context: &Context, start: Address) -> Result {
    if graph::memory::is_region(start) {
        capture::check_thread()?;
        return context.drain().and_then(|()| graph::memory::free(start, None));
    }
    let wanted = |allocation: &Allocation| match &allocation.origin {
        Origin::Allocated(_) => !matches!(allocation.kind, Kind::Host(_)),
        Origin::Imported(import) => import.is_pooled(),
        origin => matches!(origin, Origin::Pooled(..)),
    };
    release(context, start, wanted)?.ok_or_else(|| not_freeable(start, "device memory"))
}

/// Frees memory of [`Kind::Host`], once the work of `context` is done.
pub fn free_host(context: &Context, start: Address) -> Result {
    let wanted =
        |it: &Allocation| matches!((it.kind, &it.origin), (Kind::Host(_), Origin::Allocated(_)));
    release(context, start, wanted)?.ok_or_else(|| not_freeable(start, "page-locked memory"))
}

fn not_freeable(address: Address, what: &str) -> crate::Error {
    Status::InvalidValue.because(format!("{address:#x} is not the start of allocated {what}"))
}

/// Drops an allocation when no work can be using it. Returns none if there is no `wanted` one.
fn release(
    context: &Context,
    start: Address,
    wanted: impl Fn(&Allocation) -> bool,
) -> Result<Option<()>> {
    let Some(allocation) = starting_at(start).filter(|it| wanted(it)) else {
        return Ok(None);
    };
    capture::check_thread()?;
    allocation.context().map_or(Ok(()), |owner| owner.drain())?;
    context.drain().and_then(|()| context.settle())?;
    let removed = remove(start, |it| it.id() == allocation.id());
    if let Some(Origin::Pooled(pool, block)) = removed.as_ref().map(|it| &it.origin) {
        pool.take_back(block.clone(), allocation.size(), None);
    }
    Ok(removed.map(drop))
}

/// Makes memory of the program's own known, with `cuMemHostAlloc` flags.
pub fn register(context: &Arc<Context>, start: Address, size: u64, flags: u32) -> Result {
    capture::check_thread()?;
    Status::InvalidValue.unless(size > 0 && is_mapped(start, size))?;
    Status::InvalidValue
        .unless(find(start).is_none_or(|it| matches!(it.origin, Origin::Registered)))?;
    let allocation = Allocation::owned(start, size, Kind::Host(flags), context, Origin::Registered);
    allocation.enter_if_vacant(Status::HostMemoryAlreadyRegistered)
}

/// Undoes [`register`], once the work of `context` is done.
pub fn unregister(context: &Context, start: Address) -> Result {
    let released = release(context, start, |it| matches!(it.origin, Origin::Registered))?;
    let known = || find(start).map_or(Status::HostMemoryNotRegistered, |_| Status::InvalidValue);
    Ok(released.ok_or_else(known)?)
}

/// Frees all that a context owns.
pub(crate) fn free_all(context: &Context) {
    check::report_leaks(allocation::remove_owned(context));
    graph::memory::free_all(context);
}
