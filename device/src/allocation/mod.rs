//! The ranges of memory that the program knows of, each found by any address in it.

mod ipc;
mod kind;
mod map;
mod physical;
mod pool;
mod reach;
mod retiring;
mod spares;

pub(crate) use ipc::Import;
pub use ipc::SharedHandle;
pub use kind::{Kind, Location};
pub use map::{Allocation, find};
pub(crate) use map::{
    MapEntry, Origin, all_allocations, has_guardable, remove, remove_owned, search, starting_at,
};
pub use physical::Physical;
pub(crate) use physical::{View, check_granular};
pub use pool::{Pool, PoolAttribute, Pools};
pub(crate) use pool::{empty_pools, trim_pools};
pub use reach::to_host;
pub(crate) use reach::{is_tolerated, report_host_fault, to_device};
pub(crate) use retiring::{retire, retiring_bias};
