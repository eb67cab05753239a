//! Loads, stores and atomics.
//!
//! Kernels race on memory by design, so every access here is one of the host's atomics. An address
//! must be aligned, as on a GPU, and an address in a window must lie within it.

use std::sync::atomic::Ordering::{self, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use rouge_ir::abi::{CONST_WINDOW, PARAM_WINDOW, SHARED_LEAD, SHARED_WINDOW, Status};
use rouge_ir::intrinsic::Action;
use rouge_ir::{Access, Atomic, Op, Order, Space, eval};

use super::Step;
use super::warp::Warp;
use crate::memory::{self, out_of_bounds};
use crate::{Fault, lanes};

/// Where a window lies among device addresses.
#[derive(Clone, Copy)]
pub(super) struct Window {
    start: u64,
    size: u64,
}

impl Window {
    pub fn to_generic(self, offset: u64) -> u64 {
        self.start.wrapping_add_signed((offset as i32).into())
    }

    pub fn offset_of(self, generic: u64) -> u64 {
        generic.wrapping_sub(self.start)
    }

    pub fn contains(self, generic: u64) -> bool {
        self.offset_of(generic) < self.size
    }
}

/// An aligned element of 1, 2, 4 or 8 bytes, at a host address. Only `Warp::cells` makes one.
#[derive(Clone, Copy)]
struct Cell {
    address: u64,
    bytes: u8,
}

/// Evaluates `$body` with `$atomic` as the host's atomic of a cell's size.
macro_rules! with_atomic {
    ($cell:expr, |$atomic:ident| $body:expr) => {
        with_atomic!($cell, $atomic, $body,
            1 => AtomicU8, 2 => AtomicU16, 4 => AtomicU32, _ => AtomicU64)
    };
    ($cell:expr, $atomic:ident, $body:expr, $($bytes:pat => $ty:ty),*) => {
        match $cell.bytes {$(
            $bytes => {
                // SAFETY: `Warp::cells` has checked the alignment, and the caller of `Warp::new`
                // vouches for the address.
                let $atomic = unsafe { <$ty>::from_ptr($cell.address as *mut _) };
                $body
            }
        )*}
    };
}

#[allow(clippy::useless_conversion, reason = "the widest atomic needs none")]
impl Cell {
    fn load(self, order: Ordering) -> u64 {
        with_atomic!(self, |atomic| atomic.load(order).into())
    }

    fn store(self, value: u64, order: Ordering) {
        with_atomic!(self, |atomic| atomic.store(value as _, order));
    }

    /// Replaces the value with a function of it, and gives the old one.
    fn update(self, new: impl Fn(u64) -> u64) -> u64 {
        with_atomic!(self, |atomic| atomic
            .update(SeqCst, SeqCst, |old| new(old.into()) as _)
            .into())
    }
}

impl Warp<'_, '_> {
    pub fn window(&self, space: Space, thread: usize) -> Window {
        let context = &self.block.context;
        let (start, size) = match space {
            Space::Shared => (context.shared.cast_const(), SHARED_WINDOW),
            Space::Const => (context.constants, CONST_WINDOW),
            Space::Param => (context.params, PARAM_WINDOW),
            Space::Local => {
                let stride = context.local_stride;
                (context.local.cast_const().wrapping_add(thread * stride as usize), stride)
            }
            Space::Generic | Space::Global | Space::State => unreachable!("{space:?} is no window"),
        };
        Window { start: context.device_address(start), size: size.into() }
    }

    pub fn access(&mut self, step: &Step, mask: u32) -> Result<(), Status> {
        lanes(mask).try_for_each(|lane| self.access_lane(step, lane)).map_err(|fault| {
            self.block.fail(fault);
            Status::Trap
        })?;
        if matches!(step.op, Op::Load(access) if access.order == Order::Volatile && access.space != Space::Local)
        {
            self.agree(step, mask);
        }
        Ok(())
    }

    /// Gives a lane that loaded from the address of the lane before it that lane's values, so that
    /// a warp which polls one word sees one value, as on a GPU.
    fn agree(&mut self, load: &Step, mask: u32) {
        for (before, lane) in lanes(mask).zip(lanes(mask).skip(1)) {
            if self.registers[load.args[0]][before] == self.registers[load.args[0]][lane] {
                for &result in &load.results {
                    self.registers[result][lane] = self.registers[result][before];
                }
            }
        }
    }

    fn access_lane(&mut self, step: &Step, lane: usize) -> Result<(), Fault> {
        let order =
            |access: Access, strong| if access.order == Order::Volatile { strong } else { Relaxed };
        let operands = &step.args[1..];
        match step.op {
            Op::Load(access) => {
                let skipped = (step.extent.start - access.offset) / i32::from(access.bytes);
                for (cell, &result) in self
                    .cells(Action::Read, access, step, lane)?
                    .zip(&step.results[skipped as usize..])
                {
                    self.registers[result][lane] = cell.load(order(access, Acquire));
                }
            }
            Op::Store(access) => {
                for (cell, &value) in self.cells(Action::Write, access, step, lane)?.zip(operands) {
                    cell.store(self.registers[value][lane], order(access, Release));
                }
            }
            Op::Atomic(atomic, access) => {
                for cell in self.cells(Action::Update, access, step, lane)? {
                    let operand = |index: usize| self.registers[operands[index]][lane];
                    let old = cell.update(|old| match atomic {
                        Atomic::Apply(op) => eval::binary(op, access.scalar(), old, operand(0)),
                        Atomic::Exchange => operand(0),
                        Atomic::CompareExchange if old == operand(0) => operand(1),
                        Atomic::CompareExchange => old,
                        Atomic::Combine { global, shared } => {
                            let is_shared = self
                                .window(Space::Shared, 0)
                                .contains(cell.address.wrapping_sub(self.block.launch.bias));
                            self.block
                                .eval(if is_shared { shared } else { global }, &[old, operand(0)])
                        }
                    });
                    self.registers[step.results[0]][lane] = old;
                }
            }
            op => unreachable!("{op:?} does not reach memory"),
        }
        Ok(())
    }

    /// The consecutive elements that a lane reaches.
    fn cells(
        &mut self,
        action: Action,
        Access { space, bytes, .. }: Access,
        step: &Step,
        lane: usize,
    ) -> Result<impl Iterator<Item = Cell> + use<>, Fault> {
        let (thread, size) = (self.first + lane, step.extent.len() as u64);
        let address =
            self.registers[step.args[0]][lane].wrapping_add_signed(step.extent.start.into());
        let mut access = memory::Access { action, space, address, size };
        if space.is_window() {
            let window = self.window(space, thread);
            let lead = if space == Space::Shared { SHARED_LEAD } else { 0 };
            if u64::from((address as u32).wrapping_add(lead)) + size > window.size + u64::from(lead)
            {
                self.block.memory().note(thread as u32, Some(access));
                let size =
                    if lead > 0 { self.block.launch.shared_limit } else { window.size as u32 };
                return Err(out_of_bounds(access, size));
            }
            (access.space, access.address) = (Space::Generic, window.to_generic(address));
        }
        // The front end lays parameters out, and moves them in pieces of any alignment.
        let align = if space == Space::Param { bytes.into() } else { 1 << size.trailing_zeros() };
        let start = self.block.memory().resolve(thread as u32, access, align)?;
        Ok((0..size)
            .step_by(bytes.into())
            .map(move |at| Cell { address: start.wrapping_add(at), bytes }))
    }
}
