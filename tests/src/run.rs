//! Runs commands on Rouge, apart from the user's settings and cache, and never for ever.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

/// A command that takes this long is taken to hang.
const PATIENCE: Duration = Duration::from_secs(600);

/// Rouge on the CPU device, with an empty cache that the commands made here share.
pub struct Rouge {
    home: TempDir,
}

impl Rouge {
    /// A fresh one. Its files last as long as it does.
    pub fn new() -> Rouge {
        Rouge { home: tempfile::tempdir().expect("a temporary folder") }
    }

    /// A folder for the test's own files.
    pub fn home(&self) -> &Path {
        self.home.path()
    }

    /// Its `ROUGE_CACHE_DIR`.
    pub fn cache(&self) -> PathBuf {
        self.home().join("cache")
    }

    /// Writes a file in [`Rouge::home`], and returns its path.
    pub fn file(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.home().join(name);
        fs::write(&path, contents).expect("a temporary file");
        path
    }

    /// `LD_PRELOAD=librouge.so program`
    pub fn preload(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.command(program);
        command.env("LD_PRELOAD", crate::library());
        command
    }

    /// `rouge arguments`
    pub fn cli(&self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
        let mut command = self.command(crate::cli());
        command.args(arguments);
        command
    }

    /// `program`, with these settings but no preload.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars_os() {
            let is_ours = name.as_encoded_bytes().starts_with(b"ROUGE_");
            if is_ours && name != "ROUGE_LLVM" {
                command.env_remove(name);
            }
        }
        command.env("ROUGE_DEVICES", "cpu").env("ROUGE_CACHE_DIR", self.cache());
        command
    }
}

impl Default for Rouge {
    fn default() -> Rouge {
        Rouge::new()
    }
}

/// What a command did.
#[derive(Clone, Debug)]
pub struct Output {
    /// How it ended.
    pub status: ExitStatus,
    /// What it printed.
    pub stdout: String,
    /// What it complained of, and Rouge's log.
    pub stderr: String,
}

/// Runs a command to its end.
pub trait Run {
    /// Whatever its exit status.
    fn finishes(&mut self) -> Output;

    /// Panics, showing all that it printed, unless it exits with 0.
    fn succeeds(&mut self) -> Output;
}

impl Run for Command {
    fn finishes(&mut self) -> Output {
        // Files, unlike pipes, neither fill up nor wait for the command's own children.
        let [stdout, stderr] = [(); 2].map(|()| tempfile::tempfile().expect("a temporary file"));
        let share = |file: &File| file.try_clone().expect("a file descriptor");
        let child = self.stdin(Stdio::null()).stdout(share(&stdout)).stderr(share(&stderr)).spawn();
        let mut child = child.unwrap_or_else(|error| panic!("{self:?}: {error}"));
        let start = Instant::now();
        while child.try_wait().expect("our own child").is_none() {
            if start.elapsed() > PATIENCE {
                _ = child.kill();
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        let status = child.wait().expect("our own child");
        Output { status, stdout: contents(stdout), stderr: contents(stderr) }
    }

    #[track_caller]
    fn succeeds(&mut self) -> Output {
        let output = self.finishes();
        let Output { status, stdout, stderr } = &output;
        assert!(status.success(), "{self:?}\n{status}\n-- stdout\n{stdout}\n-- stderr\n{stderr}");
        output
    }
}

fn contents(mut file: File) -> String {
    let mut bytes = Vec::new();
    file.rewind().and_then(|()| file.read_to_end(&mut bytes)).expect("a temporary file");
    String::from_utf8_lossy(&bytes).into_owned()
}
