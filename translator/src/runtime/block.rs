//! A block while it runs: what its code's calls to the runtime have to work with.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::slice;

use cranelift_entity::EntityRef;

use super::barriers::Barriers;
use super::float_mode::with_flushing;
use super::waits::Waiting;
use super::{Caller, Code, Fault, FaultKind, Launch};
use crate::abi::{Context, Layout, Row, Settled};
use crate::check::{Inspection, Inspector};
use crate::ir;

/// Its context comes first, so that a pointer to one is a pointer to the other.
#[repr(C)]
pub(crate) struct Block<'a> {
    pub context: Context,
    pub(super) code: &'a Code,
    pub launch: &'a Launch<'a>,
    pub(super) progress: &'a mut Progress,
    pub(super) inspection: Option<&'a Inspection>,
}

/// What the runtime keeps for a block, even while it has yielded.
#[derive(Default)]
pub(super) struct Progress {
    /// The first thing that went wrong.
    pub fault: Option<Fault>,
    pub barriers: Barriers,
    /// Room for the operands of a collective that was waited for.
    pub rows: Vec<Row>,
    /// Who answers its probes, if it has any.
    pub inspector: Option<Inspector>,
}

impl<'a> Block<'a> {
    pub fn layout(&self) -> &'a Layout {
        &self.code.layout
    }

    /// Records a fault, unless there has been one.
    pub fn fail(&mut self, fault: Fault) {
        self.progress.fault.get_or_insert(fault);
    }

    pub fn caller(&self, thread: u32) -> Caller {
        Caller { ctaid: self.context.ctaid, tid: self.launch.tid(thread) }
    }

    /// Part of the block's state.
    ///
    /// # Safety
    /// It must be aligned, must hold integers, and must have no other user while the slice lives.
    pub unsafe fn state<'s, T>(&self, offset: u32, len: usize) -> &'s mut [T] {
        assert!(offset as usize + len * size_of::<T>() <= self.layout().state_size as usize);
        // SAFETY: the range is within the mapping, and the caller promises the rest.
        unsafe { slice::from_raw_parts_mut(self.context.state.add(offset as usize).cast(), len) }
    }

    /// Does what [`Context::invoke`] says.
    ///
    /// # Safety
    /// The routine uses whatever addresses it is given. Nothing else may be using the rows.
    pub unsafe fn invoke(&mut self, routine: ir::Routine, first: u32, mask: u64) {
        let (code, index) = (self.code, routine.index());
        let data = &code.layout.routines[index];
        // SAFETY: the state starts with the rows, and the caller promises the rest.
        unsafe {
            let rows = self.state(0, data.args.len() + data.results.len());
            code.routines[index].run(self, data, rows, first, mask);
        }
    }

    /// Evaluates a pure routine with one result.
    pub fn eval(&self, routine: ir::Routine, args: &[u64]) -> u64 {
        self.code.routines[routine.index()].eval(args)
    }

    /// The threads that wait, and their operands.
    ///
    /// # Safety
    /// Nothing else may use those parts of the state while the result lives.
    pub unsafe fn waiting(&mut self) -> Waiting<'_> {
        let (code, layout) = (self.code, self.layout());
        let (threads, capacity) = (self.launch.threads() as usize, layout.capacity as usize);
        // SAFETY: the layout keeps these apart, and the caller promises the rest.
        let (points, ready, exchange) = unsafe {
            (
                self.state(layout.resume_points, threads),
                self.state(layout.ready, code.waits.regions().div_ceil(64)),
                self.state(layout.exchange, code.waits.operands() * capacity),
            )
        };
        Waiting { code, points, ready, exchange, progress: self.progress }
    }

    /// [`Context::invoke`].
    pub(super) unsafe extern "C" fn invoke_from_code(
        context: *mut Context,
        routine: u32,
        first: u32,
        mask: u64,
    ) {
        // SAFETY: compiled code passes back the block that it was entered with, and is suspended.
        unsafe {
            let block = &mut *context.cast::<Block>();
            block.catching(|block| block.invoke(ir::Routine::from_u32(routine), first, mask));
        }
    }

    /// [`Context::settle`].
    pub(super) unsafe extern "C" fn settle_from_code(context: *mut Context) -> u32 {
        // SAFETY: compiled code passes back the block that it was entered with, and is suspended.
        let settled =
            unsafe { (*context.cast::<Block>()).catching(|block| block.waiting().settle()) };
        settled.unwrap_or(Settled::Stuck) as u32
    }

    /// Runs a callback in the default floating-point mode. Turns a panic, which cannot unwind
    /// through compiled code, into a fault.
    fn catching<T>(&mut self, run: impl FnOnce(&mut Self) -> T) -> Option<T> {
        let flushes = self.code.layout.flushes;
        let caught = || catch_unwind(AssertUnwindSafe(|| run(self))).ok();
        let result = if flushes { with_flushing(false, caught) } else { caught() };
        if result.is_none() {
            self.fail(Fault::new(FaultKind::Internal, "a routine of the runtime panicked"));
        }
        result
    }
}
