//! The devices of the process, and what they share: the settings, the threads and the cache.

use std::sync::atomic::{AtomicBool, Ordering::*};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use crate::config::{Config, DeviceKind};
use crate::engine::Engine;
use crate::kernel::Compiler;
use crate::memory::Pool;
use crate::{Context, Result, Status};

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

/// One CUDA device. All of them share the CPUs and the memory.
pub struct Device {
    ordinal: u32,
    primary: OnceLock<Arc<Context>>,
    /// How many times the primary context is retained.
    retained: Mutex<u32>,
    retained_by_runtime: AtomicBool,
    default_pool: OnceLock<Arc<Pool>>,
    chosen_pool: Mutex<Option<Arc<Pool>>>,
}

impl Device {
    fn new(ordinal: u32) -> Device {
        let (primary, retained, retained_by_runtime, default_pool, chosen_pool) =
            Default::default();
        Device { ordinal, primary, retained, retained_by_runtime, default_pool, chosen_pool }
    }

    pub fn ordinal(&self) -> u32 {
        self.ordinal
    }

    /// Its name, with the processor's.
    pub fn name(&self) -> &'static str {
        static NAME: OnceLock<String> = OnceLock::new();
        NAME.get_or_init(|| match processor_name() {
            Some(processor) => format!("Rouge CPU ({processor})"),
            None => "Rouge CPU".into(),
        })
    }

    /// An id that the device has in every process.
    pub fn uuid(&self) -> [u8; 16] {
        let mut uuid = *b"Rouge CPU   \0\0\0\0";
        uuid[12..].copy_from_slice(&self.ordinal.to_be_bytes());
        uuid
    }

    /// One for each thread that runs kernels.
    pub fn multiprocessors(&self) -> u32 {
        platform().engine.threads() as u32
    }

    /// The context that the runtime API uses. It may be inactive.
    pub fn primary(&'static self) -> &'static Arc<Context> {
        self.primary.get_or_init(|| Context::inactive(self))
    }

    /// Makes the primary context active, and counts one more user of it.
    pub fn retain_primary(&'static self) -> &'static Arc<Context> {
        let mut retained = self.retained.lock();
        *retained += 1;
        self.primary().activate();
        self.primary()
    }

    /// Retains the primary context for the runtime API, unless that holds it already. Returns
    /// whether it did.
    pub fn retain_for_runtime(&'static self) -> bool {
        let holds = || self.retained_by_runtime.load(Acquire) && self.primary().is_active();
        if holds() {
            return false;
        }
        let mut retained = self.retained.lock();
        *retained += u32::from(!self.retained_by_runtime.load(Acquire));
        self.primary().activate();
        self.retained_by_runtime.store(true, Release);
        true
    }

    /// Counts one user less. When the last has gone, so has all that the context held.
    pub fn release_primary(&'static self) -> Result {
        let mut retained = self.retained.lock();
        *retained = retained.checked_sub(1).ok_or(Status::DeviceUninitialized)?;
        if *retained == 0 {
            self.retained_by_runtime.store(false, Release);
            self.primary().destroy();
        }
        Ok(())
    }

    /// The pool that the device always has.
    pub fn default_pool(&'static self) -> &'static Arc<Pool> {
        self.default_pool.get_or_init(|| Pool::permanent(self, crate::memory::Kind::Device))
    }

    /// The pool that stream-ordered allocations come from.
    pub fn pool(&'static self) -> Arc<Pool> {
        let chosen = self.chosen_pool.lock().clone().filter(|pool| !pool.is_destroyed());
        chosen.unwrap_or_else(|| self.default_pool().clone())
    }

    /// Chooses the pool that stream-ordered allocations come from.
    pub fn set_pool(&self, pool: Arc<Pool>) -> Result {
        Status::InvalidValue.unless(pool.device().ordinal == self.ordinal)?;
        *self.chosen_pool.lock() = Some(pool);
        Ok(())
    }
}

fn processor_name() -> Option<String> {
    use std::io::BufRead;
    let lines = std::io::BufReader::new(std::fs::File::open("/proc/cpuinfo").ok()?).lines();
    let line = lines.map_while(|line| line.ok()).find(|line| line.starts_with("model name"))?;
    Some(line.split_once(':')?.1.trim().to_owned())
}
