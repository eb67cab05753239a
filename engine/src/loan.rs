//! Lends a thread of the program's to the engine, without keeping signals from it.
//!
//! A handler may `exit` or `siglongjmp`, and must not leave half a block or a held lock behind. So
//! the program's signals are blocked during a loan, which lasts for [`TERM`] if its job cooperates.
//!
//! One block may run for any time, though. A watchdog looks for overdue loans whose threads have a
//! signal pending, and sends them [`RECALL`]. A loan is a coroutine, which the handler suspends; a
//! new thread resumes it, and so returns from the handler into the block. That is done only in
//! generated code, since any other may have a lock or thread-local storage in hand.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::mpsc;
use std::time::Duration;
use std::{fs, io, mem, ptr, slice, thread};

use corosensei::{Coroutine, CoroutineResult, Yielder};
use parking_lot::Mutex;

use crate::stack::{Prepared, keep_stack, replace_fault_exit, take_stack};
use crate::threads::{RECALL, align_stack, sigaction, spawn};

const TERM: Duration = Duration::from_millis(10);
/// How often the watchdog looks.
const WATCH_INTERVAL: Duration = Duration::from_millis(100);
/// How soon it repeats a recall, which may have found the thread outside generated code.
const RECALL_INTERVAL: Duration = Duration::from_millis(1);

static LOANS: Mutex<Vec<Loan>> = Mutex::new(Vec::new());

thread_local! {
    // SAFETY: `gettid` takes nothing and cannot fail.
    static THREAD: libc::pid_t = unsafe { libc::syscall(libc::SYS_gettid) } as libc::pid_t;
    /// The exit of the loan that this thread is in, or null.
    static EXIT: Cell<*const Yielder<(), ()>> = const { Cell::new(ptr::null()) };
}

#[derive(Clone, Copy)]
struct Loan {
    thread: libc::pid_t,
    due: Deadline,
    /// The signals that the program itself has blocked there, as a bit for each.
    blocked: u64,
}

/// When a loan should end.
#[derive(Clone, Copy)]
pub(crate) struct Deadline(Duration);

impl Deadline {
    pub fn has_passed(self) -> bool {
        coarse_time() > self.0
    }
}

/// A clock that is right to a few milliseconds, and far quicker to read than `Instant`.
fn coarse_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a live `timespec`.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC_COARSE, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Runs `body`, which should return by the time that it is given. Gives its result, or false if the
/// thread was recalled and `body` goes on elsewhere. Pending handlers run before this returns.
pub(crate) fn lend(body: impl FnOnce(Deadline) -> bool + Send + 'static) -> io::Result<bool> {
    let prepared = Prepared::blocking_signals();
    let (thread, due) = (THREAD.with(|id| *id), Deadline(coarse_time() + TERM));
    let mut coroutine = Coroutine::with_stack(take_stack()?, move |exit: &Yielder<(), ()>, ()| {
        EXIT.set(exit);
        body(due)
    });
    // SAFETY: a `sigset_t` starts with the kernel's 64 bits.
    let blocked = unsafe { ptr::from_ref(&prepared.mask).cast::<u64>().read() };
    LOANS.lock().push(Loan { thread, due, blocked });
    let outcome = coroutine.resume(());
    EXIT.set(ptr::null());
    LOANS.lock().retain(|loan| loan.thread != thread);
    let CoroutineResult::Return(result) = outcome else {
        Recalled(coroutine).finish_elsewhere();
        return Ok(false);
    };
    keep_stack(coroutine.into_stack());
    Ok(result)
}

struct Recalled(Coroutine<(), (), bool>);

// SAFETY: its body is `Send`, and it is suspended in generated code. `Job::run` promises that the
// frames between those two depend on no one thread.
unsafe impl Send for Recalled {}

impl Recalled {
    fn finish_elsewhere(self) {
        let (sender, receiver) = mpsc::channel();
        _ = spawn("rouge-recalled", || receiver.into_iter().for_each(Recalled::finish));
        // With no thread to be had, the signal has to wait.
        sender.send(self).unwrap_or_else(|unsent| unsent.0.finish());
    }

    fn finish(mut self) {
        let _prepared = Prepared::blocking_signals();
        self.0.resume(());
        keep_stack(self.0.into_stack());
    }
}

/// The watchdog's loop.
pub(crate) fn watch() {
    loop {
        let mut wanted =
            Vec::from_iter(LOANS.lock().iter().filter(|it| it.due.has_passed()).copied());
        wanted.retain(|loan| pending(loan.thread).unwrap_or(u64::MAX) & !loan.blocked != 0);
        wanted.iter().for_each(|loan| recall(loan.thread));
        thread::sleep(if wanted.is_empty() { WATCH_INTERVAL } else { RECALL_INTERVAL });
    }
}

/// The signals that are pending for a thread or for its process.
fn pending(thread: libc::pid_t) -> Option<u64> {
    let status = fs::read(format!("/proc/self/task/{thread}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let field = |name| {
        let digits = status.lines().find_map(|line| line.strip_prefix(name))?;
        u64::from_str_radix(digits.trim(), 16).ok()
    };
    Some(field("SigPnd:")? | field("ShdPnd:")?)
}

fn recall(thread: libc::pid_t) {
    // SAFETY: zeros are a valid action, and the handler has the signature of `SA_SIGINFO`.
    unsafe {
        // Without `SA_ONSTACK`, the handler's frame is part of the coroutine.
        let sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
        let sa_sigaction = on_recall as *const () as usize;
        let action = libc::sigaction { sa_sigaction, sa_flags, ..mem::zeroed() };
        sigaction(RECALL, &action, ptr::null_mut());
        libc::syscall(libc::SYS_tgkill, libc::getpid(), thread, RECALL);
    }
}

unsafe extern "C" fn on_recall(_: c_int, _: *mut libc::siginfo_t, context: *mut libc::ucontext_t) {
    align_stack();
    // SAFETY: the system passes a valid context, and `lend` keeps `EXIT` null except while its
    // coroutine runs on this thread.
    let (context, exit) = unsafe { (&mut *context, EXIT.get().as_ref()) };
    #[cfg(target_arch = "x86_64")]
    let address = context.uc_mcontext.gregs[libc::REG_RIP as usize] as u64;
    #[cfg(target_arch = "aarch64")]
    let address = context.uc_mcontext.pc;
    if let Some(exit) = exit.filter(|_| is_generated(address)) {
        let fault_exit = replace_fault_exit(ptr::null());
        exit.suspend(());
        replace_fault_exit(fault_exit);
        // Returning would give this thread the alternate signal stack of the program's.
        context.uc_stack.ss_flags = libc::SS_DISABLE;
    }
}

/// Whether an address is in none of the objects that the loader has mapped.
fn is_generated(mut address: u64) -> bool {
    unsafe extern "C" fn holds(info: *mut libc::dl_phdr_info, _: usize, at: *mut c_void) -> c_int {
        // SAFETY: the loader describes a mapped object, and `at` points to the address.
        let (offset, segments) = unsafe {
            let offset = at.cast::<u64>().read().wrapping_sub((*info).dlpi_addr);
            (offset, slice::from_raw_parts((*info).dlpi_phdr, (*info).dlpi_phnum.into()))
        };
        segments.iter().any(|it| offset.wrapping_sub(it.p_vaddr) < it.p_memsz).into()
    }
    // SAFETY: `holds` expects this address. The loader's lock is recursive, and held only briefly.
    unsafe { libc::dl_iterate_phdr(Some(holds), (&raw mut address).cast()) == 0 }
}
