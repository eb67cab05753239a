//! A kernel that is ready to run.

use super::routines::Routine;
use super::waits::Waits;
use super::{Fault, FaultKind};
use crate::abi::{Entry, Layout};
use crate::interp::Interpreter;
use crate::ir::Function;

/// A kernel that is ready to run, on any number of workers at once.
pub struct Code {
    pub(super) engine: Engine,
    pub(super) layout: Layout,
    /// What each of the layout's routines does.
    pub(super) routines: Vec<Routine>,
    pub(super) waits: Waits,
}

pub(super) enum Engine {
    Interpreted(Interpreter),
    Compiled { entry: Entry, _owner: Box<dyn Send + Sync> },
}

impl Code {
    /// Interprets thread IR that has been through [`prepare`](crate::pipeline::prepare).
    pub fn interpreted(func: Function) -> Result<Code, Fault> {
        let too_large =
            || Fault::new(FaultKind::OutOfMemory, "the kernel is too large to interpret");
        let (interpreter, layout) = Interpreter::new(&func).ok_or_else(too_large)?;
        Code::new(Engine::Interpreted(interpreter), layout)
    }

    /// Runs machine code. It fails if the layout names a routine or a region that does not exist.
    ///
    /// # Safety
    /// `entry` must keep the contract of [`crate::abi`] with this layout, while `owner` lives.
    pub unsafe fn compiled(
        entry: Entry,
        layout: Layout,
        owner: impl Send + Sync + 'static,
    ) -> Result<Code, Fault> {
        Code::new(Engine::Compiled { entry, _owner: Box::new(owner) }, layout)
    }

    fn new(engine: Engine, layout: Layout) -> Result<Code, Fault> {
        let routines = layout.routines.iter().map(Routine::resolve).collect::<Result<_, _>>()?;
        let damaged = || Fault::new(FaultKind::Internal, "the code's table of waits is damaged");
        Ok(Code { engine, waits: Waits::new(&layout).ok_or_else(damaged)?, layout, routines })
    }

    pub(crate) fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Whether a block may yield, or otherwise wait for another.
    pub fn polls(&self) -> bool {
        self.layout.polls
    }
}
