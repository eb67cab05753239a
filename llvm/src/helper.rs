//! Runs LLVM in a process of its own, which does one job and exits.
//!
//! The helper's standard streams are all one socket. It is sent a length and a request. It answers
//! with whatever LLVM prints, then a zero byte, then the reply, so a crash leaves its message
//! there. It exits as soon as the socket closes, unless it was asked to keep its result in the
//! cache: then it has [`GRACE`] to finish.

use std::ffi::CString;
use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, thread};

use rouge_cache::{Cache, Config, Key};
use serde::{Deserialize, Serialize};

use crate::{Error, Job, Library, search, spawn};

/// The argument that makes the helper's program call [`serve`].
pub const SUBCOMMAND: &str = "llvm-helper";

/// How long the helper may be silent before it is taken to have hung.
const TIMEOUT: Duration = Duration::from_secs(300);
/// How long it may outlive the program.
const GRACE: Duration = Duration::from_secs(60);
/// LLVM recurses along chains of instructions.
const STACK_SIZE: usize = 256 << 20;

/// What the helper answers.
pub type Reply = Result<Vec<u8>, Error>;

/// Called from another thread, which has none of the program's descriptors.
pub type Notice<'a> = &'a (dyn Fn() + Sync);

/// Where the helper stores a result, and the bytes that it puts before that.
#[derive(Serialize, Deserialize)]
pub struct CacheEntry {
    pub config: Config,
    pub key: Key,
    pub head: Vec<u8>,
}

impl CacheEntry {
    /// A cache that the user has removed meanwhile is not made again.
    fn store(self, result: &[u8]) {
        if self.config.folder.as_ref().is_some_and(|folder| folder.is_dir()) {
            Cache::new(self.config).put(&self.key, &[&self.head, result].concat());
        }
    }
}

/// A program that answers to [`SUBCOMMAND`].
#[derive(Clone, Debug)]
pub struct Helper {
    program: PathBuf,
    environment: Vec<CString>,
    enabled: Result<(), Error>,
}

impl Helper {
    /// Reads the environment now, since the program may be changing it when a job comes.
    pub fn new(program: PathBuf) -> Helper {
        let variables = env::vars_os().filter(|(name, _)| name != "LD_PRELOAD");
        let entries =
            variables.map(|(name, value)| [name.as_bytes(), value.as_bytes()].join(&b'='));
        let environment = entries.flat_map(CString::new).collect();
        Helper { program, environment, enabled: search::check_enabled() }
    }

    /// Whether `ROUGE_LLVM` turns it off.
    pub fn is_off(&self) -> bool {
        self.enabled.is_err()
    }

    /// The version and path of the libLLVM that it finds.
    pub fn describe(&self) -> Result<String, Error> {
        self.ask(None, None, &|| ()).map(|text| String::from_utf8_lossy(&text).into_owned())
    }

    pub fn compile(&self, job: &Job) -> Result<Vec<u8>, Error> {
        self.ask(Some(job), None, &|| ())
    }

    /// With an `entry`, the result is not lost if this process ends once the job has been `sent`.
    pub fn compile_and_keep(&self, job: &Job, entry: Option<CacheEntry>, sent: Notice) -> Reply {
        self.ask(Some(job), entry, sent)
    }

    fn ask(&self, job: Option<&Job>, entry: Option<CacheEntry>, sent: Notice) -> Reply {
        self.enabled.clone()?;
        // Only this thread can survive a failure to allocate so much.
        let request = postcard::to_stdvec(&(job, entry)).expect("plain data can be serialised");
        let talk = |socket| round_trip(socket, &request, TIMEOUT, sent);
        // SAFETY: `round_trip` uses only its socket.
        let reply = unsafe { spawn::detached(&self.program, SUBCOMMAND, &self.environment, talk) };
        reply.map_err(|error| {
            Error::Unavailable(format!("cannot start {}: {error}", self.program.display()))
        })?
    }
}

