//! Finds a kernel's bugs as it runs.
//!
//! A [`pass`] puts a *probe* beside each access, barrier, collective and fence, and describes their
//! *sites* in a [`Metadata`]. Probes are vectorised with the rest, so one call covers a whole
//! strand. They change nothing: a bad access still happens, and so one run shows what lies beyond
//! it.
//!
//! A probe calls the [`checker`] of its block, which consults the [`shadow`] of the memory that the
//! [`AllocationMap`] lists, and tells its launch's [`LaunchChecker`] of each [`Finding`]. Most
//! accesses never get that far. The checker leaves each site a
//! [`SafeRange`](rouge_ir::abi::SafeRange), a range in which it has nothing to learn, and compiled
//! code tests that first.

mod allocation_map;
mod checker;
mod finding;
mod footprint;
mod history;
mod launch;
mod livelock;
mod metadata;
pub mod pass;
mod pool;
mod release_set;
mod shadow;
mod window;

pub use allocation_map::{AllocationMap, Label, Region};
pub use finding::{Finding, Kind, Memory, Step};
pub use footprint::{Manner, Use};
pub use launch::Observer;
pub use metadata::{Checks, Metadata};
pub use pool::LaunchChecker;
