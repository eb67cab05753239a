//! Runs a command as a child, for the subcommands that have something to say when it has ended.
//!
//! To whoever started `rouge` it looks as `rouge run` does: signals reach the command, and `rouge`
//! ends as the command did. Its processes write [`Journal`]s in a private folder.

use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use rouge_device::journal::{self, Journal};
use serde::de::DeserializeOwned;
use tempfile::TempDir;

use super::signals::Relay;
use super::{Run, cannot_run};
use crate::Result;

/// A command that has ended.
pub struct Watched {
    /// How it ended. See [`end_as`](super::end_as).
    pub status: ExitStatus,
    /// If it did not start, the reason has been given.
    pub has_started: bool,
    folder: TempDir,
}

impl Run {
    /// Runs the command to its end with `journal` on, once `adjust` has added what else it needs.
    pub fn watch(&self, journal: &Journal, adjust: impl FnOnce(&mut Command)) -> Result<Watched> {
        let mut command = self.prepare()?;
        let private = Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("rouge-").permissions(private).tempdir();
        let folder = folder.map_err(|error| format!("cannot make a folder in TMPDIR: {error}"))?;
        adjust(command.env(journal.variable(), folder.path()));
        let relay = Relay::new(&mut command);
        let (status, has_started) = match command.spawn() {
            Ok(mut child) => (relay.until_end_of(&mut child)?, true),
            Err(error) => (cannot_run(&command, &error), false),
        };
        Ok(Watched { status, has_started, folder })
    }
}

impl Watched {
    /// Where its processes wrote. The folder is removed when this is dropped.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Shows `visit` each record and the id of its process, one process after another, in order.
    pub fn read<T: DeserializeOwned>(
        &self,
        mut visit: impl FnMut(u32, T) -> io::Result<()>,
    ) -> io::Result<()> {
        for (process, path) in self.journals()? {
            for line in BufReader::new(File::open(path)?).split(b'\n') {
                // A process that was killed may have left part of a line.
                if let Ok(record) = serde_json::from_slice(&line?) {
                    visit(process, record)?;
                }
            }
        }
        Ok(())
    }

    fn journals(&self) -> io::Result<Vec<(u32, PathBuf)>> {
        let paths = fs::read_dir(self.folder())?.flatten().map(|entry| entry.path());
        let mut journals: Vec<_> = paths
            .filter(|path| path.extension().is_some_and(|it| it == journal::EXTENSION))
            .filter_map(|path| Some((path.file_stem()?.to_str()?.parse().ok()?, path)))
            .collect();
        journals.sort();
        Ok(journals)
    }
}
