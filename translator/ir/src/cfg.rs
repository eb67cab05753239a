//! The loops of a reducible function, and the order in which its blocks run side by side.
//!
//! [`Cfg::order`] is topological apart from back edges, and *compact*: a loop's blocks are
//! contiguous, and so are those that a block dominates, except that what lies outside a loop comes
//! after the whole loop. Always running the lanes whose block is first in this order brings them
//! together again as early as possible.

use std::ops::{Deref, Range};

use cranelift_entity::SecondaryMap;
use cranelift_entity::packed_option::PackedOption;

use crate::dominators::Dominators;
use crate::{Block, Function, Op};

/// A loop is named by its header.
pub struct Cfg {
    pub order: Vec<Block>,
    dominators: Dominators,
    nodes: SecondaryMap<Block, Node>,
}

#[derive(Clone, Default)]
struct Node {
    index: usize,
    innermost: PackedOption<Block>,
    /// Of a header: the loop around its loop, and how many blocks its loop has.
    outer: PackedOption<Block>,
    loop_size: usize,
    parent: PackedOption<Block>,
}

impl Deref for Cfg {
    type Target = Dominators;

    fn deref(&self) -> &Dominators {
        &self.dominators
    }
}

impl Cfg {
    pub fn new(func: &Function) -> Cfg {
        let dominators = Dominators::new(func);
        let mut cfg = Cfg { order: Vec::new(), nodes: find_loops(&dominators), dominators };
        cfg.sort(func);
        cfg
    }

    /// The block's place in [`Cfg::order`].
    pub fn index(&self, block: Block) -> usize {
        self.nodes[block].index
    }

    pub fn is_header(&self, block: Block) -> bool {
        self.innermost(block) == Some(block)
    }

    /// Every loop, outer ones first.
    pub fn headers(&self) -> impl DoubleEndedIterator<Item = Block> {
        self.order.iter().copied().filter(|&block| self.is_header(block))
    }

    pub fn innermost(&self, block: Block) -> Option<Block> {
        self.nodes[block].innermost.expand()
    }

    /// The loops that hold `block`, from the inside out.
    pub fn loops_around(&self, block: Block) -> impl Iterator<Item = Block> {
        std::iter::successors(self.innermost(block), |&header| self.nodes[header].outer.expand())
    }

    /// Where a loop's blocks are in [`Cfg::order`].
    pub fn span(&self, header: Block) -> Range<usize> {
        self.index(header)..self.index(header) + self.nodes[header].loop_size
    }

    pub fn body(&self, header: Block) -> &[Block] {
        &self.order[self.span(header)]
    }

    pub fn contains(&self, header: Block, block: Block) -> bool {
        self.span(header).contains(&self.index(block))
    }

    /// The blocks of a loop that can leave it.
    pub fn exiting(
        &self,
        func: &Function,
        header: Block,
    ) -> impl DoubleEndedIterator<Item = Block> {
        let leaves =
            move |&block: &Block| func.successors(block).any(|to| !self.contains(header, to));
        self.body(header).iter().copied().filter(leaves)
    }

    /// The blocks outside a loop that it jumps to, perhaps more than once each.
    pub fn exits(&self, func: &Function, header: Block) -> impl Iterator<Item = Block> {
        let targets = self.body(header).iter().flat_map(|&block| func.successors(block));
        targets.filter(move |&target| !self.contains(header, target))
    }

    /// Whether a loop, in any form, changes nothing. Only another thread can then end it.
    pub fn only_reads(&self, func: &Function, header: Block) -> bool {
        let writes = |op| matches!(op, Op::Store(_) | Op::Atomic(..) | Op::Effect(_));
        func[header].params.is_empty()
            && !func.insts_in(self.body(header)).any(|inst| writes(inst.op))
    }

    /// The nearest dominator that is in no loop without `block`. The order is this tree's preorder.
    pub fn parent(&self, block: Block) -> Option<Block> {
        self.nodes[block].parent.expand()
    }

    fn sort(&mut self, func: &Function) {
        let mut children = SecondaryMap::<Block, Vec<Block>>::new();
        for &block in &self.dominators.rpo[1..] {
            let mut parent = self.idom(block).expect("only the entry has no dominator");
            while let Some(header) = self.innermost(parent)
                && !self.loops_around(block).any(|around| around == header)
            {
                parent = self.parent(header).expect("the entry is in no loop");
            }
            self.nodes[block].parent = parent.into();
            children[parent].push(block);
        }
        let mut stack = vec![Function::ENTRY];
        while let Some(block) = stack.pop() {
            self.nodes[block].index = self.order.len();
            self.order.push(block);
            // Lanes that are about to finish go first, so that nothing is kept for them meanwhile.
            let finishes = |&child: &Block| {
                self.preds(child) == [block] && func.successors(child).next().is_none()
            };
            children[block].sort_by_key(|child| !finishes(child));
            stack.extend(children[block].iter().rev());
        }
    }
}

/// Walks back from each back edge, inner loops first, stepping over the loops already found.
fn find_loops(dominators: &Dominators) -> SecondaryMap<Block, Node> {
    let mut nodes = SecondaryMap::<Block, Node>::new();
    for &header in dominators.rpo.iter().rev() {
        let preds = dominators.preds(header).iter().copied();
        let mut work: Vec<_> = preds.filter(|&pred| dominators.dominates(header, pred)).collect();
        if work.is_empty() {
            continue;
        }
        nodes[header].innermost = header.into();
        nodes[header].loop_size = 1;
        while let Some(mut block) = work.pop() {
            if let Some(inner) = nodes[block].innermost.expand() {
                block = inner;
                while let Some(outer) = nodes[block].outer.expand() {
                    block = outer;
                }
                if block == header {
                    continue;
                }
                nodes[block].outer = header.into();
                nodes[header].loop_size += nodes[block].loop_size;
            } else {
                nodes[block].innermost = header.into();
                nodes[header].loop_size += 1;
            }
            work.extend(dominators.preds(block));
        }
    }
    nodes
}
