//! A library's call as [`Native`] work.
//!
//! Its threads point into each other's stacks, so it must never fault. In a stream it keeps its
//! operands' memory alive. In a graph, which may outlive them, it looks for them again at each run.

use std::sync::Arc;

use rouge_host::{Access, Memory, Region, Schedule, Wait, Work};
use smallvec::SmallVec;

use super::operands::{locate, note_accesses};
use crate::allocation::{Allocation, retiring_bias};
use crate::check::{Kind, checks, note_failure};
use crate::context::Context;
use crate::graph::{Operation, capture};
use crate::{Command, Error, Footprint, Manner, Native, Result, Status, Stream};

/// The times, in nanoseconds, up to which work is brief, and up to which the program may help.
const BRIEF: f64 = 2e4;
const SHORT: f64 = 2e7;

struct LibraryCall {
    work: Box<dyn Work>,
    schedule: Schedule,
    context: Arc<Context>,
    /// The regions, if each run has to look at them.
    regions: Vec<Region>,
    /// Empty in a graph.
    held: SmallVec<[Arc<Allocation>; 4]>,
}

impl Stream {
    /// Checks the operands of a library's work, and appends or captures it. An operand that a GPU
    /// would fault on also fails the context, since programs seldom look at a library's status.
    pub fn call_library(&self, mut work: Box<dyn Work>) -> Result {
        self.check()?;
        let (context, function, schedule) = (self.context(), work.function(), work.schedule());
        let mut held = SmallVec::new();
        for region in work.regions() {
            let allocation = locate(context, region).map_err(|it| refuse(context, function, it))?;
            region.bias = allocation.host_bias();
            held.push(allocation);
        }
        let is_captured = capture::is_active(self)?;
        let regions =
            Vec::from(if is_captured || checks().is_some() { &*work.regions() } else { &[] });
        if is_captured {
            held.clear();
        }
        let call =
            Arc::new(LibraryCall { work, schedule, context: context.clone(), regions, held });
        match (schedule.wait, is_captured) {
            (Wait::Never, _) | (Wait::UnlessCaptured, true) => {
                self.perform(&Operation::Native(call))
            }
            _ => self.run_quietly(&Command::Native(call)),
        }
    }
}

/// Tells the user of a bad operand, and leaves only the status for the call.
fn refuse(context: &Context, function: &str, error: Error) -> Error {
    let told = error.status.because(format!("{function}: {error}"));
    if error.status == Status::InvalidValue {
        note_failure(Kind::OutOfBounds, &told);
        return error;
    }
    context.fail(told);
    error.status.into()
}

impl LibraryCall {
    /// The bias of a region, as the work runs.
    fn bias(&self, region: &Region) -> Result<u64> {
        let found = locate(&self.context, region).map(|it| it.host_bias());
        found.or_else(|error| retiring_bias(&region.range()).ok_or(error))
    }

    fn check_regions(&self) -> Result {
        for region in self.regions.iter().filter(|_| self.held.is_empty()) {
            let is_same =
                self.bias(region).map_err(|it| Status::IllegalAddress.because(it))? == region.bias;
            Status::IllegalAddress.ensure(is_same, "an operand was freed after its capture")?;
        }
        Ok(())
    }
}

impl Memory for LibraryCall {
    fn follow(&self, region: &mut Region) -> rouge_host::Result {
        region.bias =
            self.bias(region).map_err(|it| rouge_host::Status::ExecutionFailed.because(it))?;
        note_accesses(self.work.function(), &[*region]);
        Ok(())
    }
}

// SAFETY: it does not fault, since all that it touches has been checked, and is still there.
unsafe impl Native for LibraryCall {
    fn name(&self) -> &str {
        self.work.function()
    }

    fn pieces(&self) -> u64 {
        self.schedule.threads as u64
    }

    fn run(&self, piece: u64) -> Result {
        self.check_regions()?;
        if piece == 0 {
            note_accesses(self.work.function(), &self.regions);
        }
        self.work.run(self).map_err(|error| match error.status {
            rouge_host::Status::ExecutionFailed => Status::IllegalAddress.because(error),
            _ => Status::LaunchFailure.because(error),
        })
    }

    fn footprint(&self, footprint: &mut Footprint) {
        for region in self.regions.iter().filter(|it| it.access != Access::Peek) {
            let manner = if region.access.writes() { Manner::WRITE } else { Manner::READ };
            footprint.add(manner, region.width, region.runs());
        }
    }

    fn may_block(&self) -> bool {
        self.schedule.may_block
    }

    fn is_brief(&self) -> bool {
        self.schedule.nanoseconds < BRIEF
    }

    fn has_short_pieces(&self) -> bool {
        self.schedule.nanoseconds < SHORT
    }
}
