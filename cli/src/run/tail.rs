//! Reads the journals in a folder, which may still be growing.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use rouge_device::journal;
use serde::de::DeserializeOwned;

/// How far each process's journal has been read.
#[derive(Default)]
pub struct Tail(BTreeMap<u32, u64>);

impl Tail {
    /// Shows `visit` each new record and the id of its process, one process after another.
    pub fn read<T: DeserializeOwned>(
        &mut self,
        folder: &Path,
        mut visit: impl FnMut(u32, T) -> io::Result<()>,
    ) -> io::Result<()> {
        for (process, path) in journals(folder)? {
            let (offset, mut line) = (self.0.entry(process).or_default(), Vec::new());
            let mut file = BufReader::new(File::open(path)?);
            file.seek(SeekFrom::Start(*offset))?;
            while file.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
                *offset += line.len() as u64;
                // A process that was killed may have left part of a line, before another had its
                // id.
                if let Ok(record) = serde_json::from_slice(&line) {
                    visit(process, record)?;
                }
                line.clear();
            }
        }
        Ok(())
    }
}

fn journals(folder: &Path) -> io::Result<BTreeMap<u32, PathBuf>> {
    let paths = fs::read_dir(folder)?.flatten().map(|entry| entry.path());
    let journals = paths.filter(|path| path.extension().is_some_and(|it| it == journal::EXTENSION));
    Ok(journals
        .filter_map(|path| Some((path.file_stem()?.to_str()?.parse().ok()?, path)))
        .collect())
}
