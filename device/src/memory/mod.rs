//! The memory that devices know of, in one map by address.
//!
//! All devices share the process's address space, so an address alone says which [`Allocation`]
//! it is in. Allocations never overlap. Any other address is *pageable* memory of the program's.

mod advice;
mod arena;
mod budget;
mod mapping;
mod pool;
mod ranges;
mod sharing;
mod transfer;
pub mod virtual_memory;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

pub use advice::{Advice, Location, RangeAdvice};
pub use arena::ALIGNMENT;
pub(crate) use arena::Block;
pub(crate) use budget::Charge;
pub use budget::{available, total};
pub(crate) use mapping::Mapping;
pub use mapping::{Access, HUGE_PAGE};
use parking_lot::{Mutex, RwLock};
pub(crate) use pool::trim_pools;
pub use pool::{Pool, PoolAttribute};
pub(crate) use ranges::FreeRanges;
pub use sharing::{SharedHandle, close_shared, export_shared, open_shared};
pub(crate) use transfer::Staging;
pub use transfer::{Extent, Pattern, Pitched, Side, Transfer};

use crate::graph::{self, capture};
use crate::{Context, Device, Result, Status, unique_id};

/// An address in the process.
pub type Address = u64;

static ALLOCATIONS: RwLock<BTreeMap<Address, Arc<Allocation>>> = RwLock::new(BTreeMap::new());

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

/// A range of memory that the program was given, or has registered.
pub struct Allocation {
    id: u64,
    range: Range<Address>,
    kind: Kind,
    device: &'static Device,
    /// The context whose end frees it, if any does.
    context: Option<Arc<Context>>,
    origin: Origin,
    advice: Mutex<advice::Pages>,
    /// `CU_POINTER_ATTRIBUTE_SYNC_MEMOPS`, which is only kept to be read back.
    pub synchronous: AtomicBool,
}

/// Where an allocation's memory is from, which decides how it may be freed.
enum Origin {
    Allocated(Block),
    Pooled(Arc<Pool>, Arc<Block>),
    /// A module's variable. Its [`Listing`] holds it.
    Variable,
    /// The program's own memory.
    Registered,
    /// Another process's, with the times that it has been opened.
    Imported(sharing::Import),
    Mapped(virtual_memory::View),
}

impl Allocation {
    fn new(start: Address, size: u64, kind: Kind, device: &'static Device, origin: Origin) -> Self {
        let (id, range) = (unique_id(), start..start + size);
        let (advice, synchronous) = (Mutex::default(), AtomicBool::new(kind == Kind::Managed));
        Allocation { id, range, kind, device, context: None, origin, advice, synchronous }
    }

    fn owned(start: Address, size: u64, kind: Kind, owner: &Arc<Context>, origin: Origin) -> Self {
        let unowned = Allocation::new(start, size, kind, owner.device(), origin);
        Allocation { context: Some(owner.clone()), ..unowned }
    }

    /// Enters it in the map, and returns its address.
    fn enter(self) -> Address {
        let start = self.range.start;
        let displaced = ALLOCATIONS.write().insert(start, Arc::new(self));
        drop(displaced);
        start
    }

    /// As [`Allocation::enter`], but it fails with `status` if part of the range is taken.
    fn enter_if_vacant(self, status: Status) -> Result {
        let mut allocations = ALLOCATIONS.write();
        let last = allocations.range(..self.range.end).next_back();
        status.unless(last.is_none_or(|(_, last)| last.range.end <= self.range.start))?;
        allocations.insert(self.range.start, Arc::new(self));
        Ok(())
    }

    /// A number that no other allocation has had.
    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn range(&self) -> Range<Address> {
        self.range.clone()
    }

    pub fn size(&self) -> u64 {
        self.range.end - self.range.start
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn device(&self) -> &'static Device {
        self.device
    }

    /// The context that owns it. Pooled and mapped memory has none.
    pub fn context(&self) -> Option<&Arc<Context>> {
        self.context.as_ref()
    }

    /// The pool that it is from.
    pub fn pool(&self) -> Option<&Arc<Pool>> {
        match &self.origin {
            Origin::Pooled(pool, _) => Some(pool),
            _ => None,
        }
    }

    /// Whether [`export_shared`] gives it to other processes without a pool.
    pub fn is_shareable(&self) -> bool {
        self.kind == Kind::Device && matches!(self.origin, Origin::Allocated(_))
    }

    /// What kernels may do with it.
    pub fn access(&self) -> Access {
        match &self.origin {
            Origin::Mapped(view) => view.access(),
            _ => Access::ReadWrite,
        }
    }
}

/// The allocation that `address` is in.
pub fn find(address: Address) -> Option<Arc<Allocation>> {
    let allocations = ALLOCATIONS.read();
    let (_, last) = allocations.range(..=address).next_back()?;
    (address < last.range.end).then(|| last.clone())
}

/// Takes the allocation that starts at `start` out of the map, if it is `wanted`.
fn remove(start: Address, wanted: impl FnOnce(&Allocation) -> bool) -> Option<Arc<Allocation>> {
    let mut allocations = ALLOCATIONS.write();
    wanted(allocations.get(&start)?).then(|| allocations.remove(&start))?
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
    let Some(allocation) = find(start).filter(|it| it.range.start == start && wanted(it)) else {
        return Ok(None);
    };
    capture::check_thread()?;
    allocation.context.as_ref().map_or(Ok(()), |owner| owner.drain())?;
    context.drain().and_then(|()| context.settle())?;
    let removed = remove(start, |it| it.id == allocation.id);
    if let Some(Origin::Pooled(pool, block)) = removed.as_ref().map(|it| &it.origin) {
        pool.take_back(block.clone(), allocation.size(), None);
    }
    Ok(removed.map(drop))
}

/// Makes memory of the program's own known, with `cuMemHostAlloc` flags.
pub fn register(context: &Arc<Context>, start: Address, size: u64, flags: u32) -> Result {
    capture::check_thread()?;
    Status::InvalidValue.unless(size > 0 && mapping::is_mapped(start, size))?;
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
    let is_owned = |_: &Address, it: &mut Arc<Allocation>| {
        it.context.as_ref().is_some_and(|owner| owner.id() == context.id())
    };
    let owned: Vec<_> = ALLOCATIONS.write().extract_if(.., is_owned).collect();
    drop(owned);
    graph::memory::free_all(context);
}

/// Keeps a module's variable in the map. Its memory must outlive this.
pub(crate) struct Listing(Address);

impl Listing {
    /// Lists a variable. A managed one outlives `context`.
    pub fn new(context: &Arc<Context>, kind: Kind, start: Address, size: u64) -> Listing {
        Listing(
            match kind {
                Kind::Managed => {
                    Allocation::new(start, size, kind, context.device(), Origin::Variable)
                }
                _ => Allocation::owned(start, size, kind, context, Origin::Variable),
            }
            .enter(),
        )
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        remove(self.0, |it| matches!(it.origin, Origin::Variable));
    }
}
