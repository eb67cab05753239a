//! The device's part in `rouge check`.
//!
//! The command turns it on through the environment. Kernels are then compiled with probes, the
//! checker is told of all [`memory`], and what it finds goes to the [`JOURNAL`], as do [`leaks`].

mod exit;
mod leaks;
mod memory;
mod observer;

use std::sync::LazyLock;

use rouge_ptx::Place;
pub use rouge_translator::check::{Checks, Finding, Kind, Memory, Step};
use serde::{Deserialize, Serialize};

pub(crate) use self::leaks::report as report_leaks;
pub(crate) use self::memory::{Watch, note_write, red_zone};
pub(crate) use self::observer::{Said, inspect, note_bad_free, note_failure};
use crate::journal::Journal;

/// Takes [`Note`]s.
pub static JOURNAL: Journal = Journal::new("ROUGE_CHECK_JOURNAL");

/// Holds a [`Selection`], as JSON.
pub const SELECTION_VARIABLE: &str = "ROUGE_CHECK_SELECTION";

/// What to look for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Selection {
    pub kernels: Checks,
    pub leaks: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Note {
    /// A kernel has run with its checks, for the first time in this process.
    Checked { kernel: String },
    /// The kernel is named as in the PTX. A leak has none.
    Found { kernel: Option<String>, finding: Finding<Place> },
    /// Something went unchecked.
    Shortfall(String),
}

/// What this process looks for, if it is checked at all.
fn selection() -> Option<Selection> {
    static SELECTION: LazyLock<Option<Selection>> = LazyLock::new(|| {
        JOURNAL.folder()?;
        serde_json::from_str(&std::env::var(SELECTION_VARIABLE).ok()?).ok()
    });
    *SELECTION
}

/// The checks that kernels are compiled with, if there are any.
pub(crate) fn checks() -> Option<Checks> {
    selection().map(|it| it.kernels).filter(|&checks| checks != Checks::default())
}
