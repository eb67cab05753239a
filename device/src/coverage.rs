//! The device's half of `rouge coverage`. A module's flags are a file that each process maps.

use std::io;

use memmap2::MmapRaw;
use rouge_translator::Coverage;
pub use rouge_translator::Point;
use serde::{Deserialize, Serialize};

use crate::journal::Journal;

/// Its records are [`Note`]s.
pub static JOURNAL: Journal = Journal::new("ROUGE_COVERAGE_DIR");

/// A module has been loaded.
#[derive(Serialize, Deserialize)]
pub struct Note<Points = Vec<Point>> {
    /// The name of the file that has a byte for each point.
    pub flags: String,
    pub points: Points,
}

pub fn is_on() -> bool {
    JOURNAL.folder().is_some()
}

/// Maps the flags of the module with this digest, unless it has none.
pub(crate) fn map_flags(
    digest: &blake3::Hash,
    Coverage { points, .. }: &Coverage,
) -> io::Result<Option<MmapRaw>> {
    if !is_on() || points.is_empty() {
        return Ok(None);
    }
    let flags = format!("{digest}.flags");
    let mapped = JOURNAL.map(&flags, points.len())?;
    JOURNAL.append(&Note { flags, points });
    Ok(Some(mapped))
}
