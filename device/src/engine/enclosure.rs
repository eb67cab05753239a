//! Runs code apart from the thread that lends its time.
//!
//! Any of the program's threads may come to parse, compile or run a kernel, with a small stack and
//! an odd floating-point mode. Inside an enclosure the stack is large and the mode is the default;
//! both are put back afterwards. A panic ends as an error, and so may a memory fault.
//!
//! A fault abandons the enclosed frames without unwinding. So code that may fault must hold no
//! lock while it does, and must borrow from outside whatever should not leak.

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::ptr;

use parking_lot::Mutex;

use super::signals;
use crate::memory::Mapping;
use crate::{Result, Status, catch_panic};

const STACK_SIZE: u64 = 128 << 20;

/// The stacks that are not in use.
static STACKS: Mutex<Vec<Mapping>> = Mutex::new(Vec::new());

thread_local! {
    /// The innermost enclosure that this thread is in.
    static CURRENT: Cell<*mut Enclosure<'static>> = const { Cell::new(ptr::null_mut()) };
}

struct Enclosure<'a> {
    body: &'a mut dyn FnMut(),
    /// Where to go on afterwards. It holds the floating-point mode and the signal mask too.
    outside: MaybeUninit<libc::ucontext_t>,
    traps: bool,
    fault: Option<Fault>,
}

/// The address that could not be accessed, if the processor tells it.
type Fault = Option<usize>;

unsafe extern "C" {
    fn fesetenv(environment: *const libc::c_void) -> libc::c_int;
}

/// glibc's `FE_DFL_ENV`
const DEFAULT_FLOAT_ENVIRONMENT: *const libc::c_void = ptr::without_provenance(usize::MAX);

/// Runs Rouge's own code in an enclosure.
pub(crate) fn enclose<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    run(false, body)
}

/// Runs code that follows the program's pointers. A memory fault is an illegal address.
pub(crate) fn enclose_trapping<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    signals::install();
    run(true, body)
}

fn run<T>(traps: bool, body: impl FnOnce() -> Result<T>) -> Result<T> {
    let spare = STACKS.lock().pop();
    let stack = spare.map_or_else(|| Mapping::sparse(STACK_SIZE), Ok)?;
    let (mut body, mut result) = (Some(body), None);
    let fault = switch(&stack, traps, &mut || result = body.take().map(catch_panic));
    let cause = fault.map(|address| match address {
        Some(address) if stack.is_just_below(address as u64) => "the stack overflowed".into(),
        Some(address) => format!("illegal access to {address:#x}"),
        None => "illegal access to an address that no memory can have".into(),
    });
    STACKS.lock().push(stack);
    result.unwrap_or_else(|| Err(Status::IllegalAddress.because(cause.unwrap_or_default())))
}

/// Calls `body` on `stack`, and returns the fault that ended it, if one did.
fn switch(stack: &Mapping, traps: bool, body: &mut dyn FnMut()) -> Option<Fault> {
    let mut enclosure = Enclosure { body, outside: MaybeUninit::uninit(), traps, fault: None };
    let enclosure = &raw mut enclosure;
    let outer = CURRENT.replace(enclosure.cast());
    let mut inside = MaybeUninit::<libc::ucontext_t>::uninit();
    let inside = inside.as_mut_ptr();
    // SAFETY: `getcontext` fills `inside`, which is changed before it is resumed, so no call here
    // returns twice. The stack is this call's alone. `swapcontext` returns once `enter` has
    // returned or `escape` was called, and `enclosure` outlives both.
    let fault = unsafe {
        let outside = (&raw mut (*enclosure).outside).cast::<libc::ucontext_t>();
        libc::getcontext(inside);
        (*inside).uc_stack.ss_sp = stack.start() as *mut libc::c_void;
        (*inside).uc_stack.ss_size = stack.size() as usize;
        (*inside).uc_link = outside;
        for signal in signals::FAULTS {
            libc::sigdelset(&raw mut (*inside).uc_sigmask, signal);
        }
        libc::makecontext(inside, enter, 0);
        libc::swapcontext(outside, inside);
        (*enclosure).fault
    };
    CURRENT.set(outer);
    fault
}

extern "C" fn enter() {
    // SAFETY: `switch` has just made its enclosure current, and waits until this returns.
    unsafe {
        fesetenv(DEFAULT_FLOAT_ENVIRONMENT);
        ((*CURRENT.get()).body)();
    }
}

/// Whether this thread is in an enclosure that catches faults.
pub(super) fn is_trapping() -> bool {
    let enclosure = CURRENT.get();
    // SAFETY: a current enclosure is alive.
    !enclosure.is_null() && unsafe { (*enclosure).traps }
}

/// Leaves the current enclosure because of a fault.
///
/// # Safety
///
/// Only the handler of a fault on this thread may call it, and only if [`is_trapping`].
pub(super) unsafe fn escape(fault: Fault) {
    let enclosure = CURRENT.get();
    // SAFETY: a current enclosure is alive, and its `switch` is suspended in `outside`.
    unsafe {
        (*enclosure).fault = Some(fault);
        libc::setcontext((*enclosure).outside.as_ptr());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fault_is_an_error_each_time() {
        let hole = Mapping::reserve(4096, 4096).unwrap();
        for _ in 0..2 {
            // SAFETY: the read faults, and the enclosure catches that.
            let read = || Ok(unsafe { (hole.start() as *const u8).read_volatile() });
            assert_eq!(enclose_trapping(read).unwrap_err().status, Status::IllegalAddress);
        }
    }

    #[test]
    fn the_stack_is_large_and_enclosures_nest() {
        let sum = || Ok(std::hint::black_box([1u8; 16 << 20]).len());
        assert_eq!(enclose_trapping(|| enclose(sum)), Ok(16 << 20));
    }

    #[test]
    fn a_panic_is_an_error() {
        assert_eq!(enclose::<()>(|| panic!("on purpose")).unwrap_err().status, Status::Unknown);
    }
}
