//! Finds what a routine's name means, and runs it on rows of operands.

use smallvec::{SmallVec, smallvec};

use super::barriers::Action;
use super::collectives::WarpRoutine;
use super::effects::{self, Effect, Request};
use super::{Block, Fault, FaultKind, lanes, texture};
use crate::abi::Row;
use crate::ir::RoutineData;
use crate::isa::Form;

/// One thread's operands.
type Operands = SmallVec<[u64; 16]>;

pub(super) enum Routine {
    Pure(Box<Form>),
    Effect(Effect),
    /// Reads a special register, which all the lanes see at one instant.
    Register(Effect),
    Texture(texture::Form),
    Warp(WarpRoutine),
    Barrier(Action),
}

impl Routine {
    pub fn resolve(data: &RoutineData) -> Result<Routine, Fault> {
        let name = data.name.as_str();
        let effect = if name.starts_with('%') { Routine::Register } else { Routine::Effect };
        let own = (effects::named(name).map(effect))
            .or_else(|| texture::Form::decode(name).ok().map(Routine::Texture))
            .or_else(|| WarpRoutine::named(name).map(Routine::Warp))
            .or_else(|| Action::named(name).map(Routine::Barrier));
        let unknown = |error| Fault::new(FaultKind::Internal, format!("no such routine: {error}"));
        own.map_or_else(|| Form::decode(name).map(Box::new).map(Routine::Pure).map_err(unknown), Ok)
    }

    /// Runs the lanes of `mask`, of which lane 0 is the thread `first`. The rows are the arguments,
    /// and then the results.
    ///
    /// # Safety
    /// It uses whatever addresses it is given.
    pub unsafe fn run(
        &self,
        block: &mut Block,
        data: &RoutineData,
        rows: &mut [Row],
        first: u32,
        mask: u64,
    ) {
        let (args, results) = rows.split_at_mut(data.args.len());
        match self {
            Routine::Pure(form) => {
                each_lane(args, results, mask, |_, args, results| form.eval(args, results))
            }
            Routine::Register(read) => {
                let (lane, mut value) = (lanes(mask).next().unwrap_or(0), [0]);
                let args: Operands = args.iter().map(|row| row[lane]).collect();
                let request = Request { block, routine: data, thread: first, args: &args };
                // SAFETY: no register is read from memory, and none fails.
                _ = unsafe { read(&request, &mut value) };
                results[0].fill(value[0]);
            }
            Routine::Effect(effect) => each_lane(args, results, mask, |lane, args, results| {
                let request = Request { block, routine: data, thread: first + lane as u32, args };
                // SAFETY: the caller's promise.
                if let Err(fault) = unsafe { effect(&request, results) } {
                    block.fail(fault);
                    // Only routines whose last result means failure can fail.
                    results.fill(1);
                }
            }),
            Routine::Texture(form) => {
                let (results, failed) = results.split_at_mut(data.results.len() - 1);
                let outcome = form.run(block.launch.host, args, results, mask);
                failed[0].fill(outcome.is_err().into());
                outcome.unwrap_or_else(|fault| block.fail(fault));
            }
            // SAFETY: the caller's promise.
            Routine::Warp(routine) => unsafe { routine.run(args, results, mask as u32) },
            Routine::Barrier(_) => unreachable!("a barrier is waited at, and never invoked"),
        }
    }

    /// Evaluates a pure routine with one result.
    pub fn eval(&self, args: &[u64]) -> u64 {
        let Routine::Pure(form) = self else { unreachable!("atomics combine by pure routines") };
        let mut result = [0];
        form.eval(args, &mut result);
        result[0]
    }
}

fn each_lane(
    args: &[Row],
    results: &mut [Row],
    mask: u64,
    mut run: impl FnMut(usize, &[u64], &mut [u64]),
) {
    let mut operands: Operands = smallvec![0; args.len() + results.len()];
    let (inputs, outputs) = operands.split_at_mut(args.len());
    for lane in lanes(mask) {
        inputs.iter_mut().zip(args).for_each(|(input, row)| *input = row[lane]);
        outputs.fill(0);
        run(lane, inputs, outputs);
        results.iter_mut().zip(&*outputs).for_each(|(row, &output)| row[lane] = output);
    }
}
