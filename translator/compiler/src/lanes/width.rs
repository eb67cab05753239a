//! Chooses how many threads a region runs side by side.
//!
//! Several vectors a strand hide latency and share the scalar work, until their values far outgrow
//! the registers. A region with [`hazards`] takes whole warps, whatever would suit it.

use std::borrow::Borrow;

use cranelift_entity::SecondaryMap;
use rouge_ir::abi::{MAX_WIDTH, WARP};
use rouge_ir::cfg::Cfg;
use rouge_ir::{Block, Function, InstData, Op, Space, Special, Value, set_of};

use super::hazards;
use super::region::Region;
use crate::Target;
use crate::analysis::affine::Guard;
use crate::analysis::own_data::from_data;
use crate::analysis::shapes::{Assumptions, Group, Shapes};

/// The fewest lanes in a vector.
const MIN_WIDTH: u32 = 4;
/// How many vectors may wait on the stack. A spill costs less than a stalled pipeline.
const SPILLS: u32 = 32;
/// The same with AVX2, where more made long chains of arithmetic a tenth slower.
const SPILLS_AT_256_BITS: u32 = 16;
/// The most arithmetic for each scattered element at which scalar code still wins.
const WORK_PER_ELEMENT: usize = 4;
/// A divergent loop with this many gathers overlaps them anyway, and runs out of mask registers.
const MANY_GATHERS: usize = 5;
/// The most rows in a strand, each of which costs scalar work.
const MAX_ROWS: u32 = 4;
/// The vector instructions in a kernel beyond which a wider strand is not worth compiling.
const SIZE_BUDGET: usize = 6000;
/// The same for the vectors of a region's records, each of which takes several shuffles.
const RECORD_BUDGET: u32 = 160;

#[derive(Clone, Copy, Debug)]
pub struct Geometry {
    /// The lanes in a strand. With one, everything is uniform and the code is scalar.
    pub width: u32,
    /// The lanes in a *row*: a run that has one `tid.y`, and so can be affine where a strand is
    /// not.
    pub row: u32,
    /// Whether the region is the same for every thread, so that running it once does for all.
    pub once: bool,
    pub target: Target,
}

/// The longest row in blocks of this shape.
pub fn row_length(block: Option<[u32; 3]>) -> u32 {
    match block {
        Some([x, y, z]) if y * z > 1 && x % MIN_WIDTH == 0 => {
            MAX_WIDTH.min(1 << x.trailing_zeros())
        }
        _ => MAX_WIDTH,
    }
}

/// What the widths in a kernel depend on.
pub struct Widths<'a> {
    block: Option<[u32; 3]>,
    target: &'a Target,
    /// The number of instructions in the whole kernel.
    pub size: usize,
}

impl<'a> Widths<'a> {
    pub fn new(kernel: &Function, cfg: &Cfg, block: Option<[u32; 3]>, target: &'a Target) -> Self {
        Widths { block, target, size: kernel.insts_in(&cfg.order).count() }
    }

    pub fn choose(&self, region: &Region) -> Geometry {
        let (func, cfg) = (&region.func, &Cfg::new(&region.func));
        let insts = || func.insts_in(&cfg.order);
        let width = if insts().any(is_collective) {
            WARP
        } else {
            let shapes = || self.shapes(func, cfg, &region.assumptions);
            let width = self.preferred(func, cfg, &cfg.order, shapes);
            let width = if self.may_double(func, cfg) { width } else { width.min(MAX_WIDTH) };
            let width = if hazards::any(func, cfg) { width.max(self.warp()) } else { width };
            if width > 1 || insts().any(needs_lanes) { width.max(MIN_WIDTH) } else { width }
        };
        let (row, once) = (width.min(row_length(self.block)), !insts().any(counts_threads));
        Geometry { width, row, once, target: *self.target }
    }

    /// Whether a strand may have twice [`MAX_WIDTH`]. The runtime takes no mask of that size, and a
    /// back end only once it has been split.
    fn may_double(&self, func: &Function, cfg: &Cfg) -> bool {
        let calls =
            |inst: &InstData| inst.op.routine().is_some() || matches!(inst.op, Op::Probe(_));
        self.target.has_mask_registers()
            && self.block.is_some_and(|[x, y, z]| x * y * z % (2 * MAX_WIDTH) == 0)
            && !func.insts_in(&cfg.order).any(calls)
    }

