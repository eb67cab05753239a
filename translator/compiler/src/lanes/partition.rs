//! Divides a kernel into regions, each of which runs for all its threads before another starts.
//!
//! A region has one entry, and every block is in one region, so no code is copied. Entries are
//! where threads must stop, and where paths from different regions join.
//!
//! The scheduler runs the earliest region that has threads, which is the rule of
//! [`divergence`](crate::analysis::divergence) with a whole block of threads for lanes. So what is
//! uniform for the block can be kept once, except in code that is *unordered*: after a stop that
//! lets some threads pass others, and before the next barrier that they all share.

use cranelift_entity::{EntitySet, SecondaryMap};
use rouge_ir::abi::WARP;
use rouge_ir::cfg::Cfg;
use rouge_ir::{Block, BlockData, Function, Op, Terminator, set_of};

use super::convergence::Warp;
use super::polling;
use crate::analysis::reach;
use crate::analysis::shapes::{Assumptions, Group, Shapes};

/// About the most instructions in a region. The back ends' time grows faster than a region's
/// length, while saving what is live once in so many instructions costs next to nothing.
pub const MAX_REGION: usize = 1000;

/// Why a region starts where it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Boundary {
    /// The kernel's start, an [`Op::Cut`], a join of paths from several regions, or a limit on
    /// length.
    Plain,
    /// After an [`Op::Sync`].
    Barrier,
    /// The back edge of a loop that polls.
    Yield,
    /// After a collective or counted barrier that the runtime settles.
    Wait,
}

pub struct Entry {
    pub block: Block,
    pub boundary: Boundary,
    /// Whether all the block's threads run it together.
    pub whole: bool,
}

pub struct Partition {
    /// In the order of the blocks. A region is known by its place here.
    pub entries: Vec<Entry>,
    region: SecondaryMap<Block, usize>,
    /// Whether the threads that have not exited always go on to one and the same region.
    pub lockstep: bool,
    /// Whether threads always wait at one and the same barrier.
    pub barriers_converge: bool,
    /// What is uniform for the whole block.
    pub shapes: Shapes,
    pub unordered: EntitySet<Block>,
}

/// Starts a block at each barrier, collective and cut, with one predecessor, which only jumps to
/// it. Very long blocks are split too.
pub fn split_blocks(func: &mut Function) {
    for block in func.reverse_postorder() {
        for at in (0..func[block].insts.len()).rev() {
            let op = |at: usize| func[func[block].insts[at]].op;
            let stops = matches!(op(at), Op::Sync | Op::Barrier(_) | Op::Warp(_) | Op::Cut);
            let is_long = at > 0 && func[block].insts.len() - at >= MAX_REGION;
            // A probe stays with its access.
            if stops || is_long && !matches!(op(at - 1), Op::Probe(_)) {
                split_block(func, block, at);
            }
        }
    }
}

/// Moves what follows the first `at` instructions of `block` to a new block, which it returns.
pub fn split_block(func: &mut Function, block: Block, at: usize) -> Block {
    let insts = func[block].insts.split_off(at);
    let terminator = std::mem::take(&mut func[block].terminator);
    let tail = func.blocks.push(BlockData { insts, terminator, ..BlockData::default() });
    func[block].terminator = Terminator::Jump(tail.into());
    tail
}

/// The blocks that start with a barrier which all the threads reach together.
pub fn whole_barriers(func: &Function, cfg: &Cfg) -> EntitySet<Block> {
    let entries = Partition::new(func, cfg, None).entries.into_iter().filter(|entry| entry.whole);
    set_of(entries.filter(|entry| entry.boundary == Boundary::Barrier).map(|entry| entry.block))
}

