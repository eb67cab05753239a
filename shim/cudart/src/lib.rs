//! Finds the functions of a static CUDA runtime in a stripped file, and reads no instruction.
//!
//! `libcudart_static.a` is one object with every public function in one `.text`, so a linker moves
//! it whole. Stripping keeps the unwind table, which has each function's start and length. Those
//! extents, over 1,500 of them, identify the release and its place, and only a match of them all
//! counts. A [`Table`] then says which extent is which function.

mod archive;
mod fingerprint;
mod table;
mod toolkits;
mod unwind;

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use rouge_cache::{Cache, Key};

pub use archive::{ArchiveError, Release};
pub use table::{Function, Table};
pub use unwind::UnwindTable;

/// The releases of `releases.txt`.
pub static SHIPPED: LazyLock<Table> =
    LazyLock::new(|| Table::parse(include_str!("../releases.txt")).expect("a valid table"));

/// Whether a TLS segment with this size and alignment could hold a runtime's thread-local page.
/// Hardly anything else has one, so this rejects a file by its program headers alone.
pub fn could_hold_runtime(tls_size: u64, tls_alignment: u64) -> bool {
    tls_size >= 4096 && tls_alignment >= 4096
}

/// The public functions of each runtime in `file`, an executable or a library that is at `path`.
///
/// A release that is not in `releases.txt` is learned from an archive on this machine, and cached.
pub fn find(path: &Path, file: &[u8]) -> Option<Vec<Function>> {
    let unwind = UnwindTable::parse(file)?;
    SHIPPED.find(&unwind).or_else(|| find_or_learn(path, &unwind))
}

fn find_or_learn(path: &Path, unwind: &UnwindTable) -> Option<Vec<Function>> {
    let (cache, key) = (Cache::from_env(), Key::of([table::HEADING]));
    let cached = cache.get(&key).and_then(|text| Table::parse(str::from_utf8(&text).ok()?));
    let mut learned = cached.unwrap_or_default();
    learned.find(unwind).or_else(|| {
        let read = |archive| Release::from_archive(&fs::read(archive).ok()?).ok();
        let is_there = |release: &Release| release.fingerprint.matches(unwind).next().is_some();
        learned.add("learned", toolkits::archives(path).filter_map(read).find(is_there)?).ok()?;
        cache.put(&key, learned.to_string().as_bytes());
        learned.find(unwind)
    })
}
