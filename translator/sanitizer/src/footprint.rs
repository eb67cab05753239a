//! The global memory that a launch has used, which the device compares with that of other work.

use std::ops::Range;
use std::sync::Arc;

use crate::Region;

/// How memory is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Manner {
    pub writes: bool,
    /// Whether it is atomic or volatile.
    pub is_strong: bool,
}

impl Manner {
    pub const READ: Manner = Manner { writes: false, is_strong: false };
    pub const WRITE: Manner = Manner { writes: true, is_strong: false };

    pub fn conflicts_with(self, other: Manner) -> bool {
        (self.writes || other.writes) && !(self.is_strong && other.is_strong)
    }
}

/// Some of the bytes of one region that one instruction used. There may have been more.
pub struct Use {
    pub region: Arc<Region>,
    pub ranges: Vec<Range<u64>>,
    pub manner: Manner,
    /// Whether it may be meant for the host to see while the kernel runs.
    pub is_signal: bool,
    /// The instruction's line of PTX, and those of the calls that led there.
    pub lines: Vec<u32>,
}

impl Use {
    /// Adds a range, and returns whether that only made the last one longer.
    pub fn add(&mut self, range: Range<u64>) -> bool {
        match self.ranges.last_mut() {
            Some(last) if (last.start..=last.end).contains(&range.start) => {
                let end = last.end.max(range.end);
                std::mem::replace(&mut last.end, end) < end
            }
            _ => {
                self.ranges.push(range);
                false
            }
        }
    }
}
