//! Gets control after an object is loaded, and before its constructors register its kernels.
//!
//! An object's `_init` calls `__gmon_start__` if someone exports it, so that is the main hook. It
//! misses a library that was linked with `-init` or `-nostartfiles`, and all libraries of a program
//! built with `-pg`, which has its own. For those, the runtime's first constructor calls
//! `pthread_mutexattr_setpshared`, which little else does.

use std::cell::Cell;
use std::ffi::c_int;

use libc::pthread_mutexattr_t;
use once_cell::race::OnceNonZeroUsize;
use rouge_ffi::Object;

use super::{rebind, redirect};

/// Defines an export that goes on to `$hook`, with its return address as a third argument.
macro_rules! pass_caller {
    ($($export:ident => $hook:ident,)*) => {$(
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $export() {
            #[cfg(target_arch = "x86_64")]
            std::arch::naked_asm!("mov rdx, [rsp]; jmp {}", sym $hook);
            #[cfg(target_arch = "aarch64")]
            std::arch::naked_asm!("mov x2, x30; b {}", sym $hook);
        }
    )*};
}

pass_caller! {
    __gmon_start__ => on_init,
    pthread_mutexattr_setpshared => on_setpshared,
}

extern "C" fn on_init(_: usize, _: usize, caller: usize) {
    // libgomp binds the main thread in its constructor, which runs before `on_load`.
    rouge_device::note_affinity_at_start();
    rebind_caller(caller);
}

/// # Safety
///
/// As for `pthread_mutexattr_setpshared`.
unsafe extern "C" fn on_setpshared(
    attributes: *mut pthread_mutexattr_t,
    sharing: c_int,
    caller: usize,
) -> c_int {
    type SetPshared = unsafe extern "C" fn(*mut pthread_mutexattr_t, c_int) -> c_int;
    static NEXT: OnceNonZeroUsize = OnceNonZeroUsize::new();
    if sharing == libc::PTHREAD_PROCESS_PRIVATE {
        rebind_caller(caller);
    }
    // SAFETY: libc defines this name with this signature, and the arguments are the caller's.
    unsafe {
        let find = || libc::dlsym(libc::RTLD_NEXT, c"pthread_mutexattr_setpshared".as_ptr());
        let next = NEXT.get_or_try_init(|| find().expose_provenance().try_into());
        next.map_or(libc::ENOSYS, |next| {
            std::mem::transmute::<usize, SetPshared>(next.get())(attributes, sharing)
        })
    }
}

/// Most runtimes come by both hooks in a row, and one look at the file is enough. The executable's
/// turn is in [`on_load`].
fn rebind_caller(caller: usize) {
    thread_local!(static LATEST: Cell<(usize, u64)> = const { Cell::new((0, 0)) });
    if let Some(object) = Object::containing(caller).filter(|object| !object.is_executable())
        && LATEST.replace((object.base, object.loads)) != (object.base, object.loads)
    {
        // SAFETY: the first hook that an object with a runtime reaches is among its constructors.
        unsafe { rebind(&object) };
    }
}

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = on_load;

/// Rebinds the executable, whose constructors run last, and redirects any library that no hook saw.
extern "C" fn on_load() {
    rouge_device::note_affinity_at_start();
    rouge_device::debugging::start();
    for object in Object::all() {
        // SAFETY: this is a constructor. A preloaded library's runs before the executable's.
        unsafe {
            if object.is_executable() {
                rebind(&object);
            } else {
                redirect(&object, &object.name());
            }
        }
    }
}
