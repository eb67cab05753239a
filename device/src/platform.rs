//! The top layer: starts the engine and the compiler, and owns the devices and their resources.

use std::sync::atomic::{AtomicBool, Ordering::*};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use crate::allocation::{Kind, Pools, report_host_fault};
use crate::config::{Config, DeviceKind};
use crate::context::Context;
use crate::cuda_variables::visible_devices;
use crate::device::Device;
use crate::graph::capture;
use crate::kernel::Compiler;
use crate::memory::free_all;
use crate::workers::start_engine;
use crate::{Result, Status};

static PLATFORM: OnceLock<Result<Platform>> = OnceLock::new();
/// Set in the child of a `fork`, which has the platform's memory but none of its threads.
static FORKED: AtomicBool = AtomicBool::new(false);

pub struct Platform {
    devices: Vec<Device>,
    /// By ordinal.
    resources: Vec<Resources>,
}

/// What a device owns.
#[derive(Default)]
struct Resources {
    primary: OnceLock<Arc<Context>>,
    /// How many times the primary context is retained.
    retained: Mutex<u32>,
    retained_by_runtime: AtomicBool,
    /// For its own memory, for the host's, and for managed memory.
    pools: [OnceLock<Pools>; 3],
}

impl Platform {
    /// Reads the settings and starts the threads, unless that is done.
    pub fn init() -> Result<&'static Platform> {
        if PLATFORM.get().is_none() {
            watch_for_forks();
        }
        Platform::check_not_inherited()?;
        let mut cause = None;
        PLATFORM.get_or_init(|| {
            // Only the first caller gets the message, so that it is logged once.
            Platform::new().map_err(|error| cause.insert(error).status.into())
        });
        cause.map_or_else(Platform::get, Err)
    }

    /// The platform, if [`Platform::init`] has made it in this process.
    pub fn get() -> Result<&'static Platform> {
        Platform::check_not_inherited()?;
        PLATFORM.get().ok_or(Status::InitializationError)?.as_ref().map_err(Clone::clone)
    }

    /// Whether this process was forked from one that had begun to make its platform. Then nothing
    /// else of this crate may be used, since any lock may be held by a thread that is gone.
    pub fn is_inherited() -> bool {
        FORKED.load(Relaxed)
    }

    /// Fails if [`Platform::is_inherited`], and tells the user why the first time.
    pub fn check_not_inherited() -> Result {
        static TOLD: AtomicBool = AtomicBool::new(false);
        let is_inherited = Platform::is_inherited();
        if is_inherited && !TOLD.swap(true, Relaxed) {
            tracing::error!(
                "this process was forked after its parent had used CUDA, and so cannot use it; \
                 fork before the first CUDA call, or start a new program (in Python, `spawn`)"
            );
        }
        Status::InitializationError.unless(!is_inherited)
    }

    fn new() -> Result<Platform> {
        crate::log::init();
        let config = Config::from_env()?;
        if config.devices.contains(&DeviceKind::Cuda) {
            crate::gpu::choose_driver(&config.devices)?;
            let cause = "ROUGE_DEVICES was set to `cuda` after the CPU had been chosen";
            return Err(Status::NoDevice.because(cause));
        }
        let uuids = Vec::from_iter((0..config.devices.len().max(1) as u32).map(Device::uuid_at));
        let visible = visible_devices(&uuids)?;
        let count = visible.len() as u32;
        tracing::debug!(
            "{count} CPU device(s), {} thread(s), tier {}",
            config.threads,
            config.tier
        );
        start_engine(config.threads.get())?;
        rouge_engine::on_untrapped_fault(report_host_fault);
        crate::races::start();
        Compiler::new(&config).install();
        let device = |(ordinal, index)| Device { ordinal, index: index as u32, count };
        let devices = (0..).zip(visible).map(device).collect();
        let resources = (0..count).map(|_| Resources::default()).collect();
        Ok(Platform { devices, resources })
    }

    pub fn devices(&self) -> &[Device] {
        &self.devices
    }

    /// The device with this number.
    pub fn device(&self, ordinal: i32) -> Result<&Device> {
        let device = usize::try_from(ordinal).ok().and_then(|index| self.devices.get(index));
        Ok(device.ok_or(Status::InvalidDevice)?)
    }
}

impl Device {
    fn resources(&self) -> &'static Resources {
        let platform = PLATFORM.get().and_then(|made| made.as_ref().ok());
        &platform.expect("a device is part of the platform").resources[self.ordinal as usize]
    }

    /// The context that the runtime API uses. It may be inactive.
    pub fn primary(&'static self) -> &'static Arc<Context> {
        self.resources().primary.get_or_init(|| Context::with_role(self, true))
    }

    /// Makes the primary context active, and counts one more user of it.
    pub fn retain_primary(&'static self) -> &'static Arc<Context> {
        let mut retained = self.resources().retained.lock();
        *retained += 1;
        self.primary().activate();
        self.primary()
    }

    /// Retains the primary context for the runtime API, unless that holds it already. Returns
    /// whether it did.
    pub fn retain_for_runtime(&'static self) -> bool {
        let holds =
            || self.resources().retained_by_runtime.load(Acquire) && self.primary().is_active();
        if holds() {
            return false;
        }
        let mut retained = self.resources().retained.lock();
        *retained += u32::from(!self.resources().retained_by_runtime.load(Acquire));
        self.primary().activate();
        self.resources().retained_by_runtime.store(true, Release);
        true
    }

    /// Counts one user less. The last one destroys the context.
    pub fn release_primary(&'static self) -> Result {
        let mut retained = self.resources().retained.lock();
        *retained = retained.checked_sub(1).ok_or(Status::DeviceUninitialized)?;
        if *retained == 0 {
            self.resources().retained_by_runtime.store(false, Release);
            self.primary().destroy();
        }
        Ok(())
    }

    /// Where stream-ordered allocations of a kind come from.
    pub fn pools(&'static self, kind: Kind) -> &'static Pools {
        let [own, host, managed] = &self.resources().pools;
        let pools = match kind {
            Kind::Device => own,
            Kind::Host(_) => host,
            Kind::Managed => managed,
        };
        pools.get_or_init(|| Pools::new(self, kind))
    }
}

impl Context {
    /// Waits for its work, frees all that it holds, forgets its fault, and refuses further use. A
    /// primary context comes back when it is next retained.
    pub fn destroy(&self) {
        if let Err(error) = self.drain() {
            return tracing::error!("{error}");
        }
        self.reset(|| {
            capture::abandon(self.id());
            free_all(self);
        });
    }
}

fn watch_for_forks() {
    extern "C" fn note_fork() {
        FORKED.store(true, Relaxed);
    }
    // SAFETY: the handler only stores to an atomic, which is allowed in the child of a `fork`.
    unsafe { libc::pthread_atfork(None, None, Some(note_fork)) };
}
