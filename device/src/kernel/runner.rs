//! Runs a launch's blocks, on each thread that joins it.
//!
//! A launch asks for as many threads as its kernel's recent [pace](super::variant::Pace) says that
//! it can use, and for more if it turns out slower. A thread takes blocks in chunks, which grow
//! until one lasts long enough to hide the cost of taking it, and shrink towards the end. Where
//! blocks are few and their warps are independent, the unit is a part of a block. A cluster counts
//! as one block.
//!
//! A kernel that polls may be waiting for any block before it. So its blocks start in ascending
//! order, its chunks are short, and once a block has yielded they are single blocks. One that
//! yields is *parked* with its worker, and any thread resumes it. The thread goes on to start
//! further blocks too, since it may be one of those that is waited for.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rouge_engine::{Spares, TimeSlice};
use rouge_translator::runtime::{self, Code, Fault, Outcome, Worker};

use super::host::Services;
use super::launch::Launch;
use super::shares::Shares;
use super::tiering::note_run;
use super::variant::Variant;
use crate::model::model;
use crate::workers::engine;

/// In nanoseconds, the least work that repays a second thread, and what each thread adds to a
/// launch.
pub(super) const BRIEF: u64 = 8_000;
const THREAD_COST: u64 = 700;
/// In nanoseconds, the least work that repays another chunk.
const GRAIN: u64 = 2_000;
/// In nanoseconds, how long a chunk should last.
const CHUNK_TIME: u64 = 100_000;
/// With fewer units than this for each thread, blocks are divided.
const UNITS_PER_THREAD: u64 = 4;
/// The most blocks in a chunk of a kernel that may poll. Most such kernels only retry an atomic.
const POLLING_CHUNK: u64 = 16;
/// How long a thread polls without progress before it yields its CPU.
const SPIN_TIME: Duration = Duration::from_micros(500);
/// However few the workers are, this many blocks may be parked at once. Programs that build their
/// own grid barrier count on a GPU holding hundreds, or else on what occupancy promises.
const MIN_RESIDENT: usize = 1024;
/// The most workers that are kept for later, beyond one for each thread.
const SPARE_WORKERS: usize = 128;

static WORKERS: Spares<Box<Worker>> = Spares::new();

/// How far a launch has got.
pub(super) struct Progress {
    pub variant: Arc<Variant>,
    /// The code that blocks were divided for, if they were. Other code may not suit those parts.
    pinned: Option<Arc<Code>>,
    units: u64,
    /// The units in each block, and the threads in each unit.
    parts: u32,
    part_size: u32,
    shares: Shares,
    /// How many threads it has asked for.
    pub width: AtomicUsize,
    parked: Mutex<VecDeque<Parked>>,
    /// The length of `parked`.
    parked_count: AtomicUsize,
    has_yielded: AtomicBool,
}

/// A block that has yielded. It keeps the code that it started with.
struct Parked {
    worker: Box<Worker>,
    code: Arc<Code>,
    ctaid: [u32; 3],
}

/// How many threads finish this much work soonest. It takes few values, since a change moves the
/// shares.
fn useful_threads(nanoseconds: u64) -> u64 {
    let best = if nanoseconds < BRIEF { 1 } else { (nanoseconds / THREAD_COST).isqrt() };
    (1 << best.ilog2()).min(engine().threads() as u64)
}

impl Progress {
    pub fn new(launch: &Launch, variant: Arc<Variant>) -> Progress {
        let (code, each) = (&variant.executable().code, launch.cluster.iter().product::<u32>());
        let layout = code.layout();
        let blocks = launch.config().blocks() / u64::from(each);
        let threads = useful_threads(if layout.polls { u64::MAX } else { variant.pace.of(blocks) });
        let size = launch.config().block.iter().product::<u32>();
        let least = layout.part.filter(|_| threads > 1 && each == 1).unwrap_or(size);
        let parts = (UNITS_PER_THREAD * threads).div_ceil(blocks) as u32;
        let part_size = size.div_ceil(parts).next_multiple_of(least);
        let parts = size.div_ceil(part_size);
        let units = blocks * u64::from(parts);
        let width = threads.min(units) as usize;
        let shares = Shares::new(units, if layout.polls { 1 } else { width });
        let (width, (parked, parked_count, has_yielded)) = (width.into(), Default::default());
        Progress {
            pinned: (parts > 1).then(|| code.clone()),
            variant,
            units,
            parts,
            part_size,
            shares,
            width,
            parked,
            parked_count,
            has_yielded,
        }
    }

