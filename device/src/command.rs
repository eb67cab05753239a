//! The work that a stream can be given.
//!
//! A [`Command`] is checked when it is made, is cheap to clone, and can be run any number of
//! times. Each run gets its own state, from [`Command::work`].

use std::sync::Arc;

use crate::engine::Work;
use crate::kernel::Grid;
use crate::memory::Transfer;
use crate::{Condition, Context, Launch, Status, Word, profile};

/// A function of the program's. It is told of the context's fault, if there was one.
pub type HostFunction = Arc<dyn Fn(Option<Status>) + Send + Sync>;

#[derive(Clone)]
pub enum Command {
    /// Runs a kernel.
    Launch(Arc<Launch>),
    /// Copies or fills memory.
    Transfer(Transfer),
    /// Calls the program back, on a thread apart.
    Host(HostFunction),
    /// Stores a value, after everything before it is visible.
    Write(Word, u64),
    /// Holds the stream up until a word stands in this relation to a value.
    Wait(Word, Condition, u64),
    /// Does nothing, but keeps something alive until the work before it is done.
    Keep(Arc<dyn Send + Sync>),
}

impl Command {
    /// The work of one run. Tasks that it starts go in `queue`.
    pub(crate) fn work(&self, context: &Arc<Context>, queue: u64) -> Work {
        let context = context.clone();
        match self {
            Command::Launch(launch) => profile::grid_work(Grid::new(launch.clone(), queue), queue),
            Command::Transfer(transfer) => profile::transfer_work(transfer, context, queue),
            Command::Host(function) => {
                let function = function.clone();
                Work::Callback(Box::new(move || {
                    context.flush_output();
                    function(context.failure());
                }))
            }
            Command::Write(word, value) => word.signal(None, *value, context),
            Command::Wait(word, condition, value) => word.signal(Some(*condition), *value, context),
            Command::Keep(kept) => Work::keeping(kept.clone()),
        }
    }
}
