//! The passes, in order, from the front end's thread IR to lane IR.

use std::fmt::Display;

use crate::abi::{Layout, MAX_THREADS, MAX_WIDTH};
use crate::ir::{self, Function};
pub use crate::lanes::{Obstacle, Remark, Spread};
use crate::passes::number::{self, Hoist};
use crate::passes::{
    annotate, chains, contract, dead, expand, flow, flushing, induction, locals, loops, matrices,
    nans, neighbours, promote, reducible, specialise, ssa, windows,
};
use crate::{check, front, lanes};

/// Is shown each stage's name and result.
pub type Dump<'a> = &'a mut dyn FnMut(&str, &dyn Display);

/// What the vectoriser needs to know of a machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    /// The size of a vector register.
    pub vector_bits: u32,
    /// How many vector registers there are.
    pub registers: u32,
    /// The lanes in a strand: 1, 4, 8, 16, 32 or 64. By default each region gets what suits it.
    pub width: Option<u32>,
    /// Whether the runtime can have the processor flush subnormals as a GPU does.
    pub can_flush: bool,
    /// Whether the back end is LLVM, which alone can spell a prefetch and the call of a part.
    pub is_llvm: bool,
}

impl Target {
    /// Whether vector loads and stores can be masked, as they can with AVX2 and wider.
    pub fn masks_memory(self) -> bool {
        self.vector_bits > 128
    }
}

/// A kernel as lane IR, and what it needs of the runtime.
pub struct Vectorised {
    pub function: Function,
    pub layout: Layout,
    pub remarks: Vec<Remark>,
}

/// Brings the front end's output to the form that every tier starts from: reducible SSA, with the
/// products and sums fused that a GPU would fuse.
pub fn prepare(func: &mut Function) {
    verify(func, "the front end");
    reducible::run(func);
    ssa::run(func);
    dead::run(func);
    contract::run(func);
    dead::run(func);
    verify(func, "ssa");
}

/// Turns the front end's output into lane IR, for blocks of one shape or of any.
pub fn vectorise(
    kernel: front::Kernel,
    block: Option<[u32; 3]>,
    target: &Target,
    dump: Dump,
) -> Vectorised {
    let threads = block.map_or(MAX_THREADS, |[x, y, z]| x * y * z);
    let mut layout = Layout { capacity: threads.next_multiple_of(MAX_WIDTH), ..Layout::default() };
    let front::Kernel { mut func, survey, .. } = kernel;
    let f = &mut func;

    prepare(f);
    done(f, "thread", dump);

    layout.flushes = target.can_flush && flushing::run(f);
    annotate::run(f);
    specialise::run(f, block);
    expand::run(f);
    optimise(f, Hoist::Never);
    while promote::run(f) {
        ssa::run(f);
        optimise(f, Hoist::Never);
    }
    if let Some(survey) = survey {
        check::pass::run(f, layout.survey.insert(survey));
        done(f, "probed", dump);
    }
    locals::run(f, &mut layout);
    windows::run(f, &layout);
    chains::flatten(f);
    nans::run(f);
    dead::run(f);
    chains::outline(f);
    loops::run(f);
    induction::run(f);
    optimise(f, Hoist::Never);
    matrices::run(f);
    lanes::split_blocks(f);
    loops::run(f);
    neighbours::run(f);
    done(f, "optimised", dump);

    let (mut function, hoist, remarks) = lanes::vectorise(f, block, target, &mut layout, dump);
    let f = &mut function;
    f.parts.iter_mut().for_each(|part| tidy(part, Hoist::Always));
    tidy(f, hoist);
    done(f, "lanes", dump);
    Vectorised { function, layout, remarks }
}

/// Optimises lane IR. What nothing uses goes first, or a cold block's code would be merged with it.
fn tidy(func: &mut Function, hoist: Hoist) {
    verify(func, "vectorising");
    dead::run(func);
    optimise(func, hoist);
}

/// Simplifies values and control flow in turn, while each helps the other.
fn optimise(func: &mut Function, hoist: Hoist) {
    const ROUNDS: usize = 4;
    for _ in 0..ROUNDS {
        number::run(func, hoist);
        dead::run(func);
        verify(func, "numbering");
        if !flow::run(func) {
            break;
        }
    }
    dead::run(func);
}

fn done(func: &Function, stage: &str, dump: Dump) {
    verify(func, stage);
    dump(stage, func);
}

fn verify(func: &Function, stage: &str) {
    if cfg!(debug_assertions)
        && let Err(error) = ir::verify(func)
    {
        panic!("bad IR after {stage}: {error}\n{func}");
    }
}
