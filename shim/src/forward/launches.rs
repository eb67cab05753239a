//! Logs launches on a GPU: each kernel's first at `info`, and all of them at `debug`.
//!
//! When the log would show neither, there are no wrappers.

use std::collections::BTreeSet;
use std::ffi::{CStr, c_char};

use parking_lot::Mutex;
use tracing::Level;

use super::{Code, SUCCESS};
use crate::ffi::Entry;

/// Defines a wrapper for each function, given its parameters and which of them say what is run.
macro_rules! launches {
    ($($($name:ident)* => $parameters:tt $launch:expr;)*) => {
        /// The stand-in for the driver's function of this name, if that is a launch to be logged.
        pub fn wrapper(symbol: &str) -> Option<Entry> {
            let entry = match symbol {
                $($(stringify!($name) => launches!(@wrap $name $parameters $launch),)*)*
                _ => return None,
            };
            tracing::event_enabled!(Level::INFO).then_some(entry)
        }
    };
    (@wrap $name:ident ($($($parameter:ident)*: $Type:ty),*) $launch:expr) => {{
        unsafe extern "C" fn launch($($($parameter: $Type,)*)*) -> Code {
            // SAFETY: the arguments are the caller's, and are read only if the driver took them.
            unsafe {
                let code = real!($name($($($parameter),*),*));
                if code == SUCCESS {
                    let (function, shape) = $launch;
                    log(function, shape);
                }
                code
            }
        }
        launch as Entry
    }};
}

// A `CUlaunchConfig` starts with the grid and the block.
launches! {
    cuLaunchKernel cuLaunchKernel_ptsz
        => (function: usize, gx gy gz bx by bz shared: u32, stream params extra: usize)
        (function, [[gx, gy, gz], [bx, by, bz]]);
    cuLaunchCooperativeKernel cuLaunchCooperativeKernel_ptsz
        => (function: usize, gx gy gz bx by bz shared: u32, stream params: usize)
        (function, [[gx, gy, gz], [bx, by, bz]]);
    cuLaunchKernelEx cuLaunchKernelEx_ptsz
        => (config: *const [[u32; 3]; 2], function params extra: usize)
        (function, *config);
}

/// # Safety
///
/// `function` is a `CUfunction` or a `CUkernel`.
unsafe fn log(function: usize, [grid, block]: [[u32; 3]; 2]) {
    static SEEN: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());
    // SAFETY: as the caller promises.
    let name = || unsafe { name(function) };
    if SEEN.lock().insert(function) {
        tracing::info!("`{}` runs on the GPU", name());
    }
    tracing::debug!("launched `{}`: grid {grid:?}, block {block:?}", name());
}

/// A driver before CUDA 12.3 cannot tell, and the handle must do.
///
/// # Safety
///
/// As for [`log`].
unsafe fn name(function: usize) -> String {
    let mut name: *const c_char = std::ptr::null();
    // SAFETY: each of these refuses the other's kind of handle, or else gives a string.
    unsafe {
        let found = real!(cuFuncGetName(&raw mut name, function)) == SUCCESS
            || real!(cuKernelGetName(&raw mut name, function)) == SUCCESS;
        if found { CStr::from_ptr(name).to_string_lossy().into() } else { format!("{function:#x}") }
    }
}
