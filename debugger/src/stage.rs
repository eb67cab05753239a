//! The thread that runs the puppets. Its stack is that of one thread of a kernel at a time.

use std::sync::Once;
use std::sync::atomic::{AtomicI64, AtomicU32, AtomicU64, Ordering::Relaxed};

use parking_lot::{Condvar, Mutex};
use rouge_translator::abi::MAX_THREADS;

use crate::puppet::{AFTER_CALL, AFTER_CUE, BASE, BASE_STEP, BREAKPOINT, CALL, Cue, QUIET, TRAP};

/// A call that a thread of a kernel is in. The addresses are in its puppet.
#[derive(Clone)]
pub struct Frame {
    /// No other frame has had it.
    pub id: u64,
    pub entry: u64,
    pub step: u64,
    pub exit: u64,
    pub values: Box<[u64]>,
}

/// How to come to the innermost frame's step.
#[derive(Clone, Copy, PartialEq)]
pub enum Arrival {
    /// By any breakpoint that is there.
    Plain = 0,
    Quiet = QUIET as isize,
    Trap = TRAP as isize,
}

/// `threadIdx`, `blockIdx`, `blockDim` and `gridDim`.
static BUILTINS: [AtomicU32; 12] = [const { AtomicU32::new(0) }; 12];

/// The index of the thread that gdb asks to be shown, or a negative number.
#[unsafe(no_mangle)]
static rouge_debug_wanted: AtomicI64 = AtomicI64::new(-1);

/// Where it would then arrive for each thread of the block, or zero for one that has exited.
#[unsafe(no_mangle)]
static rouge_debug_arrivals: [AtomicU64; MAX_THREADS as usize] = [const { AtomicU64::new(0) }; _];

static STAGE: Mutex<Stage> = Mutex::new(Stage::EMPTY);
static CHANGED: Condvar = Condvar::new();

struct Stage {
    /// The frames on its stack, and the step that those are called from.
    frames: Vec<Frame>,
    base: u64,
    goal: Option<Goal>,
    is_busy: bool,
    cue: Cue,
}

struct Goal {
    frames: Vec<Frame>,
    arrival: Arrival,
    /// That of a function that has returned.
    result: u64,
}

impl Stage {
    const EMPTY: Stage = Stage {
        frames: Vec::new(),
        base: 0,
        goal: None,
        is_busy: false,
        cue: Cue { target: 0, operand: 0, values: 0 },
    };

    /// One move towards the goal: a return, a call, or the last jump.
    fn advance(&mut self, goal: Goal) -> Cue {
        let common =
            self.frames.iter().zip(&goal.frames).take_while(|(own, it)| own.id == it.id).count();
        let is_leaving = common < self.frames.len();
        for (own, wanted) in self.frames.iter_mut().zip(&goal.frames).take(common) {
            own.values.copy_from_slice(&wanted.values);
        }
        if let Some(left) = self.frames.pop_if(|_| is_leaving) {
            let operand = self.goal.insert(goal).result;
            return Cue { target: left.exit, operand, values: 0 };
        }
        let step = self.frames.last_mut().map_or(self.base, |own| {
            own.step = goal.frames[common - 1].step;
            own.step
        });
        let Some(callee) = goal.frames.get(common).cloned() else {
            return Cue { target: step + goal.arrival as u64, ..Cue::default() };
        };
        let cue = Cue {
            target: step + CALL,
            operand: callee.entry,
            values: callee.values.as_ptr() as u64,
        };
        self.frames.push(Frame { step: 0, ..callee });
        self.goal = Some(goal);
        cue
    }
}

pub fn builtins() -> u64 {
    BUILTINS.as_ptr() as u64
}

/// Tells gdb where the threads of a block are.
pub fn list(threads: &[Vec<Frame>]) {
    for (cell, frames) in rouge_debug_arrivals.iter().zip(threads) {
        cell.store(frames.last().map_or(0, |it| it.step + QUIET), Relaxed);
    }
}

/// What the puppets call. It waits until there is somewhere to go.
pub extern "C" fn cue() -> *const Cue {
    let mut stage = STAGE.lock();
    loop {
        if let Some(goal) = stage.goal.take() {
            stage.cue = stage.advance(goal);
            return &stage.cue;
        }
        stage.is_busy = false;
        CHANGED.notify_all();
        CHANGED.wait_while(&mut stage, |it| it.goal.is_none());
    }
}

/// Takes the stage to some frames of a module's `code`, and returns once gdb has let it go on.
/// Gives the thread that gdb then asks for.
pub fn show(
    code: u64,
    frames: &[Frame],
    builtins: [[u32; 3]; 4],
    arrival: Arrival,
    result: u64,
) -> Option<u32> {
    static STARTED: Once = Once::new();
    let mut stage = STAGE.lock();
    BUILTINS.iter().zip(builtins.as_flattened()).for_each(|(cell, &it)| cell.store(it, Relaxed));
    (stage.goal, stage.is_busy) = (Some(Goal { frames: frames.into(), arrival, result }), true);
    STARTED.call_once(|| {
        stage.base = code + BASE_STEP;
        // SAFETY: `puppet::assemble` put a function there, and the code is never unmapped.
        let base = unsafe { std::mem::transmute::<u64, extern "C" fn()>(code + BASE) };
        let thread = std::thread::Builder::new().name("cuda".into()).spawn(move || base());
        thread.expect("a thread can be started for the debugger");
    });
    CHANGED.notify_all();
    CHANGED.wait_while(&mut stage, |it| it.is_busy);
    rouge_debug_wanted.swap(-1, Relaxed).try_into().ok()
}

pub fn has_breakpoint(address: u64) -> bool {
    // SAFETY: callers give addresses of puppets' code, which is never unmapped.
    unsafe { (address as *const u8).read_volatile() == BREAKPOINT }
}

/// Whether gdb is waiting for a call on the stage to return, as it does to step or to finish.
pub fn is_stepped() -> bool {
    let stage = STAGE.lock();
    let steps = stage.frames.iter().map(|it| it.step).chain([stage.base]);
    !stage.frames.is_empty()
        && steps.flat_map(|step| [step + AFTER_CUE, step + AFTER_CALL]).any(has_breakpoint)
}
