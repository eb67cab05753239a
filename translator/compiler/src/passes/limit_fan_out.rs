//! Turns a choice among many blocks into a tree of choices among few.
//!
//! The vectoriser keeps a mask for each block at which lanes may wait. After a divergent switch
//! that is every target, all through the code of every other, which takes quadratic time. In a
//! tree, lanes wait only at the siblings of the nodes above. This runs on reducible code, before
//! SSA construction.

use cranelift_entity::SecondaryMap;
use rouge_ir::cfg::Cfg;
use rouge_ir::{Binary, Block, Builder, Edge, Function, Op, Scalar, Terminator, Value};
use rustc_hash::FxHashMap;

/// The most children of a node, which is a power of two.
pub const FAN_OUT: usize = 16;

/// A switch with up to four times `fan_out` targets stays, since a uniform one is fastest as one
/// jump.
pub fn run(func: &mut Function, fan_out: usize) {
    let mut is_changed = false;
    for block in func.reverse_postorder() {
        if let Terminator::Switch(index, edges) = &func[block].terminator
            && edges.len() > 4 * fan_out
        {
            split_switch(func, block, *index, edges.clone(), fan_out);
            is_changed = true;
        }
    }
    if is_changed {
        gate_joins(func, fan_out);
    }
}

fn split_switch(func: &mut Function, block: Block, index: Value, edges: Vec<Edge>, fan_out: usize) {
    let mut b = Builder::new(func, block);
    let index = b.binary_imm(Binary::MinU, index, edges.len() as u64 - 1);
    let levels = tree(&mut b, edges, fan_out, |_| index);
    b.func[block].terminator = Terminator::Jump(levels[levels.len() - 1][0].clone());
}

/// Makes nodes that lead to the leaf whose number `index` gives. Returns each level, from the
/// leaves to the root.
fn tree(
    b: &mut Builder,
    leaves: Vec<Edge>,
    fan_out: usize,
    index: impl Fn(&mut Builder) -> Value,
) -> Vec<Vec<Edge>> {
    let mut levels = vec![leaves];
    while let below @ [_, _, ..] = &levels[levels.len() - 1][..] {
        let shift = fan_out.ilog2() * (levels.len() as u32 - 1);
        let node = |children: &[Edge]| {
            let node = b.func.add_block();
            b.block = node;
            let index = index(b);
            let digit = b.binary_imm(Binary::ShrU, index, shift.into());
            let digit = b.binary_imm(Binary::And, digit, fan_out as u64 - 1);
            b.end(Terminator::Switch(digit, children.into()));
            Edge::from(node)
        };
        levels.push(below.chunks(fan_out).map(node).collect());
    }
    levels
}

/// Cases that share a label, or fall through, are joins that no node of the switch's tree leads to
/// alone. Where a block dominates many, they get a tree of their own.
fn gate_joins(func: &mut Function, fan_out: usize) {
    let cfg = Cfg::new(func);
    let mut joins = SecondaryMap::<Block, Vec<Block>>::new();
    for &block in
        cfg.order.iter().filter(|&&it| cfg.preds(it).len() > 1 && func[it].params.is_empty())
    {
        if let Some(parent) = cfg.parent(block).filter(|&parent| cfg.idom(block) == Some(parent)) {
            joins[parent].push(block);
        }
    }
    for (parent, joins) in joins.iter().filter(|(_, joins)| joins.len() > fan_out) {
        gate(func, &cfg, parent, joins, fan_out);
    }
}

/// Sends each edge to one of `joins` to the highest node above it that leads to no earlier code.
fn gate(func: &mut Function, cfg: &Cfg, parent: Block, joins: &[Block], fan_out: usize) {
    let target = func.vars.push(Scalar::B32);
    let mut b = Builder::new(func, parent);
    let leaves = joins.iter().map(|&join| join.into()).collect();
    let levels = tree(&mut b, leaves, fan_out, |b| b.op(Op::Get(target), &[], Scalar::B32));
    let numbers: FxHashMap<_, _> = joins.iter().copied().zip(0usize..).collect();

    // How many of the joins may come before the block at hand.
    let mut passed = 0;
    for &from in &cfg.order[cfg.index(parent)..cfg.index(joins[joins.len() - 1])] {
        if cfg.parent(from) == Some(parent) {
            let follows_none = cfg.preds(from) == [parent];
            let before = joins.partition_point(|&join| cfg.index(join) <= cfg.index(from));
            passed = if follows_none { 0 } else { before };
        }
        for n in 0..b.func[from].terminator.edges().len() {
            let Some(&number) = numbers.get(&b.func[from].terminator.edges()[n].block) else {
                continue;
            };
            let shift = |level: usize| fan_out.ilog2() * level as u32;
            let is_ahead = |&level: &usize| number >> shift(level) << shift(level) >= passed;
            if let Some(level) = (1..levels.len()).rfind(is_ahead) {
                b.block = b.func.add_block();
                b.func[from].terminator.edges_mut()[n] = b.block.into();
                let constant = b.constant(Scalar::B32, number as u64);
                b.effect(Op::Set(target), &[constant]);
                b.end(Terminator::Jump(levels[level][number >> shift(level)].clone()));
            }
        }
    }
}
