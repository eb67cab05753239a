//! Gives each intrinsic its implementation, and runs that on rows of operands.

use rouge_ir::abi::Row;
use rouge_ir::intrinsic::{self, BarrierAction, External, Register, WideAccess};
use rouge_ir::{Intrinsic, RoutineData};
use rouge_isa::Semantics;
use smallvec::{SmallVec, smallvec};

use crate::collectives::WarpRoutine;
use crate::matrix::{Batch, Matrix};
use crate::memory::Memory;
use crate::{Caller, Fault, effects, lanes, texture};

pub(crate) enum Routine {
    Compute(Box<Semantics>),
    Register(Register),
    External(External),
    Copy,
    CopyRow,
    Translate,
    Wide(WideAccess),
    Texture(intrinsic::texture::Form),
    Warp(WarpRoutine),
    Barrier(BarrierAction),
}

impl Routine {
    /// Gives nothing for an intrinsic that no compiler would have made.
    pub fn new(data: &RoutineData) -> Option<Routine> {
        Some(match &data.intrinsic {
            Intrinsic::Compute(form) => Routine::Compute(Semantics::new(form).ok()?.into()),
            Intrinsic::Register(register) => Routine::Register(*register),
            Intrinsic::External(external) => Routine::External(external.clone()),
            Intrinsic::Copy => Routine::Copy,
            Intrinsic::CopyRow => Routine::CopyRow,
            Intrinsic::Translate => Routine::Translate,
            Intrinsic::Wide(access) => Routine::Wide(*access),
            Intrinsic::Texture(instruction) => Routine::Texture(instruction.form),
            Intrinsic::MatchAny => Routine::Warp(WarpRoutine::MatchAny),
            Intrinsic::MatchAll => Routine::Warp(WarpRoutine::MatchAll),
            Intrinsic::Redux(redux) => Routine::Warp(WarpRoutine::Redux(*redux)),
            Intrinsic::Matrix(it) => Routine::Warp(WarpRoutine::Matrix(Matrix::new(it).into())),
            Intrinsic::MatrixBatch(batch) => Routine::Warp(WarpRoutine::Batch(Batch::new(
                batch,
                data.args.len().checked_sub(1)?,
            )?)),
            Intrinsic::Barrier(action) => Routine::Barrier(*action),
        })
    }

    /// Runs the lanes of `mask`, of which lane 0 is the thread `first`. The rows are the arguments,
    /// and then the results. It gives the first fault, once every lane has run.
    ///
    /// # Safety
    /// The addresses among the arguments must be [valid or trapped](crate#kernel-addresses), and
    /// those that have footprints must have been [resolved](Memory::resolve_rows).
    pub unsafe fn run(
        &self,
        memory: &mut Memory,
        data: &RoutineData,
        rows: &mut [Row],
        first: u32,
        mask: u64,
    ) -> Result<(), Fault> {
        let (args, results) = rows.split_at_mut(data.args.len());
        let Memory { launch, context, .. } = *memory;
        match self {
            Routine::Compute(semantics) => each_lane(args, results, mask, |_, args, results| {
                semantics.eval(args, results);
                Ok(())
            }),
            // One reading serves all the lanes, as on a GPU.
            Routine::Register(register) => {
                let index = args.first().zip(lanes(mask).next()).map_or(0, |(row, at)| row[at]);
                results[0].fill(effects::read(*register, index as u32, launch.host, context));
                Ok(())
            }
            Routine::External(external) => each_lane(args, results, mask, |lane, args, results| {
                let caller = Caller { ctaid: context.ctaid, tid: launch.tid(first + lane as u32) };
                // SAFETY: the caller vouches for the addresses in `args`.
                let outcome = unsafe { effects::call(external, memory, caller, args) };
                let value = *outcome.as_ref().unwrap_or(&0);
                results.iter_mut().zip(&data.results).for_each(|(to, ty)| *to = value & ty.ones());
                results[results.len() - 1] = outcome.is_err().into();
                outcome.map(drop)
            }),
            Routine::Copy => each_lane(args, results, mask, |_, args, _| {
                // SAFETY: the caller vouches for the addresses in `args`.
                unsafe { (args[0] as *mut u8).copy_from(args[1] as *const u8, args[2] as usize) };
                Ok(())
            }),
            Routine::CopyRow => {
                for lane in lanes(mask) {
                    // SAFETY: the caller vouches for the addresses in `args`.
                    unsafe { effects::copy_row(std::array::from_fn(|at| args[at][lane])) };
                }
                Ok(())
            }
            Routine::Translate => {
                memory.biases(&args[0], mask, &mut results[0]);
                Ok(())
            }
            Routine::Wide(access) => each_lane(args, results, mask, |_, args, results| {
                // SAFETY: the address has been resolved, and so is aligned. The caller vouches for
                // it.
                unsafe { effects::access_wide(*access, args, results) };
                Ok(())
            }),
            Routine::Texture(form) => {
                let (results, failed) = results.split_at_mut(data.results.len() - 1);
                let outcome =
                    texture::run(form, |handle| launch.host.texture(handle), args, results, mask);
                failed[0].fill(outcome.is_err().into());
                outcome
            }
            Routine::Warp(routine) => {
                // SAFETY: the caller vouches for the addresses in `args`.
                unsafe { routine.run(args, results, mask as u32) };
                Ok(())
            }
            Routine::Barrier(_) => unreachable!("a barrier is waited at, and never invoked"),
        }
    }

    /// Evaluates a pure routine with one result.
    pub fn eval(&self, args: &[u64]) -> u64 {
        let Routine::Compute(semantics) = self else {
            unreachable!("atomics combine by pure routines")
        };
        let mut result = [0];
        semantics.eval(args, &mut result);
        result[0]
    }
}

fn each_lane(
    args: &[Row],
    results: &mut [Row],
    mask: u64,
    mut run: impl FnMut(usize, &[u64], &mut [u64]) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let mut operands: SmallVec<[u64; 16]> = smallvec![0; args.len() + results.len()];
    let (inputs, outputs) = operands.split_at_mut(args.len());
    let mut outcome = Ok(());
    for lane in lanes(mask) {
        inputs.iter_mut().zip(args).for_each(|(input, row)| *input = row[lane]);
        outputs.fill(0);
        outcome = outcome.and(run(lane, inputs, outputs));
        results.iter_mut().zip(&*outputs).for_each(|(row, &output)| row[lane] = output);
    }
    outcome
}
