//! How a process tells the `rouge` command that started it what happened: lines of JSON, in a file
//! of its own, in a folder that a variable names.
//!
//! The file is opened for each record, which is appended in one write. So nothing is lost in a
//! crash, no lock is held across a fork, and a program may close every descriptor that it has.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Once, OnceLock};

use memmap2::MmapRaw;
use serde::Serialize;

/// A process's file is named by its id, with this extension.
pub const EXTENSION: &str = "jsonl";

/// One kind of journal, made to be a `static`.
pub struct Journal {
    variable: &'static str,
    folder: OnceLock<Option<PathBuf>>,
    first_error: Once,
}

impl Journal {
    /// The journal in the folder that `variable` names. It is read at the first use.
    pub const fn new(variable: &'static str) -> Journal {
        Journal { variable, folder: OnceLock::new(), first_error: Once::new() }
    }

    /// The variable that turns it on.
    pub const fn variable(&self) -> &'static str {
        self.variable
    }

    /// Its folder, or none if it is off.
    pub fn folder(&self) -> Option<&Path> {
        let named = || std::env::var_os(self.variable).filter(|it| !it.is_empty()).map(Into::into);
        self.folder.get_or_init(named).as_deref()
    }

    /// Adds a record, unless the journal is off.
    pub fn append(&self, record: &impl Serialize) {
        if let Some(Err(error)) = self.folder().map(|folder| append(folder, record)) {
            self.log_error(&error);
        }
    }

    /// Maps a file of zeros that every process shares which asks for it by this name. What they
    /// write there merges by itself, and outlasts a crash.
    pub(crate) fn map(&self, name: &str, size: usize) -> io::Result<MmapRaw> {
        let path = self.folder().ok_or(io::ErrorKind::NotFound)?.join(name);
        let file =
            File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        file.set_len(size as u64)?;
        MmapRaw::map_raw(&file)
    }

    /// Logs the first failure. A missing folder is not one: this process has outlived the command.
    pub(crate) fn log_error(&self, error: &io::Error) {
        if error.kind() != io::ErrorKind::NotFound {
            let variable = self.variable;
            self.first_error.call_once(|| tracing::error!("cannot write to ${variable}: {error}"));
        }
    }
}

fn append(folder: &Path, record: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(record)?;
    line.push(b'\n');
    let path = folder.join(format!("{}.{EXTENSION}", std::process::id()));
    File::options().create(true).append(true).open(path)?.write_all(&line)
}
