//! Chooses which threads run next.
//!
//! Lanes that keep going round a polling loop are *parked*, so that the others get their turn. When
//! nothing else can run, the block yields, and it is resumed with no lane parked.

use std::time::Instant;

use rouge_ir::abi::{EXITED, HELD, MAX_THREADS, Settled, Status, WAITING, WARP};
use smallvec::SmallVec;

use super::warp::Warp;
use super::{Edge, End, Interpreter, Segment};
use crate::block::Block;
use crate::{lanes, lanes_where};

/// How many times lanes go round a polling loop before they are parked. It is enough for each lane
/// of a warp to win a compare-and-swap, so that they leave such a loop together.
const SPIN_LIMIT: u32 = 2 * WARP;

/// How long a warp has been polling.
#[derive(Clone, Copy, Default)]
struct Polling {
    parked: u32,
    rounds: u32,
    /// The latest rounds, in which other lanes of the warp could have run instead.
    unfair_rounds: u32,
}

impl Polling {
    /// Notes that `polling` went round a loop, while `others` could have run.
    fn note(&mut self, polling: u32, others: u32) {
        self.rounds += 1;
        self.unfair_rounds = if others == 0 { 0 } else { self.unfair_rounds + 1 };
        if SPIN_LIMIT < if others == 0 { self.rounds } else { self.unfair_rounds } {
            self.parked |= polling;
            self.unfair_rounds = 0;
        }
    }
}

impl Interpreter {
    /// Runs a block until it is done, faults or yields.
    ///
    /// # Safety
    /// The block must have the layout that [`Interpreter::new`] gave, and the kernel's addresses
    /// must be [valid or trapped](crate#kernel-addresses).
    pub unsafe fn run(&self, block: &mut Block) -> Status {
        let mut polling = [Polling::default(); (MAX_THREADS / WARP) as usize];
        let warps = block.launch.threads().div_ceil(WARP) as usize;
        if block.context.resume == 0 {
            // SAFETY: no warp is running, so nothing else holds any of the state.
            unsafe { block.waiting() }.points.fill(0);
        }
        loop {
            let mut is_cut = false;
            for (index, polling) in polling[..warps].iter_mut().enumerate() {
                // SAFETY: the caller vouches for the layout and the addresses. One warp lives at a
                // time.
                match unsafe { Warp::new(self, block, index) }.run(polling) {
                    Ok(at_cut) => is_cut |= at_cut,
                    Err(status) => return status,
                }
            }
            if is_cut {
                continue;
            }
            // SAFETY: no warp lives to hold any of the state. The caller vouches for the addresses.
            let (settled, waiting) = unsafe { (block.settle(), block.waiting()) };
            match settled {
                Settled::Released => {}
                _ if polling.iter().any(|warp| warp.parked != 0) => return Status::Yielded,
                Settled::Stuck => return Status::Deadlock,
                _ if waiting.points.iter().all(|&point| point == EXITED) => return Status::Done,
                _ => waiting.points.iter_mut().for_each(|point| *point &= !HELD),
            }
        }
    }
}

impl Warp<'_, '_> {
    /// Runs lanes until all have exited, wait, or are parked, or until some come to an
    /// [`End::Cut`]. Says whether it was that.
    fn run(&mut self, polling: &mut Polling) -> Result<bool, Status> {
        loop {
            if self.block.launch.deadline.is_some_and(|deadline| deadline < Instant::now()) {
                return Err(Status::Yielded);
            }
            let points = self.points();
            let exists = u32::MAX >> (WARP as usize - points.len());
            let runnable = lanes_where(exists & !polling.parked, |lane| points[lane] < EXITED);
            let Some(next) = lanes(runnable).map(|lane| points[lane]).min() else {
                return Ok(false);
            };
            let mask = lanes_where(runnable, |lane| points[lane] == next);
            let segment = &self.interpreter.segments[next as usize];
            self.receive(segment, mask);
            segment.steps.iter().try_for_each(|step| self.step(step, mask))?;
            match self.finish(&segment.end, next, mask)? {
                _ if matches!(segment.end, End::Cut) => return Ok(true),
                0 => {}
                looping => polling.note(looping, runnable & !looping),
            }
        }
    }

    /// The resume points of the lanes that exist.
    fn points(&mut self) -> &mut [u32] {
        let first = self.first;
        let points = &mut self.waiting().points[first..];
        let count = points.len().min(WARP as usize);
        &mut points[..count]
    }

    fn send_to(&mut self, point: u32, mask: u32) {
        let points = self.points();
        lanes(mask).for_each(|lane| points[lane] = point);
    }

    fn receive(&mut self, segment: &Segment, mask: u32) {
        for (operand, &register) in segment.received.iter().enumerate() {
            let (mut values, first) = (self.registers[register], self.first);
            let waiting = self.waiting();
            lanes(mask).for_each(|lane| values[lane] = waiting.operand(operand, first + lane));
            self.registers[register] = values;
        }
    }

    /// Moves the lanes on from a segment's end, and gives those that went round a polling loop.
    fn finish(&mut self, end: &End, segment: u32, mask: u32) -> Result<u32, Status> {
        let first = self.first;
        match end {
            End::Choose(selector, edges) => return Ok(self.choose(*selector, edges, mask)),
            End::Sync => self.send_to((segment + 1) | HELD, mask),
            End::Cut => self.send_to(segment + 1, mask),
            End::Wait(args, line) => {
                self.block.progress.memory.cursor.line = *line;
                for (operand, &register) in args.iter().enumerate() {
                    let values = self.registers[register];
                    let mut waiting = self.waiting();
                    lanes(mask)
                        .for_each(|lane| waiting.set_operand(operand, first + lane, values[lane]));
                }
                self.send_to((segment + 1) | WAITING, mask);
                // At once, or lanes that skipped a collective would run ahead of those in it.
                self.settle()?;
            }
            End::Exit => self.send_to(EXITED, mask),
            End::Return(status) => return Err(*status),
        }
        Ok(0)
    }

    fn choose(&mut self, selector: Option<usize>, edges: &[Edge], mut mask: u32) -> u32 {
        let choices = selector.map_or([0; WARP as usize], |register| self.registers[register]);
        let choice = |lane: usize| (choices[lane] as usize).min(edges.len() - 1);
        let mut looping = 0;
        while let Some(leader) = lanes(mask).next() {
            let (edge, taking) =
                (&edges[choice(leader)], lanes_where(mask, |lane| choice(lane) == choice(leader)));
            let values: SmallVec<[_; 8]> =
                edge.moves.iter().map(|&(_, from)| self.registers[from]).collect();
            for (&(to, _), values) in edge.moves.iter().zip(&values) {
                self.fill(to, taking, |lane| values[lane]);
            }
            self.send_to(edge.target, taking);
            looping |= if edge.polls { taking } else { 0 };
            mask &= !taking;
        }
        looping
    }
}
