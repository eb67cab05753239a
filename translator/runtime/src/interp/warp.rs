//! A warp while it runs.

use rouge_ir::abi::{Status, WARP};

use super::{Interpreter, Lanes, Register};
use crate::block::Block;
use crate::waits::Waiting;
use crate::{FaultKind, lanes};

pub(super) struct Warp<'w, 'b> {
    pub interpreter: &'w Interpreter,
    pub block: &'w mut Block<'b>,
    pub registers: &'w mut [Lanes],
    /// The thread that is lane 0.
    pub first: usize,
}

impl<'w, 'b> Warp<'w, 'b> {
    /// # Safety
    /// As for [`Interpreter::run`], and nothing else may use the block's state while the warp
    /// lives. The warp's safe methods rely on both.
    pub unsafe fn new(
        interpreter: &'w Interpreter,
        block: &'w mut Block<'b>,
        index: usize,
    ) -> Self {
        let count = interpreter.register_count;
        let offset = interpreter.registers_offset + (index * count * size_of::<Lanes>()) as u32;
        // SAFETY: `Interpreter::new` set this range aside for the warp, and the caller has it
        // alone.
        let registers = unsafe { block.state(offset, count) };
        Warp { interpreter, block, registers, first: index * WARP as usize }
    }

    pub fn waiting(&mut self) -> Waiting<'_> {
        // SAFETY: the warp holds no part of the state but its registers, and the result borrows it.
        unsafe { self.block.waiting() }
    }

    pub fn fill(&mut self, register: Register, mask: u32, mut value: impl FnMut(usize) -> u64) {
        let values = &mut self.registers[register];
        lanes(mask).for_each(|lane| values[lane] = value(lane));
    }

    /// Runs the warp's collectives that have all their lanes.
    pub fn settle(&mut self) -> Result<(), Status> {
        // SAFETY: as in `waiting`, and the caller of `Warp::new` vouches for the addresses.
        unsafe { self.block.settle_warp(&mut self.block.waiting(), self.first / WARP as usize) };
        self.check_accesses()
    }

    /// Stops at a routine's bad access, while the cursor is still there.
    pub fn check_accesses(&self) -> Result<(), Status> {
        match self.block.progress.fault.as_ref().map(|fault| fault.kind) {
            Some(FaultKind::MisalignedAddress | FaultKind::OutOfBounds) => Err(Status::Trap),
            _ => Ok(()),
        }
    }
}
