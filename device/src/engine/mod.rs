//! Runs a graph of tasks on a bounded number of threads. It knows nothing of CUDA.
//!
//! A [`Task`] starts when those that it comes after are done. Its work is a [`Job`], which several
//! threads may share, or a callback, which may block and so has a thread apart.

mod callbacks;
mod enclosure;
mod scheduler;
mod signals;
mod task;

pub(crate) use enclosure::{enclose, enclose_trapping};
pub(crate) use scheduler::{Engine, Turn};
pub(crate) use signals::with_all_blocked;
pub(crate) use task::{Job, Task, Tasks, Work};
