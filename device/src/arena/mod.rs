//! Raw memory from the operating system, in [`Block`]s that are charged to one budget.

mod bias;
mod block;
mod budget;
mod heap;
mod mapping;
mod quarantine;
mod ranges;
mod system;
mod tracking;

pub use bias::Address;
pub(crate) use bias::bias;
pub(crate) use block::{Arena, Block, INTERNAL};
pub(crate) use budget::Charge;
pub use budget::{available, total};
pub(crate) use heap::Heap;
pub use mapping::{ALIGNMENT, Access, HUGE_PAGE};
pub(crate) use mapping::{Mapping, PAGE, can_mirror, is_mapped, memory_file, page_size};
pub(crate) use tracking::{ALLOCATION_MAP, Tracked, note_output, note_write, red_zone};
