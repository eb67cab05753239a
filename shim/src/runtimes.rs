//! What each copy of the CUDA runtime in a process keeps to itself: its version and its last error.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use parking_lot::Mutex;
use rouge_device::Status;
use rouge_ffi::Object;

use crate::per_thread::PerThread;

/// NVIDIA's own function of this name is left in place. From CUDA 12 on it needs no driver.
pub const GET_VERSION: &str = "cudaRuntimeGetVersion";

/// The address of [`GET_VERSION`] in each static runtime.
static GET_VERSIONS: Mutex<BTreeMap<Runtime, Option<usize>>> = Mutex::new(BTreeMap::new());
static LAST_ERRORS: PerThread<BTreeMap<Runtime, Status>> = PerThread::new();

thread_local! {
    /// The runtime whose function has just been called, until the call takes it. It has no
    /// destructor, because programs call CUDA after those have run.
    pub static ENTERED: Cell<Runtime> = const { Cell::new(Runtime::SHARED) };
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Runtime(pub u16);

impl Runtime {
    /// libcudart.so, which Rouge's exports stand for.
    pub const SHARED: Runtime = Runtime(0);

    /// One that is linked into an object. Its number is next used 65,535 loads later.
    pub fn new_static(get_version: Option<usize>) -> Runtime {
        static LOADS: AtomicU32 = AtomicU32::new(0);
        let runtime = Runtime((LOADS.fetch_add(1, Relaxed) % u32::from(u16::MAX)) as u16 + 1);
        GET_VERSIONS.lock().insert(runtime, get_version);
        runtime
    }

    /// Asks NVIDIA's code, if that is loaded. There may be a shared runtime of each `major`
    /// version.
    ///
    /// # Safety
    ///
    /// A static runtime must still be loaded, as it is during a call that came through it.
    pub unsafe fn version(self, major: u32) -> Option<u32> {
        type GetVersion = unsafe extern "C" fn(*mut u32) -> u32;
        let address = if self == Runtime::SHARED {
            Object::find_in("libcudart", GET_VERSION, Some(&format!("libcudart.so.{major}")))?
        } else {
            (*GET_VERSIONS.lock().get(&self)?)? as *const ()
        };
        let mut version = 0;
        // SAFETY: the function has this signature. It is loaded: `find_in` keeps a shared one so.
        let code =
            unsafe { std::mem::transmute::<*const (), GetVersion>(address)(&raw mut version) };
        (code == 0).then_some(version)
    }

    /// What `cudaPeekAtLastError` returns on this thread.
    pub fn last_error(self) -> Option<Status> {
        LAST_ERRORS.with(|errors| errors.get(&self).copied())
    }

    pub fn take_last_error(self) -> Option<Status> {
        LAST_ERRORS.with(|errors| errors.remove(&self))
    }

    pub fn set_last_error(self, status: Status) {
        LAST_ERRORS.with(|errors| errors.insert(self, status));
    }
}
