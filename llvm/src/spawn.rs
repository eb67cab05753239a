//! Starts a process that the program around us cannot notice.
//!
//! An ordinary child would raise `SIGCHLD` and be reaped by the program's `wait`. So, as in a
//! double fork, an intermediate process starts it and exits. If the program adopts orphans, as
//! process 1 does, the intermediate stays to reap it instead. The intermediate is a `clone` with no
//! exit signal, which `wait` ignores. Both share our memory as with `vfork`, so that no page is
//! copied and no `atfork` handler runs; until `execve` they make only system calls.
//!
//! The socket to the process is in a table of descriptors apart from the program's, which therefore
//! cannot close it, reuse its number or pass it to a child.

use std::ffi::{CString, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::thread::{self, Scope, ScopedJoinHandle};
use std::{fs, io, iter, panic, ptr};

const STACK_SIZE: usize = 64 << 10;
const BORROW_MEMORY: c_int = libc::CLONE_VM | libc::CLONE_VFORK;

unsafe extern "C" {
    /// `clone`, under the name that ThreadSanitizer does not intercept: it would take it for
    /// `fork`.
    fn __clone(
        run: extern "C" fn(*mut c_void) -> c_int,
        stack: *mut c_void,
        flags: c_int,
        argument: *mut c_void,
        ...
    ) -> c_int;
}

/// What the clones share with us.
struct Shared {
    arguments: Vec<*const c_char>,
    environment: Vec<*const c_char>,
    /// Our end of the socket, and the process's.
    ends: [RawFd; 2],
    program_adopts: bool,
    /// The top of the second clone's stack.
    stack: *mut c_void,
    failure: Option<io::Error>,
}

/// Runs `program argument` in a session of its own, and has `talk` use the other end of its
/// standard streams. The process must exit soon after that end closes.
///
/// # Safety
///
/// `talk` runs with its own table of descriptors, and must use none that is open now.
pub unsafe fn detached<T: Send>(
    program: &Path,
    argument: &str,
    environment: &[CString],
    talk: impl FnOnce(UnixStream) -> T + Send,
) -> io::Result<T> {
    let arguments = [CString::new(program.as_os_str().as_bytes())?, CString::new(argument)?];
    let with_own_descriptors = || {
        // SAFETY: this thread is new, and the caller vouches for `talk`.
        unsafe { unshare_descriptors() };
        // Copies are numbered above the standard streams, which the process's end will replace.
        let (ours, theirs) = UnixStream::pair()
            .and_then(|(ours, theirs)| Ok((ours.try_clone()?, theirs.try_clone()?)))?;
        let (arguments, our_end) = (&arguments, ours.as_raw_fd());
        thread::scope(|scope| {
            // SAFETY: a thread from `spawn` blocks all signals.
            let starter =
                spawn(scope, move || unsafe { start(arguments, environment, our_end, theirs) })?;
            let outcome = talk(ours);
            join(starter).map(|()| outcome)
        })
    };
    thread::scope(|scope| join(spawn(scope, with_own_descriptors)?))
}

/// Starts a thread that takes no signals.
fn spawn<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    body: impl FnOnce() -> T + Send + 'scope,
) -> io::Result<ScopedJoinHandle<'scope, T>> {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    let body = || {
        let _unseen = rouge_tsan::Unseen::begin();
        body()
    };
    // SAFETY: each set is filled before it is read, and the caller's mask is put back.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        let thread = thread::Builder::new().name("rouge-llvm".into()).spawn_scoped(scope, body);
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut());
        thread
    }
}

fn join<T>(thread: ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|payload| panic::resume_unwind(payload))
}

/// Gives this thread, and those that it starts, an empty table of descriptors. Before Linux 5.9
/// that fails, and they keep the program's.
///
/// # Safety
///
/// This thread must use no descriptor that is open now.
unsafe fn unshare_descriptors() {
    // SAFETY: the other threads keep their descriptors, and the caller gives up this one's.
    unsafe { libc::syscall(libc::SYS_close_range, 0, u32::MAX, libc::CLOSE_RANGE_UNSHARE) };
}

