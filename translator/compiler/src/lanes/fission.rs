//! Cuts costly code off from the [hazards](super::hazards) around it, so that it can run in strands
//! that are narrower than a warp. This is loop fission, of the loop over a block's strands.
//!
//! A region is read in order as *spans* that have no hazard. A sparse row's sum is one, and the
//! store of that sum starts the next. A span that is heavy, and prefers a narrow strand, becomes a
//! region. Light ones stay together and run a warp at a time, which costs less than their cuts.
//! Only speed depends on this: [`width`](super::width) widens whatever still has a hazard.

use std::cell::LazyCell;
use std::collections::BTreeSet;

use cranelift_entity::{EntitySet, SecondaryMap};
use rouge_ir::cfg::Cfg;
use rouge_ir::{Block, Function, Op, Value};

use super::hazards::Accesses;
use super::partition::{Partition, split_block};
use super::width::{Widths, is_collective};
use crate::Target;
use crate::analysis::shapes::Assumptions;
use crate::passes::loop_simplify;

/// The weight of a heavy span, and of any loop. An instruction that is not uniform weighs one.
const HEAVY: usize = 64;

/// Takes and leaves a function in the form that [`vectorise`](super::vectorise) needs.
pub fn run(func: &mut Function, block: Option<[u32; 3]>, target: &Target) {
    for (block, at) in choose_cuts(func, block, target).into_iter().rev() {
        let (tail, cut) = (split_block(func, block, at), func.add_inst(Op::Cut, &[], &[], 0));
        func[tail].insts.insert(0, cut);
    }
}

/// Each cut's block, and how many instructions come before it there.
fn choose_cuts(
    func: &Function,
    block: Option<[u32; 3]>,
    target: &Target,
) -> BTreeSet<(Block, usize)> {
    let cfg = &Cfg::new(func);
    let (partition, used) = (&Partition::new(func, cfg, block), &func.used_values());
    let widths = Widths::new(func, cfg, block, target);
    let shapes = LazyCell::new(|| widths.shapes(func, cfg, &Assumptions::default()));
    // A width that was asked for is kept wherever it can be.
    let heavy = if target.width.is_some() { 1 } else { HEAVY };

    let mut cuts = BTreeSet::new();
    let mut reader = Reader { func, cfg, partition, used, weight: 0, ends: SecondaryMap::new() };
    for blocks in partition.members(cfg) {
        let spans = reader.spans(&blocks);
        if spans.len() == 1 || func.insts_in(&blocks).any(is_collective) {
            continue;
        }
        for (n, span) in spans.iter().enumerate() {
            let end = spans.get(n + 1).map(|next| next.start);
            let weight = end.map_or(reader.weight, |end| end.weight) - span.start.weight;
            let is_narrow = || {
                let place = |point: Point| {
                    blocks.partition_point(|&block| cfg.index(block) < cfg.index(point.block))
                };
                let blocks =
                    &blocks[place(span.start)..end.map_or(blocks.len(), |it| place(it) + 1)];
                widths.preferred(func, cfg, blocks, || &*shapes) < widths.warp()
            };
            if weight >= heavy && !span.accesses.conflict(Accesses::default()) && is_narrow() {
                let start = (n > 0).then_some(span.start);
                let end = end.map(|end| reader.hoist(end, span.start, heavy));
                cuts.extend(start.into_iter().chain(end).map(|point| (point.block, point.at)));
            }
        }
    }
    cuts
}

/// The place before a block's instruction, or before its terminator.
#[derive(Clone, Copy)]
struct Point {
    block: Block,
    at: usize,
    /// Of all that was read before it.
    weight: usize,
}

/// It ends where the next starts.
struct Span {
    start: Point,
    accesses: Accesses,
}

struct Reader<'a> {
    func: &'a Function,
    cfg: &'a Cfg,
    partition: &'a Partition,
    used: &'a EntitySet<Value>,
    /// Of all that has been read, and of what had been at the end of each block.
    weight: usize,
    ends: SecondaryMap<Block, usize>,
}

impl Reader<'_> {
    /// Divides a region. A loop without a hazard stays whole, and one with has spans of its own.
    fn spans(&mut self, blocks: &[Block]) -> Vec<Span> {
        let Reader { func, cfg, used, .. } = *self;
        let empty = |start| Span { start, accesses: Accesses::default() };
        let mut spans = vec![empty(Point { block: blocks[0], at: 0, weight: self.weight })];
        let add = |spans: &mut Vec<Span>, start, accesses: Accesses, is_alone: bool| match spans
            .last_mut()
            .filter(|last| !is_alone && !last.accesses.conflict(accesses))
        {
            Some(last) => last.accesses = last.accesses.union(accesses),
            None => spans.push(Span { start, accesses }),
        };
        // The loops around that lie within the region.
        let mut loops = Vec::new();
        let mut rest = blocks;
        while let Some(&block) = rest.first() {
            if loops.extract_if(.., |header| !cfg.contains(*header, block)).count() > 0 {
                spans.push(empty(Point { block, at: 0, weight: self.weight }));
            }
            if cfg.is_header(block) && block != blocks[0] {
                let (start, body) = (self.end(loop_simplify::ends(cfg, block)[0]), cfg.body(block));
                let each = func.insts_in(body).map(|inst| Accesses::of(func, used, inst));
                let accesses = each.fold(Accesses::default(), Accesses::union);
                if !accesses.conflict_if_repeated() {
                    add(&mut spans, start, accesses, false);
                    self.weight += HEAVY;
                    rest = &rest[body.len()..];
                    continue;
                }
                loops.push(block);
                spans.push(empty(start));
            }
            // A probe stays with its access, so this is before any that come straight before
            // `inst`.
            let mut at = 0;
            for (n, inst) in func.insts_in(&[block]).enumerate() {
                if matches!(inst.op, Op::Probe(_)) {
                    continue;
                }
                let accesses = Accesses::of(func, used, inst);
                let repeats = !loops.is_empty() && accesses.conflict_if_repeated();
                add(&mut spans, Point { block, at, weight: self.weight }, accesses, repeats);
                let is_uniform = |&result: &Value| self.partition.shapes.is_uniform(result);
                self.weight += usize::from(!inst.results.first().is_some_and(is_uniform));
                at = n + 1;
            }
            self.ends[block] = self.weight;
            rest = &rest[1..];
        }
        spans
    }

    fn end(&self, block: Block) -> Point {
        Point { block, at: self.func[block].insts.len(), weight: self.ends[block] }
    }

    /// Moves a span's `end` above the branches just before it, so that one cut serves every arm.
    fn hoist(&self, end: Point, start: Point, heavy: usize) -> Point {
        let cfg = self.cfg;
        let above = std::iter::successors(cfg.parent(end.block), |&block| cfg.parent(block));
        let is_near = |point: &Point| {
            cfg.index(point.block) >= cfg.index(start.block)
                && cfg.innermost(point.block) == cfg.innermost(end.block)
                && end.weight - point.weight < heavy
        };
        above.map(|block| self.end(block)).take_while(is_near).last().unwrap_or(end)
    }
}
