//! Starts threads that take none of the signals sent to the process, which are the program's.

use std::ffi::c_int;
use std::sync::mpsc::{Sender, channel};
use std::{io, mem};

use parking_lot::Mutex;
use rouge_tsan::Unseen;

use crate::affinity::with_process_affinity;

/// The signals that a bad memory access raises.
pub(crate) const FAULTS: [c_int; 2] = [libc::SIGSEGV, libc::SIGBUS];
/// The signal that takes a lent thread out of a kernel. Linux itself never raises it.
pub(crate) const RECALL: c_int = libc::SIGSTKFLT;

type Closure = Box<dyn FnOnce() + Send>;

/// A thread that runs closures in order. It starts with the first.
pub struct BackgroundThread {
    name: &'static str,
    queue: Mutex<Option<Sender<Closure>>>,
}

impl BackgroundThread {
    pub const fn new(name: &'static str) -> BackgroundThread {
        BackgroundThread { name, queue: Mutex::new(None) }
    }

    pub fn push(&self, closure: impl FnOnce() + Send + 'static) -> io::Result<()> {
        let queue = &mut *self.queue.lock();
        let sender = if let Some(sender) = queue { sender } else { queue.insert(self.start()?) };
        sender.send(Box::new(closure)).map_err(|_| io::Error::other("the thread has panicked"))
    }

    fn start(&self) -> io::Result<Sender<Closure>> {
        let (sender, receiver) = channel::<Closure>();
        spawn(self.name, || receiver.into_iter().for_each(|run| run()))?;
        Ok(sender)
    }
}

pub(crate) fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> io::Result<()> {
    // Callbacks expect as much stack as a main thread usually has.
    let builder = std::thread::Builder::new().name(name.into()).stack_size(8 << 20);
    let unseen = || {
        let _unseen = Unseen::begin();
        body()
    };
    apart_from_program(|| builder.spawn(unseen)).map(drop)
}

/// Runs `spawn` with the program's signals blocked, and on all the process's CPUs. New threads
/// inherit both.
pub(crate) fn apart_from_program<T>(spawn: impl FnOnce() -> T) -> T {
    let before = change_mask(libc::SIG_SETMASK, &signal_set(false));
    let result = with_process_affinity(spawn);
    change_mask(libc::SIG_SETMASK, &before);
    result
}

/// The set of [`FAULTS`], or else of the program's signals: all but those and [`RECALL`].
pub(crate) fn signal_set(faults: bool) -> libc::sigset_t {
    // SAFETY: zeros are a valid, empty `sigset_t`, and the calls only change the local set.
    unsafe {
        let mut set = mem::zeroed();
        if !faults {
            libc::sigfillset(&mut set);
            libc::sigdelset(&mut set, RECALL);
        }
        let change = if faults { libc::sigaddset } else { libc::sigdelset };
        FAULTS.into_iter().for_each(|signal| _ = change(&mut set, signal));
        set
    }
}

/// Changes this thread's signal mask, and returns the old one.
pub(crate) fn change_mask(how: c_int, set: &libc::sigset_t) -> libc::sigset_t {
    let mut before = *set;
    // SAFETY: both pointers are to valid sets.
    unsafe { libc::pthread_sigmask(how, set, &mut before) };
    before
}

/// Makes the function that it is in align its frame. Before version 8, qemu-user starts a signal
/// handler with a stack that is off by 8 bytes.
#[inline(always)]
pub(crate) fn align_stack() {
    #[repr(align(32))]
    struct Aligned(#[expect(dead_code)] u8);
    std::hint::black_box(&mut Aligned(0));
}

unsafe extern "C" {
    /// `sigaction`, under the name that sanitizers do not intercept. ThreadSanitizer would wrap a
    /// handler of ours, and lose track of the thread when that does not return.
    #[link_name = "__sigaction"]
    pub(crate) fn sigaction(
        signal: c_int,
        new: *const libc::sigaction,
        old: *mut libc::sigaction,
    ) -> c_int;
}
