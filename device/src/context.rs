//! A context: the owner of allocations, modules and streams, and the scope of a kernel's fault.
//!
//! A fault is *sticky*: the work that is still queued is dropped, and every later call fails with
//! the same code. A primary context that is reset keeps its identity but begins a new
//! [`Life`], in which the streams, events and modules of the old one are invalid.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::*};

use parking_lot::Mutex;

use crate::graph::capture;
use crate::kernel::{Heap, Output};
use crate::order::Order;
use crate::platform::platform;
use crate::texture::Objects;
use crate::{
    Device, Error, Library, Limit, Module, Result, Settings, Status, Stream, StreamKind, memory,
    unique_id,
};

/// The most that each thread's stack may be, in bytes.
const MAX_STACK: u64 = 512 << 10;

pub struct Context {
    id: u64,
    device: &'static Device,
    active: AtomicBool,
    life: AtomicU64,
    /// The code of the sticky error, or zero.
    failure: AtomicU32,
    settings: Mutex<Settings>,
    contents: Mutex<Contents>,
    pub(crate) order: Mutex<Order>,
    pub(crate) output: Output,
    pub(crate) heap: Heap,
    pub(crate) textures: Objects,
}

/// What a reset throws away. Much of it points back at the context.
#[derive(Default)]
struct Contents {
    legacy_stream: Option<Arc<Stream>>,
    /// By library.
    modules: HashMap<u64, Arc<Module>>,
    peers: HashSet<u64>,
}

/// One life of a context, which is what the things that are made in it belong to.
pub(crate) struct Life {
    context: Arc<Context>,
    number: u64,
}

impl Life {
    /// The life that a context is in now.
    pub fn of(context: &Arc<Context>) -> Life {
        Life { context: context.clone(), number: context.life() }
    }

    pub fn context(&self) -> &Arc<Context> {
        &self.context
    }

    /// Whether the context has been reset since.
    pub fn is_over(&self) -> bool {
        self.number != self.context.life()
    }

    /// Fails if it is over.
    pub fn check_not_over(&self) -> Result {
        Status::ContextIsDestroyed.unless(!self.is_over())
    }

    /// Fails if it is over, or the context has failed.
    pub fn check(&self) -> Result {
        self.check_not_over().and_then(|()| self.context.check())
    }
}

impl Context {
    /// A new context, apart from the device's primary one.
    pub fn new(device: &'static Device) -> Arc<Context> {
        let context = Context::inactive(device);
        context.activate();
        context
    }

