//! The names that gdb looks for in the process. Its manual describes all but the last.

use std::ptr::null_mut;

use parking_lot::Mutex;

#[repr(C)]
struct Entry {
    next: *mut Entry,
    previous: *mut Entry,
    object: *const u8,
    size: u64,
}

#[repr(C)]
struct Descriptor {
    version: u32,
    action: u32,
    relevant: *mut Entry,
    first: *mut Entry,
}

const REGISTER: u32 = 1;

#[unsafe(no_mangle)]
static mut __jit_debug_descriptor: Descriptor =
    Descriptor { version: 1, action: 0, relevant: null_mut(), first: null_mut() };

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn __jit_debug_register_code() {
    std::hint::black_box(&raw const __jit_debug_descriptor);
}

/// Has gdb read an object file.
pub fn register(object: Vec<u8>) {
    static LIST: Mutex<()> = Mutex::new(());
    let (_alone, object) = (LIST.lock(), object.leak());
    // SAFETY: the lock guards the list, whose entries are never freed.
    unsafe {
        let (next, size) = (__jit_debug_descriptor.first, object.len() as u64);
        let entry = Box::into_raw(Box::new(Entry {
            next,
            previous: null_mut(),
            object: object.as_ptr(),
            size,
        }));
        next.as_mut().into_iter().for_each(|next| next.previous = entry);
        __jit_debug_descriptor =
            Descriptor { version: 1, action: REGISTER, relevant: entry, first: entry };
    }
    __jit_debug_register_code();
}

/// A kernel's fault is for Rouge to handle, so gdb lets `SIGSEGV` through until this is called.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn rouge_debug_host_fault() {
    std::hint::black_box(rouge_debug_host_fault as *const ());
}
