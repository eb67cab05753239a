//! A device: what it is called, its primary context and its pools.

use std::sync::atomic::{AtomicBool, Ordering::*};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use crate::memory::{Kind, Pools};
use crate::platform::platform;
use crate::{Context, Result, Status};

/// One CUDA device. All of them share the CPUs and the memory.
pub struct Device {
    ordinal: u32,
    primary: OnceLock<Arc<Context>>,
    /// How many times the primary context is retained.
    retained: Mutex<u32>,
    retained_by_runtime: AtomicBool,
    /// For its own memory, for the host's, and for managed memory.
    pools: [OnceLock<Pools>; 3],
}

impl Device {
    pub(crate) fn new(ordinal: u32) -> Device {
        let (primary, retained, retained_by_runtime, pools) = Default::default();
        Device { ordinal, primary, retained, retained_by_runtime, pools }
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

    /// Where stream-ordered allocations of a kind come from.
    pub fn pools(&'static self, kind: Kind) -> &'static Pools {
        let [own, host, managed] = &self.pools;
        let pools = match kind {
            Kind::Device => own,
            Kind::Host(_) => host,
            Kind::Managed => managed,
        };
        pools.get_or_init(|| Pools::new(self, kind))
    }
}

fn processor_name() -> Option<String> {
    use std::io::BufRead;
    let lines = std::io::BufReader::new(std::fs::File::open("/proc/cpuinfo").ok()?).lines();
    let line = lines.map_while(|line| line.ok()).find(|line| line.starts_with("model name"))?;
    Some(line.split_once(':')?.1.trim().to_owned())
}