    /// The narrowest strand that holds a whole warp of such a block.
    pub fn warp(&self) -> u32 {
        self.threads().min(WARP)
    }

    fn threads(&self) -> u32 {
        self.block.map_or(MAX_WIDTH, |[x, y, z]| (x * y * z).next_power_of_two())
    }

    /// The shapes across one vector.
    pub fn shapes(&self, func: &Function, cfg: &Cfg, assumptions: &Assumptions) -> Shapes {
        let lanes = (self.target.vector_bits / 32).min(row_length(self.block));
        Shapes::new(func, cfg, Group::Lanes(lanes), assumptions)
    }

    /// The width that was asked for, or else the one at which `blocks` run fastest. `shapes` gives
    /// what [`Widths::shapes`] does.
    pub fn preferred<S: Borrow<Shapes>>(
        &self,
        func: &Function,
        cfg: &Cfg,
        blocks: &[Block],
        shapes: impl FnOnce() -> S,
    ) -> u32 {
        self.target.width.unwrap_or_else(|| self.fastest(func, cfg, blocks, shapes().borrow()))
    }

    fn fastest(&self, func: &Function, cfg: &Cfg, blocks: &[Block], shapes: &Shapes) -> u32 {
        let Widths { block, target, size } = *self;
        let (native, row) = (target.vector_bits / 32, row_length(block));
        let depth = |block| cfg.loops_around(block).count();
        let deepest = blocks.iter().map(|&block| depth(block)).max().unwrap_or(0);
        let hot: Vec<_> = blocks.iter().copied().filter(|&block| depth(block) == deepest).collect();

        let is_plain = !func.insts_in(blocks).any(needs_lanes);
        if deepest > 0 && is_plain && walks_lists(func, cfg, &hot, shapes) {
            return 1;
        }

        // Gathers gain nothing from width, and where they are scalar code they lose.
        let is_gather =
            |inst: &&InstData| inst.op.access().is_some() && shapes.affine(inst.args[0]).is_none();
        let gathers = func.insts_in(&hot).filter(is_gather).count();
        let mut selectors = hot.iter().filter_map(|&block| func[block].terminator.selector());
        let vectors = match gathers {
            0 if target.vector_bits == 128 && row >= 8 * native => 8,
            MANY_GATHERS..
                if deepest > 0
                    && target.has_mask_registers()
                    && selectors.any(|it| !shapes.is_uniform(it)) =>
            {
                2
            }
            _ => 4,
        };
        let widest = self.threads().min(row * MAX_ROWS).min(native * vectors);

        let pressure = pressure(func, &hot, shapes);
        let spills = if target.vector_bits == 256 { SPILLS_AT_256_BITS } else { SPILLS };
        let records: u32 = func.insts_in(blocks).map(|inst| record_words(inst, shapes)).sum();
        let mut width = native;
        while width < widest
            && pressure * (2 * width / native) <= target.registers + spills
            && size * (2 * width / native) as usize <= SIZE_BUDGET
            && records * (2 * width / native) <= RECORD_BUDGET
        {
            width *= 2;
        }
        // A short chain that goes round a loop leaves most of the processor waiting.
        let is_chain = deepest > 0 && 2 * pressure * width / native <= target.registers;
        let is_small = size * (2 * width / native) as usize <= SIZE_BUDGET;
        if width == widest && is_chain && is_small && only_computes(func, &hot, shapes) {
            width = (2 * width).min(8 * native).min(8 * row);
        }
        width.min(self.threads()).max(MIN_WIDTH)
    }
}

/// Whether the `hot` loops only compute, with all threads together.
fn only_computes(func: &Function, hot: &[Block], shapes: &Shapes) -> bool {
    let addresses = func.insts_in(hot).filter_map(|inst| inst.op.access().map(|_| inst.args[0]));
    let selectors = hot.iter().filter_map(|&block| func[block].terminator.selector());
    addresses.chain(selectors).all(|value| shapes.is_uniform(value))
}

