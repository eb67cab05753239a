//! Catches memory faults inside [`trap`], and leaves every other signal to the program.
//!
//! The program may install a handler at any time, so ours is put back in front before any work that
//! it submits. The program's handler may itself chain to the one that it replaced, which is ours.
//! So each displaced handler gets its own copy of [`handler`], which chains to that one alone, and
//! no chain can loop.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::{mem, ptr};

use parking_lot::Mutex;

use crate::stack::{self, Abort, FAULT_EXIT, IS_PREPARED};
use crate::threads::{FAULTS, align_stack, sigaction};

type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

macro_rules! handlers {
    ($($index:literal)*) => { [$(handler::<$index>),*] };
}

static HANDLERS: [Handler; 16] = handlers!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
/// The action that each of [`HANDLERS`] chains to.
static DISPLACED: [OnceLock<libc::sigaction>; 16] = [const { OnceLock::new() }; 16];

static REPORT: OnceLock<fn(usize)> = OnceLock::new();
static WARN: Mutex<Option<extern "C" fn()>> = Mutex::new(None);
static MEND: OnceLock<fn(usize) -> bool> = OnceLock::new();

/// As [`isolate`](crate::isolate), but a memory fault in `body` is caught too.
///
/// # Safety
///
/// A fault abandons the frames of `body` without unwinding, as `longjmp` does. Wherever it can
/// fault, it must hold no lock, and nothing outside those frames may point into them. What they
/// own is leaked.
pub unsafe fn trap<T>(body: impl FnOnce() -> T) -> Result<T, Abort> {
    // The engine has seen to it, with one system call for many jobs.
    if !IS_PREPARED.get() {
        install();
    }
    // SAFETY: the caller keeps the same contract.
    unsafe { stack::run(true, body) }
}

/// Has `report` called with the address of each fault outside [`trap`], before the program's own
/// handler. It runs in a signal handler, so it must neither wait nor allocate.
pub fn on_untrapped_fault(report: fn(usize)) {
    REPORT.get_or_init(|| report);
    install();
}

/// Has `mend` called first at every fault, with its address. If that returns true, the access is
/// made again.
pub fn on_expected_fault(mend: fn(usize) -> bool) {
    MEND.get_or_init(|| mend);
    install();
}

/// Has `warn` called at the next fault outside [`trap`], which is then made again.
pub fn on_first_fault(warn: extern "C" fn()) {
    *WARN.lock() = Some(warn);
    install();
}

pub(crate) fn install() {
    static INSTALLING: Mutex<()> = Mutex::new(());
    if is_ours(&action(libc::SIGSEGV)) {
        return;
    }
    let _alone = INSTALLING.lock();
    for (signal, theirs) in FAULTS.map(|signal| (signal, action(signal))) {
        if !is_ours(&theirs) {
            displace(signal, theirs);
        }
    }
}

fn action(signal: c_int) -> libc::sigaction {
    // SAFETY: all zeros is a valid action, and this call only reads the current one into it.
    unsafe {
        let mut action = mem::zeroed();
        sigaction(signal, ptr::null(), &mut action);
        action
    }
}

/// A program that restores our handler with `signal` drops `SA_SIGINFO`, which it needs.
fn is_ours(action: &libc::sigaction) -> bool {
    let is_handler = HANDLERS.iter().any(|&ours| ours as usize == action.sa_sigaction);
    is_handler && action.sa_flags & libc::SA_SIGINFO != 0
}

fn displace(signal: c_int, theirs: libc::sigaction) {
    let chains_there = |displaced: &OnceLock<libc::sigaction>| {
        let action = displaced.get_or_init(|| theirs);
        (action.sa_sigaction, action.sa_flags) == (theirs.sa_sigaction, theirs.sa_flags)
    };
    let restored = HANDLERS.iter().position(|&ours| ours as usize == theirs.sa_sigaction);
    // With no copy left, the program keeps its handler and gets the faults of kernels too.
    let Some(index) = restored.or_else(|| DISPLACED.iter().position(chains_there)) else { return };
    let ours = libc::sigaction {
        sa_sigaction: HANDLERS[index] as usize,
        sa_flags: theirs.sa_flags & !libc::SA_RESETHAND | libc::SA_SIGINFO | libc::SA_ONSTACK,
        ..theirs
    };
    // SAFETY: the handler has the signature that `SA_SIGINFO` asks for.
    unsafe { sigaction(signal, &ours, ptr::null_mut()) };
}

unsafe extern "C" fn handler<const INDEX: usize>(
    signal: c_int,
    info: *mut libc::siginfo_t,
    context: *mut c_void,
) {
    align_stack();
    let Some(theirs) = DISPLACED[INDEX].get() else { return };
    // SAFETY: the system passes a valid `info`. A program's handler may chain here without one, so
    // it is read only inside `trap` or for `SIG_IGN`. `stack::run` keeps `FAULT_EXIT` null unless
    // its coroutine is running on this thread, and never resumes that. The flags of `theirs` give
    // its handler's signature.
    unsafe {
        let is_fault = || (*info).si_code > 0;
        let address = || (!info.is_null() && is_fault()).then(|| (*info).si_addr() as usize);
        if MEND.get().is_some_and(|mend| address().is_some_and(mend)) {
            return;
        }
        if let Some(exit) = FAULT_EXIT.get().as_ref()
            && is_fault()
        {
            let has_address = (*info).si_code != libc::SI_KERNEL;
            exit.suspend(has_address.then(|| (*info).si_addr() as usize));
        }
        if let Some(warn) = address().and_then(|_| WARN.try_lock()?.take()) {
            return warn();
        }
        if let Some(report) = REPORT.get()
            && let Some(address) = address()
        {
            report(address);
        }
        match theirs.sa_sigaction {
            libc::SIG_IGN if !is_fault() => {}
            libc::SIG_DFL | libc::SIG_IGN => {
                libc::signal(signal, libc::SIG_DFL);
                libc::raise(signal);
            }
            handler => {
                if theirs.sa_flags & libc::SA_RESETHAND != 0 {
                    libc::signal(signal, libc::SIG_DFL);
                }
                match theirs.sa_flags & libc::SA_SIGINFO {
                    0 => mem::transmute::<usize, unsafe extern "C" fn(c_int)>(handler)(signal),
                    _ => mem::transmute::<usize, Handler>(handler)(signal, info, context),
                }
            }
        }
    }
}