/// Where to split so that no region is very long. A loop that is short enough stays whole.
fn length_limits(func: &Function, cfg: &Cfg, barriers: &[Block]) -> Vec<Block> {
    let barriers = set_of(barriers.iter().copied());
    // A branch costs a back end as much as several instructions.
    let length = |&block: &Block| func[block].insts.len() + 4;
    let short = set_of(
        cfg.headers()
            .filter(|&header| cfg.body(header).iter().map(length).sum::<usize>() < 2 * MAX_REGION),
    );
    // A limit takes only what its block dominates, which would leave a switch most of its arms.
    let mut subtree = SecondaryMap::<Block, usize>::new();
    for block in cfg.order.iter().rev() {
        subtree[*block] += length(block);
        cfg.parent(*block).inspect(|&parent| subtree[parent] += subtree[*block]);
    }
    let mut long_arms = EntitySet::new();
    for &block in
        cfg.order.iter().filter(|&&it| matches!(func[it].terminator, Terminator::Switch(..)))
    {
        let arms = || func.successors(block).filter(|&arm| cfg.preds(arm) == [block]);
        if arms().map(|arm| subtree[arm]).sum::<usize>() >= 2 * MAX_REGION {
            long_arms.extend(arms().filter(|&arm| subtree[arm] >= MAX_REGION / 8));
        }
    }
    let mut so_far = 0;
    let is_limit = |block: &Block| {
        let is_due = (so_far >= MAX_REGION || long_arms.contains(*block))
            && !func[*block].cold
            && cfg.innermost(*block).is_none_or(|header| !short.contains(header));
        so_far = length(block) + if is_due || barriers.contains(*block) { 0 } else { so_far };
        is_due
    };
    cfg.order.iter().copied().filter(is_limit).collect()
}

impl Partition {
    pub fn new(func: &Function, cfg: &Cfg, block: Option<[u32; 3]>) -> Partition {
        let stops = Stops::find(func, cfg);
        let mut assumptions = Assumptions::default();
        let (shapes, barriers_converge, waits) = loop {
            let shapes = Shapes::new(func, cfg, Group::block(block), &assumptions);
            let converge = stops.barriers_converge(cfg, &shapes);
            let (waits, mut unordered) =
                stops.waits_and_unordered(func, cfg, &assumptions, converge);
            unordered.extend(stops.bypassed(func, cfg, &shapes));
            if unordered.iter().all(|block| assumptions.unordered.contains(block)) {
                break (shapes, converge, waits);
            }
            assumptions.unordered.extend(unordered.iter());
        };

        let mut boundaries = SecondaryMap::<Block, Option<Boundary>>::new();
        let kinds = [
            (&length_limits(func, cfg, &stops.barriers), Boundary::Plain),
            (&stops.cuts, Boundary::Plain),
            (&stops.barriers, Boundary::Barrier),
            (&stops.polls, Boundary::Yield),
            (&waits, Boundary::Wait),
        ];
        for (blocks, boundary) in kinds {
            blocks.iter().for_each(|&block| boundaries[block] = Some(boundary));
        }
        split_around_loops(func, cfg, &shapes, &stops, &mut boundaries);

        let unordered = assumptions.unordered;
        let (mut entries, mut region) = (Vec::new(), SecondaryMap::new());
        for &block in &cfg.order {
            let forward =
                cfg.preds(block).iter().filter(|&&pred| cfg.index(pred) < cfg.index(block));
            let mut from = forward.map(|&pred| region[pred]);
            let first = from.next().filter(|_| boundaries[block].is_none());
            let only = first.filter(|&first| from.all(|other| other == first));
            region[block] = only.unwrap_or_else(|| {
                let whole = shapes.divergence.is_convergent(block) && !unordered.contains(block);
                entries.push(Entry {
                    block,
                    boundary: boundaries[block].unwrap_or(Boundary::Plain),
                    whole,
                });
                entries.len() - 1
            });
        }

        let reaches_entry =
            reach::backward(cfg, entries.iter().map(|entry| entry.block), |_| false);
        let is_undivided = |entry: &Entry| {
            !shapes.divergence.deferred(cfg, entry.block).any(|other| reaches_entry.contains(other))
        };
        let lockstep = unordered.iter().next().is_none() && entries.iter().all(is_undivided);
        Partition { entries, region, lockstep, barriers_converge, shapes, unordered }
    }

    pub fn region(&self, block: Block) -> usize {
        self.region[block]
    }

    /// Each region's blocks, in order.
    pub fn members(&self, cfg: &Cfg) -> Vec<Vec<Block>> {
        let mut members = vec![Vec::new(); self.entries.len()];
        cfg.order.iter().for_each(|&block| members[self.region(block)].push(block));
        members
    }

    pub fn is_entry(&self, block: Block) -> bool {
        self.entries[self.region(block)].block == block
    }
}

