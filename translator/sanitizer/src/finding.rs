//! What the checker has to say.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A bug. `Place` says where in the kernel something happened: at first, by its line of PTX
/// and those of the calls that led there.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding<Place = Vec<u32>> {
    pub kind: Kind,
    /// What is wrong, in a few words.
    pub summary: String,
    /// What the threads did. The one that showed the bug comes first.
    pub steps: Vec<Step<Place>>,
    /// The memory that it concerns.
    pub memory: Vec<Memory>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    OutOfBounds,
    UseAfterFree,
    Misaligned,
    HostPointer,
    Uninitialized,
    /// It was copied to the host.
    UnwrittenOutput,
    Race,
    /// The result of asynchronous work was used too early.
    MissingWait,
    Barrier,
    WarpMask,
    Deadlock,
    Leak,
    // The rest are errors that CUDA returned, and that the program may have ignored.
    /// An `assert` failed in a kernel.
    Assert,
    /// Any other sticky error.
    Fault,
    Launch,
    /// A module was refused.
    Load,
    /// A copy of the CUDA runtime could not be rebound, so its kernels do not run.
    Runtime,
}

/// One thing that was done: by one thread of a kernel, if it names one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step<Place = Vec<u32>> {
    /// As in "read of 4 bytes".
    pub action: String,
    pub block: Option<[u32; 3]>,
    pub thread: Option<[u32; 3]>,
    pub place: Place,
}

/// An allocation or a variable.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Memory {
    /// As in "shared variable".
    pub what: String,
    /// Its name in the PTX, if it has one.
    pub name: Option<String>,
    /// Where it starts, unless that is in a window.
    pub address: Option<u64>,
    pub size: u64,
    /// How far from its start the access was, if there was one.
    pub offset: Option<i64>,
}

impl Kind {
    /// Whether a correct program may have it.
    pub fn is_warning(self) -> bool {
        matches!(self, Kind::Leak | Kind::UnwrittenOutput)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

impl<Place> Finding<Place> {
    /// The same, with its places told in another way.
    pub fn map_places<New>(self, map: impl Fn(Place) -> New) -> Finding<New> {
        let Finding { kind, summary, steps, memory } = self;
        let step = |Step { action, block, thread, place }| Step {
            action,
            block,
            thread,
            place: map(place),
        };
        Finding { kind, summary, steps: steps.into_iter().map(step).collect(), memory }
    }
}
