//! The map of every [`Allocation`], by address.
//!
//! All devices share the process's address space, so an address alone identifies an allocation.
//! Allocations never overlap. Any other address is the program's *pageable* memory.

use std::collections::{BTreeMap, VecDeque};
use std::ops::{Bound, Range};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use parking_lot::{Mutex, RwLock};

use super::ipc::Import;
use super::kind::Kind;
use super::physical::View;
use super::pool::Pool;
use crate::arena::{Access, Block, Tracked, bias, can_mirror};
use crate::check::checks;
use crate::context::Context;
use crate::device::Device;
use crate::extensions::Extensions;
use crate::id::unique_id;
use crate::{Address, Result, Status};

static ALLOCATIONS: RwLock<BTreeMap<Address, Arc<Allocation>>> = RwLock::new(BTreeMap::new());

static HAS_GUARDABLE: AtomicBool = AtomicBool::new(false);
static UNBIASED: AtomicUsize = AtomicUsize::new(0);
/// The latest allocations to be freed, newest first, for messages.
static FREED: Mutex<VecDeque<(Range<Address>, &str)>> = Mutex::new(VecDeque::new());
const REMEMBERED: usize = 256;

/// A range of memory that the program was given, or has registered.
pub struct Allocation {
    id: u64,
    pub(crate) range: Range<Address>,
    pub(crate) kind: Kind,
    device: &'static Device,
    /// The context that frees it when it is destroyed, if any.
    context: Option<Arc<Context>>,
    /// Declared before `origin`, so that the sanitizer hears of the free before the memory is
    /// reused.
    tracked: Tracked,
    pub(crate) origin: Origin,
    pub(crate) extensions: Extensions,
    /// Whether it has been in the map.
    is_listed: bool,
    /// `CU_POINTER_ATTRIBUTE_SYNC_MEMOPS`: blocking copies and fills always wait.
    pub synchronous: AtomicBool,
}

/// Where an allocation's memory is from, which decides how it may be freed.
pub(crate) enum Origin {
    Allocated(Block),
    Pooled(Arc<Pool>, Arc<Block>),
    /// A module's variable or a graph's allocation, which a [`MapEntry`] removes.
    Variable,
    /// The program's own memory.
    Registered,
    /// Another process's memory.
    Imported(Import),
    Mapped(View),
}

impl Allocation {
    pub(crate) fn new(
        start: Address,
        size: u64,
        kind: Kind,
        device: &'static Device,
        origin: Origin,
    ) -> Self {
        let (id, range) = (unique_id(), start..start + size);
        let (context, tracked, extensions) = Default::default();
        let synchronous = AtomicBool::new(kind == Kind::Managed);
        Allocation {
            id,
            range,
            kind,
            device,
            context,
            tracked,
            origin,
            extensions,
            is_listed: false,
            synchronous,
        }
    }

    pub(crate) fn owned(
        start: Address,
        size: u64,
        kind: Kind,
        owner: &Arc<Context>,
        origin: Origin,
    ) -> Self {
        let mut allocation = Allocation::new(start, size, kind, owner.device(), origin);
        allocation.context = Some(owner.clone());
        allocation
    }

    /// Whether its bytes are at its own addresses alone, where kernels need them at a bias.
    pub(super) fn is_unbiased(&self) -> bool {
        match self.origin {
            Origin::Registered => true,
            Origin::Mapped(_) => false,
            _ => self.kind != Kind::Device && !can_mirror(),
        }
    }

    /// What host code adds to its addresses to reach their bytes.
    pub(crate) fn host_bias(&self) -> u64 {
        let is_apart = self.kind == Kind::Device || matches!(self.origin, Origin::Mapped(_));
        if is_apart || self.is_guardable() { bias() } else { 0 }
    }

    /// Whether the host can use it too.
    pub(crate) fn is_on_host(&self) -> bool {
        self.kind != Kind::Device
    }

    /// Whether races are checked, and the host has a view of it that Rouge can do without.
    pub(crate) fn is_guardable(&self) -> bool {
        self.is_on_host()
            && checks().is_some_and(|it| it.race)
            && matches!(self.origin, Origin::Allocated(_))
            && can_mirror()
    }

    /// Sets what the host may do with some of its pages. A failure only leaves them unchecked.
    pub(crate) fn guard(&self, pages: Range<Address>, access: Access) {
        self.block().inspect(|block| _ = block.mapping.protect_mirror(pages, access));
    }

    /// Inserts it in the map, and returns its address.
    pub(crate) fn insert(self) -> Address {
        let start = self.range.start;
        let displaced = ALLOCATIONS.write().insert(start, self.track());
        drop(displaced);
        start
    }

    /// As [`Allocation::insert`], but it fails with `status` if part of the range is taken.
    pub(crate) fn insert_if_vacant(self, status: Status) -> Result {
        let mut allocations = ALLOCATIONS.write();
        let last = allocations.range(..self.range.end).next_back();
        status.unless(last.is_none_or(|(_, last)| last.range.end <= self.range.start))?;
        allocations.insert(self.range.start, self.track());
        Ok(())
    }

    /// Registers it with the sanitizer.
    fn track(mut self) -> Arc<Allocation> {
        let (what, range) = (self.description(), self.range());
        self.tracked = match (self.block(), &self.origin) {
            (Some(block), _) if self.kind == Kind::Device => {
                Tracked::uninitialized(what, range, &block.mapping)
            }
            (_, Origin::Variable) => Tracked::default(),
            (block, _) => Tracked::new(what, range, block.map(|block| &*block.mapping)),
        };
        UNBIASED.fetch_add(self.is_unbiased().into(), Relaxed);
        if self.is_guardable() {
            HAS_GUARDABLE.store(true, Relaxed);
        }
        self.is_listed = true;
        Arc::new(self)
    }