/// A loop that spans regions runs from the scheduler, so its header and its exits are entries too.
fn split_around_loops(
    func: &Function,
    cfg: &Cfg,
    shapes: &Shapes,
    stops: &Stops,
    boundaries: &mut SecondaryMap<Block, Option<Boundary>>,
) {
    let starts = cfg.order.iter().copied().filter(|&block| boundaries[block].is_some());
    let reaches_stop =
        reach::backward(cfg, starts.chain(stops.collectives.iter().copied()), |_| false);
    for header in cfg.headers().rev() {
        if cfg.body(header).iter().any(|&block| boundaries[block].is_some()) {
            boundaries[header].get_or_insert(Boundary::Plain);
            // Threads that leave divergently need not wait for those that poll or are at a barrier.
            // With no stop ahead, they finish within their region.
            let holds = |&block: &Block| {
                matches!(boundaries[block], Some(Boundary::Barrier | Boundary::Yield))
            };
            let reconverges = !cfg.body(header).iter().any(holds);
            let matters = |&exit: &Block| {
                reconverges
                    || reaches_stop.contains(exit)
                    || !shapes.divergence.is_divergent_join(exit)
            };
            cfg.exits(func, header)
                .filter(matters)
                .for_each(|exit| _ = boundaries[exit].get_or_insert(Boundary::Plain));
        }
    }
}

/// The blocks at whose start threads may have to stop.
struct Stops {
    cuts: Vec<Block>,
    barriers: Vec<Block>,
    counted_barriers: Vec<Block>,
    collectives: Vec<Block>,
    polls: Vec<Block>,
}

impl Stops {
    fn find(func: &Function, cfg: &Cfg) -> Stops {
        let starting = |is: fn(Op) -> bool| {
            let starts =
                |&block: &Block| func[block].insts.first().is_some_and(|&inst| is(func[inst].op));
            cfg.order.iter().copied().filter(starts).collect()
        };
        Stops {
            cuts: starting(|op| op == Op::Cut),
            barriers: starting(|op| op == Op::Sync),
            counted_barriers: starting(|op| matches!(op, Op::Barrier(_))),
            collectives: starting(|op| matches!(op, Op::Warp(_))),
            polls: polling::latches(func, cfg),
        }
    }

    fn barriers_converge(&self, cfg: &Cfg, shapes: &Shapes) -> bool {
        let reaches_one = reach::backward(cfg, self.barriers.iter().copied(), |_| false);
        let mut elsewhere =
            self.barriers.iter().flat_map(|&barrier| shapes.divergence.deferred(cfg, barrier));
        !elsewhere.any(|block| reaches_one.contains(block))
    }

    /// The blocks that come both after a barrier and after a way around it. The threads that go
    /// around run them first, since the barrier opens only once those have exited.
    fn bypassed(&self, func: &Function, cfg: &Cfg, shapes: &Shapes) -> Vec<Block> {
        let deferred = |barrier| shapes.divergence.deferred(cfg, barrier);
        let partial = self.barriers.iter().copied().filter(|&it| deferred(it).next().is_some());
        let around = reach::forward(func, partial.clone().flat_map(deferred), |_| false);
        let after = reach::forward(func, partial, |_| false);
        after.iter().filter(|&block| around.contains(block)).collect()
    }

    /// The stops that the runtime must settle, and the blocks that are unordered.
    fn waits_and_unordered(
        &self,
        func: &Function,
        cfg: &Cfg,
        assumptions: &Assumptions,
        converge: bool,
    ) -> (Vec<Block>, EntitySet<Block>) {
        let (shared, apart) =
            if converge { (&self.barriers[..], &[][..]) } else { (&[][..], &self.barriers[..]) };
        let shared = set_of(shared.iter().copied());
        let reconverges = |block| shared.contains(block);
        let stops = [&self.polls, &self.counted_barriers, apart].concat();
        let mut waits = self.counted_barriers.clone();
        if !self.collectives.is_empty() {
            let divergence = &Shapes::new(func, cfg, Group::Lanes(WARP), assumptions).divergence;
            waits.extend(Warp { func, cfg, divergence }.waits(
                &self.collectives,
                &stops,
                reconverges,
            ));
        }
        let unordered =
            reach::forward(func, stops.into_iter().chain(waits.iter().copied()), reconverges);
        (waits, unordered)
    }
}
