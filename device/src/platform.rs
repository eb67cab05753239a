//! The devices of the process, and what they share: the settings, the threads and the cache.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::*};

use crate::config::{Config, DeviceKind};
use crate::engine::Engine;
use crate::kernel::Compiler;
use crate::{Device, Result, Status};

static PLATFORM: OnceLock<Result<Platform>> = OnceLock::new();
/// Set in the child of a `fork`, which has the platform's memory but none of its threads.
static FORKED: AtomicBool = AtomicBool::new(false);

pub struct Platform {
    devices: Vec<Device>,
    pub(crate) engine: Engine,
    pub(crate) compiler: Compiler,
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
            // The cause is told once.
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
        let count = config.devices.len().max(1);
        tracing::debug!(
            "{count} CPU device(s), {} thread(s), tier {}",
            config.threads,
            config.tier
        );
        Ok(Platform {
            devices: (0..count as u32).map(Device::new).collect(),
            engine: Engine::new(config.threads.get())?,
            compiler: Compiler::new(&config),
        })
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

fn watch_for_forks() {
    extern "C" fn note_fork() {
        FORKED.store(true, Relaxed);
    }
    // SAFETY: the handler only stores to an atomic.
    unsafe { libc::pthread_atfork(None, None, Some(note_fork)) };
}

/// The platform, for code that can only run once there is one.
pub(crate) fn platform() -> &'static Platform {
    PLATFORM.get().and_then(|made| made.as_ref().ok()).expect("the platform is initialised")
}