fn round_trip(mut socket: UnixStream, request: &[u8], timeout: Duration, on_sent: Notice) -> Reply {
    let mut answer = Vec::new();
    let mut exchange = || {
        socket.set_write_timeout(Some(timeout))?;
        socket.set_read_timeout(Some(timeout))?;
        let parts = [&request.len().to_ne_bytes(), request];
        let sent = parts.into_iter().try_for_each(|part| socket.write_all(part));
        on_sent();
        socket.read_to_end(&mut answer).and(sent)
    };
    if exchange().is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
        return Err(Error::Failed(format!("it gave no answer in {timeout:?}")));
    }
    let mut parts = answer.splitn(2, |&byte| byte == 0);
    let printed = String::from_utf8_lossy(parts.next().unwrap_or_default());
    parts.next().and_then(|reply| postcard::from_bytes(reply).ok()).unwrap_or_else(|| {
        let first_line = printed.lines().next().unwrap_or("it crashed");
        Err(Error::Failed(first_line.to_owned()))
    })
}

/// The helper's `main`: answers the one request on standard input.
///
/// # Safety
///
/// It closes every descriptor but the standard streams, so nothing may own one.
pub unsafe fn serve() -> io::Result<()> {
    // SAFETY: as the caller promises.
    unsafe { spawn::reset_inherited_state() };
    let mut socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut length = [0; size_of::<usize>()];
    socket.read_exact(&mut length)?;
    let mut request = vec![0; usize::from_ne_bytes(length)];
    socket.read_exact(&mut request)?;
    let (job, entry): (Option<Job>, Option<CacheEntry>) =
        postcard::from_bytes(&request).map_err(io::Error::other)?;
    let goes_on = entry.is_some();

    let mut replies = socket.try_clone()?;
    let worker = thread::Builder::new().stack_size(STACK_SIZE).spawn(move || {
        let reply: Reply = Library::find().and_then(|library| match job {
            Some(job) => library.compile(&job),
            None => Ok(library.to_string().into_bytes()),
        });
        if let (Some(entry), Ok(result)) = (entry, &reply) {
            entry.store(result);
        }
        let reply = postcard::to_extend(&reply, vec![0]).expect("plain data can be serialised");
        replies.write_all(&reply).and_then(|()| replies.shutdown(Shutdown::Write))
    })?;
    // The program closes its end when it has the reply, gives up, or exits.
    _ = socket.read(&mut [0]);
    if goes_on {
        // SAFETY: the signal only ends the process. A timed wait could need a lock that LLVM holds.
        unsafe {
            (libc::signal(libc::SIGALRM, libc::SIG_DFL), libc::alarm(GRACE.as_secs() as u32))
        };
        _ = worker.join();
    }
    // SAFETY: it does not return. Unlike `exit`, it takes no lock that a hung LLVM could hold.
    unsafe { libc::_exit(0) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failure(message: &str) -> Reply {
        Err(Error::Failed(message.into()))
    }

    #[test]
    fn a_silent_helper_is_given_up_on() {
        let (ours, _theirs) = UnixStream::pair().unwrap();
        let reply = round_trip(ours, &[], Duration::from_millis(1), &|| ());
        assert_eq!(reply, failure("it gave no answer in 1ms"));
    }

    #[test]
    fn a_dead_helper_is_quoted() {
        let (ours, mut theirs) = UnixStream::pair().unwrap();
        theirs.write_all(b"LLVM ERROR: Cannot select\nmore\n").unwrap();
        drop(theirs);
        assert_eq!(round_trip(ours, &[], TIMEOUT, &|| ()), failure("LLVM ERROR: Cannot select"));
    }

    #[test]
    fn a_missing_helper_is_named() {
        // SAFETY: `drop` uses only its socket.
        let started = unsafe { spawn::detached("/no/such/helper".as_ref(), SUBCOMMAND, &[], drop) };
        assert_eq!(started.unwrap_err().kind(), ErrorKind::NotFound);
    }
}
