//! Starts a process that the program around us cannot notice.
//!
//! An ordinary child would raise `SIGCHLD` and be reaped by the program's `wait`. So a go-between
//! starts the process and exits, leaving it an orphan. The go-between is a `clone` with no exit
//! signal, which `wait` passes over. Both borrow our memory as `vfork` does, so that no page is
//! copied and no `atfork` handler runs; until `execve` they make only system calls.

use std::ffi::{CString, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::{fs, io, iter, ptr};

const STACK_SIZE: usize = 64 << 10;
const BORROW_MEMORY: c_int = libc::CLONE_VM | libc::CLONE_VFORK;

/// What the clones share with us.
struct Plan {
    arguments: Vec<*const c_char>,
    environment: Vec<*const c_char>,
    socket: RawFd,
    /// The top of the second clone's stack.
    stack: *mut c_void,
    failure: Option<io::Error>,
}

/// Runs `program argument` in a session of its own, and returns the other end of its standard
/// streams.
pub fn detached(program: &Path, argument: &str, environment: &[CString]) -> io::Result<UnixStream> {
    let arguments = [CString::new(program.as_os_str().as_bytes())?, CString::new(argument)?];
    // Copies are numbered above the standard streams, even if the program has closed those.
    let (ours, theirs) = UnixStream::pair()
        .and_then(|(ours, theirs)| Ok((ours.try_clone()?, theirs.try_clone()?)))?;
    let mut stacks = [(); 2].map(|()| vec![0u128; STACK_SIZE / size_of::<u128>()]);
    let [first, second] = stacks.each_mut().map(|stack| stack.as_mut_ptr_range().end.cast());
    let mut plan = Plan {
        arguments: pointers(&arguments),
        environment: pointers(environment),
        socket: theirs.as_raw_fd(),
        stack: second,
        failure: None,
    };
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: this thread sleeps until the go-between exits, and that sleeps until the helper calls
    // `execve`, so one at a time uses the plan. No signal handler can run on the borrowed memory.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        match libc::clone(go_between, first, BORROW_MEMORY, (&raw mut plan).cast()) {
            -1 => plan.failure = Some(io::Error::last_os_error()),
            child => _ = libc::waitpid(child, ptr::null_mut(), libc::__WCLONE),
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut());
    }
    plan.failure.map_or(Ok(ours), Err)
}

fn pointers(strings: &[CString]) -> Vec<*const c_char> {
    strings.iter().map(|string| string.as_ptr()).chain(iter::once(ptr::null())).collect()
}

extern "C" fn go_between(argument: *mut c_void) -> c_int {
    let plan = argument.cast::<Plan>();
    // SAFETY: `detached` lends us the plan, and a second stack.
    unsafe {
        if libc::clone(become_helper, (*plan).stack, BORROW_MEMORY | libc::SIGCHLD, argument) == -1
        {
            (*plan).failure = Some(io::Error::last_os_error());
        } else if (*plan).failure.is_some() {
            libc::wait(ptr::null_mut());
        }
    }
    0
}

extern "C" fn become_helper(argument: *mut c_void) -> c_int {
    // SAFETY: `go_between` lends us the plan, whose lists are of C strings and end in null.
    unsafe {
        let plan = &mut *argument.cast::<Plan>();
        libc::setsid();
        for stream in [libc::STDIN_FILENO, libc::STDOUT_FILENO, libc::STDERR_FILENO] {
            libc::dup2(plan.socket, stream);
        }
        libc::execve(plan.arguments[0], plan.arguments.as_ptr(), plan.environment.as_ptr());
        plan.failure = Some(io::Error::last_os_error());
    }
    1
}

/// Lets go of what a process from [`detached`] still has of the program's: its descriptors, which
/// would keep its pipes and locks open, and the blocked signals. A crash leaves no core file.
pub fn shed_inheritance() {
    let names = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let open: Vec<RawFd> = names.filter_map(|fd| fd.file_name().to_str()?.parse().ok()).collect();
    let mut none = MaybeUninit::uninit();
    // SAFETY: the process has only just started, so nothing in it owns those descriptors.
    unsafe {
        open.into_iter().filter(|&fd| fd > libc::STDERR_FILENO).for_each(|fd| _ = libc::close(fd));
        libc::sigemptyset(none.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, none.as_ptr(), ptr::null_mut());
        libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
    }
}
