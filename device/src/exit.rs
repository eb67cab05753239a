//! When a process exits, hands its hot kernels to LLVM's helper. If it is checked, also waits for
//! its last kernels and reports its leaks.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::time::{Duration, Instant};

use crate::allocation::all_allocations;
use crate::check::{JOURNAL, Note, selection};
use crate::error::catch_panic;
use crate::kernel::hand_over_compilations;
use crate::memory::report_leaks;
use crate::platform::Platform;
use crate::workers::engine;

/// How long the work that a program has left running is waited for.
const TIMEOUT: Duration = Duration::from_secs(30);

#[used]
#[unsafe(link_section = ".fini_array")]
static DESTRUCTOR: extern "C" fn() = register_exit_handler;

/// Other libraries' destructors may still free memory. A handler that belongs to no library, and is
/// registered while destructors run, is called after all of them.
extern "C" fn register_exit_handler() {
    unsafe extern "C" {
        fn __cxa_atexit(
            run: extern "C" fn(*mut c_void),
            with: *mut c_void,
            library: *mut c_void,
        ) -> c_int;
    }

    // There is no platform in the child of a fork, whose allocations are its parent's.
    if Platform::get().is_err() {
        return;
    }
    hand_over_compilations();
    if selection().is_some() {
        // SAFETY: the handler stays mapped, because the shim is linked with `-z nodelete`.
        unsafe { __cxa_atexit(at_exit, null_mut(), null_mut()) };
    }
}

extern "C" fn at_exit(_: *mut c_void) {
    _ = catch_panic(|| {
        let start = Instant::now();
        while engine().is_busy() {
            if start.elapsed() > TIMEOUT {
                JOURNAL.append(&Note::Shortfall("the program ended while a kernel ran".into()));
                break;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        report_leaks(all_allocations());
        Ok(())
    });
}