/// The words that each thread moves, if it moves several elements from an address of its own.
fn record_words(inst: &InstData, shapes: &Shapes) -> u32 {
    let (bytes, count) = match inst.op {
        Op::Load(access) => (access.bytes, inst.results.len()),
        Op::Store(access) => (access.bytes, inst.args.len() - 1),
        _ => return 0,
    };
    if count > 1 && !shapes.is_uniform(inst.args[0]) {
        u32::from(bytes) * count as u32 / 4
    } else {
        0
    }
}

/// Whether an instruction needs a strand of exactly one warp.
pub fn is_collective(inst: &InstData) -> bool {
    matches!(inst.op, Op::Warp(_) | Op::ActiveMask)
}

/// Whether an instruction's code works on vectors even if its operands are uniform.
fn needs_lanes(inst: &InstData) -> bool {
    matches!(inst.op, Op::Atomic(..) | Op::Effect(_))
}

/// Whether it matters how many threads run an instruction, or which.
fn counts_threads(inst: &InstData) -> bool {
    match inst.op {
        Op::Special(Special::ThreadIndex) | Op::Probe(_) => true,
        Op::Store(access) => access.space != Space::State,
        _ => needs_lanes(inst) || is_collective(inst),
    }
}

/// Whether the `hot` loops do little but walk through memory, each thread from its own address and
/// for its own trip count, as over a sparse matrix or a graph. One thread at a time reads in order
/// and leaves no lane idle, which beats gathering.
fn walks_lists(func: &Function, cfg: &Cfg, hot: &[Block], shapes: &Shapes) -> bool {
    let insts = || func.insts_in(hot);
    let is_scattered = |inst: &&InstData| {
        inst.op.access().is_some_and(|access| !access.space.is_window())
            && shapes.affine(inst.args[0]).is_none()
    };
    // What depends on more than where a thread started and how far the loop has got.
    let params = hot.iter().flat_map(|&block| &func[block].params).copied();
    let mut data_dependent = set_of(params.filter(|&param| !shapes.is_uniform(param)));
    for inst in insts() {
        if !inst.op.is_pure() || inst.args.iter().any(|&arg| data_dependent.contains(arg)) {
            data_dependent.extend(inst.results.iter().copied());
        }
    }
    let mut selectors = hot.iter().filter_map(|&block| func[block].terminator.selector());
    let own_trip_count =
        selectors.any(|value| !shapes.is_uniform(value) && !data_dependent.contains(value));
    let loaded = from_data(func, cfg, shapes);
    let mut addresses = insts().filter(is_scattered).map(|inst| inst.args[0]);
    let own_address = addresses.any(|it| loaded.contains(it) && !data_dependent.contains(it));
    let moved: usize = insts().filter(is_scattered).map(|inst| inst.results.len().max(1)).sum();
    let work = insts().filter(|inst| inst.op.is_lanewise() && !shapes.is_uniform(inst.results[0]));
    own_trip_count && own_address && work.count() <= WORK_PER_ELEMENT * moved
}

/// The most 32-bit words of each thread that are live at once, among those that the `hot` blocks
/// make. The rest can wait in memory at little cost.
fn pressure(func: &Function, hot: &[Block], shapes: &Shapes) -> u32 {
    let in_vector = |value: Value| match shapes.guard(value) {
        None | Some(Guard::EveryLane) => !shapes.is_uniform(value),
        _ => false,
    };

    // One backward sweep, as if the blocks were a straight line.
    let mut live = SecondaryMap::<Value, bool>::new();
    let (mut now, mut most) = (0, 0);
    let results = func.insts_in(hot).flat_map(|inst| &inst.results);
    let made = set_of(results.chain(hot.iter().flat_map(|&block| &func[block].params)).copied());
    let mut mark = |value: Value, is_live: bool| {
        if made.contains(value)
            && in_vector(value)
            && std::mem::replace(&mut live[value], is_live) != is_live
        {
            let words = u32::from(func.ty(value).scalar.bytes() / 4);
            now = if is_live { now + words } else { now - words };
            most = most.max(now);
        }
    };
    for block in hot.iter().rev().map(|&block| &func[block]) {
        block.terminator.uses().for_each(|value| mark(value, true));
        for inst in block.insts.iter().rev().map(|&inst| &func[inst]) {
            inst.results.iter().for_each(|&result| mark(result, false));
            inst.args.iter().for_each(|&arg| mark(arg, true));
        }
        block.params.iter().for_each(|&param| mark(param, false));
    }
    most
}