    pub(crate) fn inactive(device: &'static Device) -> Arc<Context> {
        let (active, life, failure, settings, contents, order, output, heap) = Default::default();
        let id = unique_id();
        Arc::new(Context {
            id,
            device,
            active,
            life,
            failure,
            settings,
            contents,
            order,
            output,
            heap,
            textures: Objects::default(),
        })
    }

    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn device(&self) -> &'static Device {
        self.device
    }

    /// Whether it is its device's primary context.
    pub fn is_primary(&self) -> bool {
        self.device.primary().id == self.id
    }

    /// Whether it has been retained or created, and not destroyed since.
    pub fn is_active(&self) -> bool {
        self.active.load(Relaxed)
    }

    pub(crate) fn activate(&self) {
        self.active.store(true, Relaxed);
    }

    /// A number that changes with each reset.
    pub fn life(&self) -> u64 {
        self.life.load(Relaxed)
    }

    /// Fails if the context is destroyed, or a kernel of its has faulted.
    pub fn check(&self) -> Result {
        Status::ContextIsDestroyed.unless(self.is_active())?;
        self.check_failure()
    }

    /// Fails if a kernel of its has faulted.
    pub fn check_failure(&self) -> Result {
        self.failure().map_or(Ok(()), |status| Err(status.into()))
    }

    pub(crate) fn failure(&self) -> Option<Status> {
        Status::from_code(self.failure.load(Acquire))
    }

    /// Records a fault. Only the first is kept, and told to the user.
    pub(crate) fn fail(&self, error: Error) {
        let first = self.failure.compare_exchange(0, error.status as u32, Release, Relaxed).is_ok();
        if first && let Some(message) = error.message {
            tracing::error!("{message}");
        }
    }

    /// Waits for all the work that has been submitted.
    pub fn synchronize(&self) -> Result {
        capture::check_context(self)?;
        self.drain()?;
        self.settle()
    }

    /// As [`Context::synchronize`], but whether the work failed is no concern of the caller's.
    pub(crate) fn drain(&self) -> Result {
        let pending = self.order.lock().pending();
        pending.iter().try_for_each(|task| platform().engine.wait(task))
    }

    /// Does what follows any wait: shows what kernels printed, and reports their fault.
    pub(crate) fn settle(&self) -> Result {
        self.output.flush();
        memory::trim_pools();
        self.check()
    }

    /// Shows what kernels have printed so far.
    pub fn flush_output(&self) {
        self.output.flush();
    }

    /// Waits for its work, frees all that it holds, forgets its fault, and refuses further use. A
    /// primary context comes back when it is next retained.
    pub fn destroy(&self) {
        if let Err(error) = self.drain() {
            return tracing::error!("{error}");
        }
        self.output.flush();
        self.life.fetch_add(1, Relaxed);
        capture::abandon(self.id);
        drop(std::mem::take(&mut *self.contents.lock()));
        memory::free_all(self);
        self.heap.clear();
        self.textures.clear();
        *self.settings.lock() = Settings::default();
        self.failure.store(0, Relaxed);
        self.active.store(false, Relaxed);
    }

    pub fn settings(&self) -> Settings {
        *self.settings.lock()
    }

    /// Changes the flags or preferences.
    pub fn configure(&self, change: impl FnOnce(&mut Settings)) {
        change(&mut self.settings.lock());
    }

    pub fn limit(&self, limit: Limit) -> u64 {
        self.settings.lock().limits[limit as usize]
    }

    /// Sets a limit, rounded as a GPU rounds it.
    pub fn set_limit(&self, limit: Limit, value: u64) -> Result {
        let value = match limit {
            Limit::StackSize => (value <= MAX_STACK).then(|| value.next_multiple_of(16)),
            Limit::MallocHeapSize => {
                Status::MemoryAllocation.unless(value <= memory::available())?;
                (!self.heap.is_in_use() || value == self.limit(limit)).then_some(value)
            }
            Limit::L2FetchGranularity => (value <= 128).then_some(value),
            _ => Some(value),
        };
        self.settings.lock().limits[limit as usize] = value.ok_or(Status::InvalidValue)?;
        Ok(())
    }

    /// The stream that waits for all the blocking ones, and that they wait for.
    pub fn legacy_stream(self: &Arc<Self>) -> Arc<Stream> {
        let stream = &mut self.contents.lock().legacy_stream;
        stream.get_or_insert_with(|| Stream::new_default(self, StreamKind::Legacy)).clone()
    }

    /// A library as a module of this context. The first call gives its variables their memory.
    pub fn module(self: &Arc<Self>, library: &Arc<Library>) -> Result<Arc<Module>> {
        let modules = &mut self.contents.lock().modules;
        if let Some(module) = modules.get(&library.id()) {
            return Ok(module.clone());
        }
        let module = Module::new(self, library)?;
        modules.insert(library.id(), module.clone());
        library.note_user(self);
        Ok(module)
    }

    /// Forgets a library's module. Its variables last for the work that is queued.
    pub(crate) fn unload(&self, library: &Library) {
        let module = self.contents.lock().modules.remove(&library.id());
        let unneeded = self.order.lock().keep(module);
        drop(unneeded);
    }

    /// Turns access to another device's memory on or off. Kernels can reach it either way.
    pub fn set_peer_access(&self, peer: &Context, enabled: bool) -> Result {
        Status::PeerAccessUnsupported.unless(peer.device.ordinal() != self.device.ordinal())?;
        let peers = &mut self.contents.lock().peers;
        match enabled {
            true => Status::PeerAccessAlreadyEnabled.unless(peers.insert(peer.id)),
            false => Status::PeerAccessNotEnabled.unless(peers.remove(&peer.id)),
        }
    }
}
