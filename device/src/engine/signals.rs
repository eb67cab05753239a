//! Catches the memory faults of kernels, and leaves every other signal to the program.
//!
//! The program may install a handler at any time, so Rouge puts its own back in front before it
//! runs a kernel. The program's handler may itself pass signals on to the one that it replaced,
//! which is Rouge's. So each displaced handler gets a *link*, a handler of Rouge's with its own
//! address that passes signals to that one alone, and no chain can loop.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::{mem, ptr};

use parking_lot::Mutex;

use super::enclosure;

pub(super) const FAULTS: [c_int; 2] = [libc::SIGSEGV, libc::SIGBUS];

type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

macro_rules! links {
    ($($index:literal)*) => { [$(link::<$index>),*] };
}

static LINKS: [Handler; 16] = links!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
/// What each link passes signals on to.
static DISPLACED: [OnceLock<libc::sigaction>; 16] = [const { OnceLock::new() }; 16];

/// Makes sure that Rouge sees faults first.
pub(super) fn install() {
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
        libc::sigaction(signal, ptr::null(), &mut action);
        action
    }
}

/// A program that puts a link back with `signal` loses the flag that it needs.
fn is_ours(action: &libc::sigaction) -> bool {
    let is_link = LINKS.iter().any(|&link| link as usize == action.sa_sigaction);
    is_link && action.sa_flags & libc::SA_SIGINFO != 0
}

fn displace(signal: c_int, theirs: libc::sigaction) {
    let leads_there = |displaced: &OnceLock<libc::sigaction>| {
        let action = displaced.get_or_init(|| theirs);
        (action.sa_sigaction, action.sa_flags) == (theirs.sa_sigaction, theirs.sa_flags)
    };
    let restored = LINKS.iter().position(|&link| link as usize == theirs.sa_sigaction);
    // With no link left, the program keeps its handler and gets the faults of kernels too.
    let Some(index) = restored.or_else(|| DISPLACED.iter().position(leads_there)) else { return };
    let ours = libc::sigaction {
        sa_sigaction: LINKS[index] as usize,
        sa_flags: theirs.sa_flags & !libc::SA_RESETHAND | libc::SA_SIGINFO | libc::SA_ONSTACK,
        ..theirs
    };
    // SAFETY: the handler has the signature that `SA_SIGINFO` asks for.
    unsafe { libc::sigaction(signal, &ours, ptr::null_mut()) };
}

unsafe extern "C" fn link<const INDEX: usize>(
    signal: c_int,
    info: *mut libc::siginfo_t,
    context: *mut c_void,
) {
    let Some(theirs) = DISPLACED[INDEX].get() else { return };
    // SAFETY: these are the arguments of a signal handler, and `theirs` is the program's handler,
    // whose flags give its signature.
    unsafe {
        // A program's handler may call this one with no `info`, so it is read only when needed.
        let is_fault = || (*info).si_code > 0;
        if enclosure::is_trapping() && is_fault() {
            let has_address = (*info).si_code != libc::SI_KERNEL;
            enclosure::escape(has_address.then(|| (*info).si_addr() as usize));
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

/// Runs `spawn`, whose new threads will then take none of the signals sent to the process.
pub(crate) fn with_all_blocked<T>(spawn: impl FnOnce() -> T) -> T {
    // SAFETY: the sets are valid for the calls, and the caller's mask is put back.
    unsafe {
        let (mut blocked, mut before) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut blocked);
        for signal in FAULTS {
            libc::sigdelset(&mut blocked, signal);
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &blocked, &mut before);
        let result = spawn();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
        result
    }
}
