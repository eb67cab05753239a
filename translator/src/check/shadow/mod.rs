//! What is kept beside each byte of a region: whether it has been written, and who used it last.
//!
//! Workers share a shadow without locks. Two that reach one word within nanoseconds of each other
//! may each miss the other, but never see an access that did not happen.

mod records;
mod words;
mod written;

pub(super) use records::{Plane, Planes, Record, Records};
pub(super) use written::Written;