    pub fn has_work(&self) -> bool {
        !self.shares.is_empty() || self.parked_count.load(Relaxed) > 0
    }

    fn park(&self, block: Parked) {
        let mut parked = self.parked.lock();
        parked.push_back(block);
        self.has_yielded.store(true, Relaxed);
        self.parked_count.store(parked.len(), Relaxed);
    }

    fn unpark(&self) -> Option<Parked> {
        let mut parked = self.parked.lock();
        let block = parked.pop_front();
        self.parked_count.store(parked.len(), Relaxed);
        block
    }
}

/// One thread's time slice of a launch.
pub(super) struct Runner<'a> {
    pub progress: &'a Progress,
    pub source: &'a Launch,
    pub services: &'a Services,
    pub launch: runtime::Launch<'a>,
    pub worker: Box<Worker>,
    /// The share that it takes from.
    pub share: usize,
    /// The block that is running, for the message if it faults.
    pub ctaid: Cell<[u32; 3]>,
}

/// How many units to take: the `most`, or no more than a fair part of what is left, but the `least`
/// even so.
#[derive(Clone, Copy)]
struct Chunk {
    least: u64,
    most: u64,
}

impl Chunk {
    const ONE: Chunk = Chunk { least: 1, most: 1 };
}

/// How many units finished and in what time, unless there were none to run.
type Step = Result<Option<(u64, Duration)>, Fault>;