    fn block(&self) -> Option<&Block> {
        match &self.origin {
            Origin::Allocated(block) => Some(block),
            Origin::Pooled(_, block) => Some(block),
            _ => None,
        }
    }

    /// Its kind, as a report words it.
    pub(crate) fn description(&self) -> &'static str {
        match (&self.origin, self.kind) {
            (Origin::Allocated(_), Kind::Device) => "device allocation",
            (Origin::Allocated(_), Kind::Managed) => "managed allocation",
            (Origin::Allocated(_), Kind::Host(_)) => "page-locked allocation",
            (Origin::Pooled(..), _) => "stream-ordered allocation",
            (Origin::Variable, _) => "variable",
            (Origin::Registered, _) => "registered host memory",
            (Origin::Imported(_), _) => "imported allocation",
            (Origin::Mapped(_), _) => "mapped range",
        }
    }

    /// Whether the program allocated it, and so should free it.
    pub(crate) fn can_leak(&self) -> bool {
        self.block().is_some()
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

    /// Whether `export_shared` gives it to other processes without a pool.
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

impl Drop for Allocation {
    fn drop(&mut self) {
        UNBIASED.fetch_sub((self.is_listed && self.is_unbiased()).into(), Relaxed);
        if self.is_listed && !matches!(self.origin, Origin::Registered) {
            let mut freed = FREED.lock();
            freed.truncate(REMEMBERED - 1);
            freed.push_front((self.range(), self.description()));
        }
    }
}

/// Whether any allocation [is unbiased](Allocation::is_unbiased).
pub(super) fn any_unbiased() -> bool {
    UNBIASED.load(Relaxed) > 0
}

/// Whether any allocation has been [guardable](Allocation::is_guardable).
pub(crate) fn has_guardable() -> bool {
    HAS_GUARDABLE.load(Relaxed)
}

/// The description of the allocation that `address` was in, if that was freed of late.
pub(super) fn freed_at(address: Address) -> Option<&'static str> {
    FREED.try_lock()?.iter().find(|it| it.0.contains(&address)).map(|it| it.1)
}

/// The last allocation that starts at or before `address`, and the first that starts after it.
pub(super) fn around(address: Address) -> [Option<Arc<Allocation>>; 2] {
    let allocations = ALLOCATIONS.read();
    let after = allocations.range((Bound::Excluded(address), Bound::Unbounded)).next();
    [allocations.range(..=address).next_back(), after].map(|it| it.map(|(_, it)| it.clone()))
}

/// The range of the device memory that `address` is in. It does not wait, so a signal handler may
/// ask.
pub(super) fn try_find(address: Address) -> Option<Range<Address>> {
    let allocations = ALLOCATIONS.try_read()?;
    let (_, last) = allocations.range(..=address).next_back()?;
    (address < last.range.end && last.kind == Kind::Device).then(|| last.range())
}

/// The allocation that `address` is in.
pub fn find(address: Address) -> Option<Arc<Allocation>> {
    let allocations = ALLOCATIONS.read();
    let (_, last) = allocations.range(..=address).next_back()?;
    (address < last.range.end).then(|| last.clone())
}

/// The allocation that starts at `start`.
pub(crate) fn starting_at(start: Address) -> Option<Arc<Allocation>> {
    ALLOCATIONS.read().get(&start).cloned()
}

/// Takes the allocation that starts at `start` out of the map, if it is `wanted`.
pub(crate) fn remove(
    start: Address,
    wanted: impl FnOnce(&Allocation) -> bool,
) -> Option<Arc<Allocation>> {
    let mut allocations = ALLOCATIONS.write();
    wanted(allocations.get(&start)?).then(|| allocations.remove(&start))?
}

/// Takes all that a context owns out of the map.
pub(crate) fn remove_owned(context: &Context) -> Vec<Arc<Allocation>> {
    let is_owned = |_: &Address, it: &mut Arc<Allocation>| {
        it.context.as_ref().is_some_and(|owner| owner.id() == context.id())
    };
    ALLOCATIONS.write().extract_if(.., is_owned).map(|(_, allocation)| allocation).collect()
}

/// Every allocation.
pub(crate) fn all_allocations() -> Vec<Arc<Allocation>> {
    ALLOCATIONS.read().values().cloned().collect()
}

/// The first result of `ask` over all allocations.
pub(crate) fn search<T>(ask: impl FnMut(&Arc<Allocation>) -> Option<T>) -> Option<T> {
    ALLOCATIONS.read().values().find_map(ask)
}

/// Keeps a range in the map until it is dropped. The memory must outlive it.
pub(crate) struct MapEntry(Address);

impl MapEntry {
    /// Adds a range. A managed one outlives `context`.
    pub fn new(context: &Arc<Context>, kind: Kind, start: Address, size: u64) -> MapEntry {
        let allocation = match kind {
            Kind::Managed => Allocation::new(start, size, kind, context.device(), Origin::Variable),
            _ => Allocation::owned(start, size, kind, context, Origin::Variable),
        };
        MapEntry(allocation.insert())
    }
}

impl Drop for MapEntry {
    fn drop(&mut self) {
        remove(self.0, |it| matches!(it.origin, Origin::Variable));
    }
}