/// Whether orphans become this process's children.
fn adopts_orphans() -> bool {
    let mut is_subreaper: c_int = 0;
    // SAFETY: it writes one number through the pointer.
    unsafe { libc::prctl(libc::PR_GET_CHILD_SUBREAPER, &raw mut is_subreaper) };
    is_subreaper != 0 || std::process::id() == 1
}

/// Runs the intermediate to its end.
///
/// # Safety
///
/// The calling thread must block all signals.
unsafe fn start(
    arguments: &[CString],
    environment: &[CString],
    ours: RawFd,
    theirs: UnixStream,
) -> io::Result<()> {
    let mut stacks = [(); 2].map(|()| vec![0u128; STACK_SIZE / size_of::<u128>()]);
    let [first, second] = stacks.each_mut().map(|stack| stack.as_mut_ptr_range().end.cast());
    let mut shared = Shared {
        arguments: pointers(arguments),
        environment: pointers(environment),
        ends: [ours, theirs.as_raw_fd()],
        program_adopts: adopts_orphans(),
        stack: second,
        failure: None,
    };
    // SAFETY: this thread sleeps until the intermediate exits, and that sleeps until the helper
    // calls `execve`, so one at a time uses `shared`. No signal handler can run on the borrowed
    // memory.
    unsafe {
        let mut clone =
            |signal| __clone(intermediate, first, BORROW_MEMORY | signal, (&raw mut shared).cast());
        // qemu-user cannot make a child that has no exit signal.
        match [0, libc::SIGCHLD].into_iter().map(&mut clone).find(|&child| child != -1) {
            Some(child) => libc::waitpid(child, ptr::null_mut(), libc::__WALL),
            None => return Err(io::Error::last_os_error()),
        };
    }
    shared.failure.map_or(Ok(()), Err)
}

fn pointers(strings: &[CString]) -> Vec<*const c_char> {
    strings.iter().map(|string| string.as_ptr()).chain(iter::once(ptr::null())).collect()
}

extern "C" fn intermediate(argument: *mut c_void) -> c_int {
    let shared = argument.cast::<Shared>();
    // SAFETY: `start` lends us a `Shared`, and a second stack.
    unsafe {
        if __clone(become_helper, (*shared).stack, BORROW_MEMORY | libc::SIGCHLD, argument) == -1 {
            (*shared).failure = Some(io::Error::last_os_error());
        } else if (*shared).failure.is_some() || (*shared).program_adopts {
            (*shared).ends.into_iter().for_each(|end| _ = libc::close(end));
            libc::wait(ptr::null_mut());
        }
        // Returning would end just the thread. qemu-user then takes a lock that it may have copied
        // while another thread held it.
        libc::syscall(libc::SYS_exit_group, 0) as c_int
    }
}

extern "C" fn become_helper(argument: *mut c_void) -> c_int {
    // SAFETY: `intermediate` lends us a `Shared`, whose lists are of C strings and end in null.
    unsafe {
        let shared = &mut *argument.cast::<Shared>();
        libc::setsid();
        for stream in [libc::STDIN_FILENO, libc::STDOUT_FILENO, libc::STDERR_FILENO] {
            libc::dup2(shared.ends[1], stream);
        }
        libc::execve(shared.arguments[0], shared.arguments.as_ptr(), shared.environment.as_ptr());
        shared.failure = Some(io::Error::last_os_error());
    }
    1
}

/// Drops what a process from [`detached`] inherited from the program: the blocked signals,
/// and any descriptors, which would keep its pipes and locks open. A crash leaves no core file.
///
/// # Safety
///
/// Nothing in the process may own a descriptor other than the standard streams.
pub unsafe fn reset_inherited_state() {
    let names = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let open: Vec<RawFd> = names.filter_map(|fd| fd.file_name().to_str()?.parse().ok()).collect();
    let mut none = MaybeUninit::uninit();
    // SAFETY: the caller promises that nothing owns those descriptors.
    unsafe {
        open.into_iter().filter(|&fd| fd > libc::STDERR_FILENO).for_each(|fd| _ = libc::close(fd));
        libc::sigemptyset(none.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, none.as_ptr(), ptr::null_mut());
        libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
    }
}
