//! Finds reads that no write can race with. They are most of a kernel's accesses, and need no
//! record. To be wrong here is to miss a race, never to invent one.

use cranelift_entity::EntitySet;
use rouge_compiler::analysis::reach;
use rouge_compiler::analysis::roots::roots;
use rouge_ir::cfg::Cfg;
use rouge_ir::{Block, Function, Hint, Op, Order, Space};
use rustc_hash::{FxHashMap, FxHashSet};

use super::accesses::write_of;
use crate::metadata::Root;

/// What the front end said of each line.
pub type Hints = FxHashMap<u32, Hint>;

/// The blocks that may run while a thread writes shared memory: those that follow the same barrier
/// as such a write does. Each barrier must start a block.
pub fn contended_blocks(func: &Function, cfg: &Cfg, hints: &Hints) -> EntitySet<Block> {
    let insts = |block: Block| func[block].insts.iter().map(|&inst| &func[inst]);
    // Threads may leave an unaligned barrier from different places.
    let is_barrier = |block| {
        let is_aligned = |line| hints.get(&line).is_none_or(|hint| !hint.unaligned);
        insts(block).next().is_some_and(|inst| inst.op == Op::Sync && is_aligned(inst.line))
    };
    let writes = |&block: &Block| {
        let mut spaces = insts(block).filter_map(|inst| write_of(func, inst));
        spaces.any(|(space, _)| matches!(space, Space::Shared | Space::Generic))
    };
    let (opening, within): (Vec<_>, Vec<_>) =
        cfg.order.iter().copied().filter(writes).partition(|&block| is_barrier(block));
    let before = reach::backward(cfg, within, is_barrier);
    let preds = before.iter().flat_map(|block| cfg.preds(block).iter().copied());
    reach::forward(func, preds.chain(before.iter()).chain(opening), is_barrier)
}

/// The lines of the reads whose thread goes straight on to write the same bytes, and of those
/// writes.
pub fn rewrites(func: &Function, cfg: &Cfg) -> FxHashSet<u32> {
    let mut lines = FxHashSet::default();
    for &block in &cfg.order {
        let mut reads = FxHashMap::default();
        for inst in func[block].insts.iter().map(|&inst| &func[inst]) {
            let bytes = |access| (inst.args[0], access, inst.args.len() + inst.results.len());
            match inst.op {
                Op::Load(access) if access.order == Order::Plain => {
                    _ = reads.insert(bytes(access), inst.line)
                }
                Op::Store(access) if access.order == Order::Plain => lines.extend(
                    reads.remove(&bytes(access)).into_iter().flat_map(|read| [read, inst.line]),
                ),
                op if op.has_effect() => reads.clear(),
                _ => {}
            }
        }
    }
    lines
}

/// The arguments and variables from which the kernel computes all the global addresses that it
/// writes to, unless it finds some in memory.
pub fn written_through(func: &Function, cfg: &Cfg) -> Option<Vec<Root>> {
    let insts = cfg.order.iter().flat_map(|&block| &func[block].insts);
    let writes = insts.filter_map(|&inst| write_of(func, &func[inst]));
    let addresses = writes.filter(|(space, _)| !space.is_window()).map(|(_, address)| address);
    let known = |root| {
        let inst = func.inst_of(root)?;
        match inst.op {
            Op::Symbol(index) => Some(Root::Symbol(index)),
            Op::Load(access) if access.space == Space::Param => {
                let element = inst.results.iter().position(|&result| result == root)?;
                let offset = func.constant(inst.args[0])? as i32 + access.offset;
                Some(Root::Param(offset as u32 + 8 * element as u32))
            }
            _ => None,
        }
    };
    roots(func, addresses).into_iter().map(known).collect()
}
