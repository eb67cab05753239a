//! Runs a graph of tasks on a bounded number of threads. It knows nothing of CUDA.
//!
//! A [`Task`] starts when its dependencies are done, and [`Queues`] orders tasks into queues. Its
//! work is a [`Job`], which several threads may share, or a callback, which may block and so runs
//! on a separate thread. [`isolate`] and [`trap`] turn a panic or a memory fault into an [`Abort`].

mod affinity;
mod exhaustion;
mod float_mode;
mod loan;
mod order;
mod queues;
mod ready;
mod scheduler;
mod signals;
mod slot;
mod spares;
mod stack;
mod task;
mod threads;

pub use affinity::{note_affinity_at_start, with_process_affinity};
pub use exhaustion::isolate_allocations;
pub use order::{Stamp, track_order};
pub use queues::{Queues, Throttle};
pub use scheduler::{Engine, WaitInCallback};
pub use signals::{on_expected_fault, on_first_fault, on_untrapped_fault, trap};
pub use spares::Spares;
pub use stack::{Abort, isolate};
pub use task::{Job, Task, Tasks, TimeSlice, Work};
pub use threads::BackgroundThread;
