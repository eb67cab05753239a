//! The `cuda` device: every call goes on to NVIDIA's driver, or to the program's own runtime.
//!
//! Nothing is rebound, and most exports jump straight to the real function, so that forwarding
//! costs one jump. Rouge stands between only for [`loads`], for [`launches`] that it has been asked
//! to log or profile, for the waits that [`timing`] needs, and for `cuGetProcAddress`, which must
//! hand those wrappers out.
//!
//! No lock is held while the dynamic loader runs: a constructor may call CUDA under the loader's.

#[macro_use]
mod driver;
mod cubins;
mod launches;
mod linker;
mod loads;
mod registers;
mod retarget;
mod timing;

use std::ffi::{CStr, c_char};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use rouge_device::config::DeviceKind;
use rouge_device::{DRIVER_VERSION, Result, Status, gpu};

use crate::exports::{Export, PER_THREAD, look_up};
use crate::ffi::{Api, Entry};
use crate::loaded::Object;

/// `CUresult`
type Code = u32;
const SUCCESS: Code = 0;

fn check(code: Code) -> Option<()> {
    (code == SUCCESS).then_some(())
}

fn current_context() -> Option<usize> {
    let mut context = 0;
    // SAFETY: the pointer is to a handle.
    check(unsafe { real!(cuCtxGetCurrent(&raw mut context)) })?;
    Some(context).filter(|&context| context != 0)
}

/// While any thread captures a graph, Rouge's own calls to the driver could otherwise ruin that.
fn unchecked_by_captures<T>(action: impl FnOnce() -> T) -> T {
    const RELAXED: u32 = 2;
    let mut mode = RELAXED;
    // SAFETY: the pointer is to an integer.
    let mut swap = || unsafe { real!(cuThreadExchangeStreamCaptureMode(&raw mut mode)) };
    swap();
    let result = action();
    swap();
    result
}

/// The driver that this process forwards to. The first answer stands. If the settings are bad there
/// is none, and the CPU device says why when it is first used.
fn driver_path() -> Option<&'static Path> {
    static CHOSEN: OnceLock<Option<PathBuf>> = OnceLock::new();
    let choose = || {
        let devices = std::env::var_os("ROUGE_DEVICES").unwrap_or_default();
        gpu::choose_driver(&DeviceKind::parse_list(&devices.to_string_lossy()).ok()?).ok()?
    };
    CHOSEN.get_or_init(choose).as_deref()
}

/// Whether this process runs on a GPU.
pub fn is_on() -> bool {
    driver_path().is_some()
}

/// What an export should jump to.
pub fn resolve(export: &Export) -> Result<Entry> {
    let symbol = export.symbol;
    match export.api() {
        Api::Driver => {
            let real = driver::find(symbol)?;
            Ok(wrapper(symbol).unwrap_or(real))
        }
        Api::Runtime => {
            let version = export.abi.map(|abi| format!("libcudart.so.{abi}"));
            let find = |version| Object::find_in("libcudart", symbol, version);
            find(version.as_deref()).or_else(|| find(None)).ok_or_else(|| {
                Status::NotSupported.because(format!(
                    "{symbol} needs NVIDIA's libcudart on a GPU, and none that has it is loaded"
                ))
            })
        }
    }
}

/// Rouge's stand-in for a function of the driver, if it needs one.
fn wrapper(symbol: &str) -> Option<Entry> {
    match symbol {
        "cuGetProcAddress" => Some(get_proc_address_v1 as Entry),
        "cuGetProcAddress_v2" => Some(get_proc_address as Entry),
        _ => [loads::wrapper, launches::wrapper, timing::wrapper].iter().find_map(|it| it(symbol)),
    }
}

unsafe extern "C" fn get_proc_address_v1(
    name: *const c_char,
    out: *mut Entry,
    version: u32,
    flags: u64,
) -> Code {
    // SAFETY: the arguments are the caller's.
    unsafe {
        substitute(real!(cuGetProcAddress(name, out, version, flags)), name, out, version, flags)
    }
}

unsafe extern "C" fn get_proc_address(
    name: *const c_char,
    out: *mut Entry,
    version: u32,
    flags: u64,
    status: *mut u32,
) -> Code {
    // SAFETY: the arguments are the caller's.
    unsafe {
        let code = real!(cuGetProcAddress_v2(name, out, version, flags, status));
        substitute(code, name, out, version, flags)
    }
}

/// Replaces a function that the driver has found by its wrapper, and returns `code`. A later major
/// version of CUDA may mean another signature by the name, so its functions are left alone.
///
/// # Safety
///
/// `cuGetProcAddress` has returned `code` for these arguments.
unsafe fn substitute(
    code: Code,
    name: *const c_char,
    out: *mut Entry,
    version: u32,
    flags: u64,
) -> Code {
    if code != SUCCESS || version / 1000 > DRIVER_VERSION / 1000 {
        return code;
    }
    // SAFETY: the driver has read the one and written the other.
    let (name, found) = unsafe { (CStr::from_ptr(name).to_string_lossy(), &mut *out) };
    let export = look_up(&name, version, flags == PER_THREAD).ok();
    if !found.is_null()
        && let Some(wrapper) = export.and_then(|export| wrapper(export.symbol))
    {
        *found = wrapper;
    }
    code
}
