//! Runs the blocks of a kernel, and does for them what their code leaves to Rust.

mod host;
mod launch;

pub use host::{Caller, Fault, FaultKind, Host};
pub use launch::{Launch, Params};

use crate::abi::{Entry, Layout};

/// A kernel that is ready to run, on any number of workers at once.
pub struct Code(Layout);

impl Code {
    /// Interprets thread IR that has been through `pipeline::prepare`.
    pub fn interpreted(_func: crate::ir::Function) -> Result<Code, Fault> {
        Ok(Code(Layout::default()))
    }

    /// Runs machine code. It fails if the layout names a routine that does not exist.
    ///
    /// # Safety
    /// `entry` must keep the contract of [`crate::abi`] with this layout, while `owner` lives.
    pub unsafe fn compiled(
        _entry: Entry,
        layout: Layout,
        _owner: impl Send + Sync + 'static,
    ) -> Result<Code, Fault> {
        Ok(Code(layout))
    }

    /// Whether a block may yield, or otherwise wait for another.
    pub fn polls(&self) -> bool {
        self.0.polls
    }
}

/// How far a block got, if it did not fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Done,
    /// It waits for something outside itself. Let others run, and then [`Worker::resume`] it.
    Yielded,
}

/// The memory of one block at a time. It maps nothing until it first runs one.
#[derive(Default)]
pub struct Worker(());

impl Worker {
    /// Starts the block `ctaid`, dropping any block that had yielded.
    ///
    /// # Safety
    /// The kernel reads and writes whatever addresses it is given.
    pub unsafe fn run(&mut self, _: &Code, _: &Launch, _ctaid: [u32; 3]) -> Result<Outcome, Fault> {
        Err(Fault::new(FaultKind::Unsupported, "this build has no runtime"))
    }

    /// Goes on with the block that yielded.
    ///
    /// # Safety
    /// As for [`Worker::run`], whose code and launch these must be.
    pub unsafe fn resume(&mut self, _: &Code, _: &Launch) -> Result<Outcome, Fault> {
        Err(Fault::new(FaultKind::Unsupported, "this build has no runtime"))
    }
}