impl Runner<'_> {
    /// The thread that `leads` measures the pace.
    pub fn run(&mut self, slice: &TimeSlice, leads: bool) -> Result<(), Fault> {
        let Runner { progress, source, services, .. } = *self;
        let (mut chunk, mut total, mut waited) = (Chunk::ONE, (0, 0), Duration::ZERO);
        while !services.has_failed() {
            // A checked launch keeps the code that it began with.
            let pinned = services.checker().map(|it| it.code()).or(progress.pinned.as_ref());
            let code = pinned.unwrap_or(&progress.variant.executable().code);
            let Some((finished, time)) =
                if code.polls() { self.poll(code, chunk) } else { self.start(code, chunk) }?
            else {
                break;
            };
            if let Some(each) = (time.as_nanos() as u64).checked_div(finished) {
                (total, waited) = ((total.0 + finished, total.1 + each * finished), Duration::ZERO);
                let fit = |nanoseconds: u64| nanoseconds / each.max(1);
                let least = fit(GRAIN).min(32 * finished);
                chunk = Chunk { least, most: fit(CHUNK_TIME).min(4 * finished) };
                note_run(source.function().kernel(), &progress.variant, time);
                if each * finished > GRAIN {
                    self.widen(slice, each);
                }
            } else if slice.is_contended() {
                break;
            } else {
                waited += time;
                if waited > SPIN_TIME {
                    std::thread::yield_now();
                    waited = Duration::ZERO;
                }
            }
            if slice.is_over() {
                break;
            }
        }
        if let (true, (units @ 1.., nanoseconds)) = (leads, total) {
            progress.variant.pace.note(nanoseconds * u64::from(progress.parts) / units);
        }
        Ok(())
    }

    /// Asks for more threads, if units that take this long `each` call for far more.
    fn widen(&self, slice: &TimeSlice, each: u64) {
        let Progress { width, units, .. } = self.progress;
        let useful = useful_threads(each.saturating_mul(*units) / 8).min(*units) as usize;
        if useful > width.load(Relaxed) && self.progress.has_work() {
            width.fetch_max(useful, Relaxed);
            slice.recruit();
        }
    }

    /// Starts a chunk of units.
    fn start(&mut self, code: &Arc<Code>, Chunk { least, most }: Chunk) -> Step {
        let Progress { shares, width, parts, part_size, .. } = self.progress;
        let takers = width.load(Relaxed).div_ceil(shares.count()) as u64;
        let size = |left: u64| (left / (2 * takers)).min(most).max(least);
        // Entering a worker counts as progress to the sanitizer's livelock detector.
        let Some(units) = shares.take(&mut self.share, size) else { return Ok(None) };
        let (mut finished, began) = (units.end - units.start, Instant::now());
        if *parts == 1 {
            finished -= self.run_blocks(code, units.start, finished)?;
        } else {
            for unit in units {
                let first = (unit % u64::from(*parts)) as u32 * part_size;
                self.launch.part = [first, self.launch.threads().min(first + part_size)];
                self.run_blocks(code, unit / u64::from(*parts), 1)?;
            }
        }
        Ok(Some((finished, began.elapsed())))
    }

    /// Returns how many of them yielded.
    fn run_blocks(&mut self, code: &Arc<Code>, first: u64, count: u64) -> Result<u64, Fault> {
        let [width, height, _] = self.launch.clusters();
        let (row, mut x) = (first / u64::from(width), (first % u64::from(width)) as u32);
        let (mut y, mut z) = ((row % u64::from(height)) as u32, (row / u64::from(height)) as u32);
        let mut ctaids = (0..count).map(|_| {
            let ctaid = [x, y, z];
            self.ctaid.set(ctaid);
            (x, y, z) = match (x + 1 < width, y + 1 < height) {
                (true, _) => (x + 1, y, z),
                (false, true) => (0, y + 1, z),
                (false, false) => (0, 0, z + 1),
            };
            ctaid
        });
        let mut yielded = 0;
        // SAFETY: `code` was compiled for this launch's kernel and block shape. The CUDA program
        // must keep its kernels to its own memory, and the caller of `run` traps a fault.
        while unsafe { self.worker.run(code, &self.launch, &mut ctaids) }? == Outcome::Yielded {
            let worker = std::mem::replace(&mut self.worker, take_worker());
            self.progress.park(Parked { worker, code: code.clone(), ctaid: self.ctaid.get() });
            yielded += 1;
        }
        Ok(yielded)
    }

    /// Resumes the parked blocks once each and starts more.
    fn poll(&mut self, code: &Arc<Code>, chunk: Chunk) -> Step {
        let progress = self.progress;
        if self.source.config().cooperative && !progress.shares.is_empty() {
            return self.start(code, Chunk::ONE);
        }
        let (mut finished, began) = (0, Instant::now());
        for mut block in (0..progress.parked_count.load(Relaxed)).map_while(|_| progress.unpark()) {
            self.ctaid.set(block.ctaid);
            // SAFETY: as in `run_blocks`, where the block began with this code and this launch.
            match unsafe { block.worker.resume(&block.code, &self.launch) }? {
                Outcome::Yielded => progress.park(block),
                Outcome::Done => {
                    finished += 1;
                    keep_worker(block.worker);
                }
            }
        }
        let resident = MIN_RESIDENT.max(model().blocks_per_sm as usize * engine().threads());
        if progress.parked_count.load(Relaxed) < resident {
            let most = if progress.has_yielded.load(Relaxed) { 1 } else { POLLING_CHUNK };
            let started = self.start(code, Chunk { least: 1, most: chunk.most.min(most) })?;
            finished += started.map_or(0, |(count, _)| count);
        }
        Ok((finished > 0 || progress.has_work()).then(|| (finished, began.elapsed())))
    }
}

pub(super) fn take_worker() -> Box<Worker> {
    WORKERS.take().unwrap_or_default()
}

pub(super) fn keep_worker(worker: Box<Worker>) {
    WORKERS.keep(worker, 1 + SPARE_WORKERS / engine().threads());
}
