//! What a kernel is translated for, and the tables that say what its probes then mean.

use rouge_ir::Space;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Run,
    /// With the sanitizer's redzones and debug information, for the vectoriser alone.
    Check,
    /// With a probe for each thing that is [`Counted`], for strands of whole warps.
    Count,
}

/// What a probe stands for. Its operand is an address, or for a branch whether that is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counted {
    /// Its line of PTX.
    pub line: u32,
    pub operation: Operation,
    pub space: Space,
    /// The bytes for each lane.
    pub size: u32,
    /// The lanes that give an address, if it moves matrices.
    pub rows: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Operation {
    Load,
    Store,
    Atomic,
    Branch,
}
