//! Finds the `librouge.so` that belongs with this command.

use std::path::PathBuf;

use crate::Result;

/// Its real path. It lies beside the command, as in a build, or in `../lib`, as when installed.
pub fn find() -> Result<PathBuf> {
    let command = std::env::current_exe()?;
    let places = ["librouge.so", "../lib/librouge.so"].map(|path| command.with_file_name(path));
    let found = places.iter().find_map(|path| path.canonicalize().ok());
    let [beside, installed] = places.each_ref().map(|path| path.display());
    Ok(found.ok_or_else(|| format!("cannot find {beside} or {installed}"))?)
}
