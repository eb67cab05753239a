//! Gives every cycle a single entry.
//!
//! A cycle with several entries gets a header that switches on a variable, which every edge to one
//! of those entries sets: the thread's resume point. No code is copied. `goto` can make such
//! cycles, and calls that were not inlined always do. This runs before SSA construction.

use cranelift_entity::{EntitySet, SecondaryMap};
use rouge_ir::dominators::Dominators;
use rouge_ir::graph::{cycles, predecessors};
use rouge_ir::{Block, Builder, Function, Op, Scalar, Terminator};

pub fn run(func: &mut Function) {
    let dominators = Dominators::new(func);
    if is_reducible(&dominators) {
        return;
    }
    let mut preds = predecessors(&dominators.rpo, |block| func.successors(block));
    let mut work = vec![dominators.rpo];
    while let Some(blocks) = work.pop() {
        for mut cycle in cycles(&blocks, |block| func.successors(block), &preds) {
            let inside = rouge_ir::set_of(cycle.iter().copied());
            let is_entry = |&block: &Block| preds[block].iter().any(|&pred| !inside.contains(pred));
            let entries: Vec<_> = cycle.iter().copied().filter(is_entry).collect();
            match entries[..] {
                [header] => cycle.retain(|&block| block != header),
                _ => add_dispatcher(func, &entries, &mut preds),
            }
            // With the edges to its header gone, what is left of the cycle holds the inner ones.
            work.push(cycle);
        }
    }
}

/// Whether every edge that goes backward goes to a dominator.
fn is_reducible(dominators: &Dominators) -> bool {
    let mut seen = EntitySet::new();
    dominators.rpo.iter().all(|&block| {
        let fine = |&pred: &Block| seen.contains(pred) || dominators.dominates(block, pred);
        dominators.preds(block).iter().all(fine) && seen.insert(block)
    })
}

fn add_dispatcher(
    func: &mut Function,
    entries: &[Block],
    preds: &mut SecondaryMap<Block, Vec<Block>>,
) {
    let resume_point = func.vars.push(Scalar::B32);
    let dispatcher = func.add_block();
    let mut b = Builder::new(func, dispatcher);
    let target = b.op(Op::Get(resume_point), &[], Scalar::B32);
    b.end(Terminator::Switch(target, entries.iter().map(|&entry| entry.into()).collect()));

    for (number, &entry) in entries.iter().enumerate() {
        for pred in std::mem::replace(&mut preds[entry], vec![dispatcher]) {
            // One for each edge: a block shared by the inside and the outside would be an entry.
            b.block = b.func.add_block();
            let number = b.constant(Scalar::B32, number as u64);
            b.effect(Op::Set(resume_point), &[number]);
            b.jump(dispatcher, &[]);
            let edges = b.func[pred].terminator.edges_mut();
            edges.iter_mut().find(|edge| edge.block == entry).expect("a predecessor").block =
                b.block;
        }
    }
}
