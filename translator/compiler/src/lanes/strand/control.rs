//! Control flow under masks, by the rule of [`divergence`](crate::analysis::divergence).
//!
//! Blocks are emitted in order. Every path through the emitted code carries, as plain SSA values,
//! the lanes that are *pending* at later blocks and the arguments that they bring. A path always
//! goes on to the first of those, and skips it if no lane turns out to be there. Where masks would
//! be costly, a block and its subtree get a second copy for when all lanes are on.

use std::collections::BTreeMap;
use std::ops::Range;

use rouge_ir::{Binary, Block, Cond, Edge, Function, Op, Terminator, Type, Value, Values};
use rustc_hash::FxHashMap;

use super::emitter::Strand;
use super::tree::Tree;
use crate::passes::loop_simplify;

/// The most arithmetic that is done for no lane rather than tested for and skipped.
const CHEAP: usize = 6;
/// A region may double in size for the sake of unmasked copies, and grow by this much more.
const SPARE: usize = 200;

/// Lanes on their way to a block.
#[derive(Clone)]
struct Arrival {
    mask: Value,
    args: Values,
    /// Whether at least one lane is on.
    certain: bool,
}

/// By the block's place in the order.
type Pending = BTreeMap<usize, Arrival>;

/// Code that has yet to be ended, and the lanes that it leaves pending.
type Path = (Block, Pending);

struct Walk {
    /// The paths that go on at each place in the order. The last place is the strand's end.
    paths: Vec<Vec<Path>>,
    /// The mask that each block ran under.
    masks: FxHashMap<Block, Value>,
    /// For each loop, its emitted header and the places whose arrivals go round with it.
    loops: FxHashMap<Block, (Block, Vec<usize>)>,
    tree: Tree,
    /// How many more of the source's instructions may be emitted a second time.
    spare: usize,
}

impl Strand<'_> {
    pub fn linearise(&mut self, args: &[Value]) {
        let order = &self.cfg.order;
        let tree = Tree::new(self.source, self.cfg, self.shapes, self.rows);
        let mut walk = Walk {
            paths: vec![Vec::new(); order.len() + 1],
            masks: FxHashMap::default(),
            loops: FxHashMap::default(),
            spare: SPARE + tree.size(0),
            tree,
        };
        let start = Arrival { mask: self.mask, args: args.into(), certain: true };
        self.go_on(&mut walk, Pending::from([(0, start)]));
        self.emit_blocks(&mut walk, 0..order.len());
        self.merge(std::mem::take(&mut walk.paths[order.len()]));
    }

    fn emit_blocks(&mut self, walk: &mut Walk, mut places: Range<usize>) {
        while !places.is_empty() {
            places.start = self.emit_block(walk, places.start);
        }
    }

    /// Emits the block at `place`, and perhaps its subtree. Returns the place to go on from.
    fn emit_block(&mut self, walk: &mut Walk, place: usize) -> usize {
        let block = self.cfg.order[place];
        let mut pending = self.merge(std::mem::take(&mut walk.paths[place]));
        if self.cfg.is_header(block) {
            self.enter_loop(walk, block, &mut pending);
        }
        let mut here = pending.remove(&place).expect("paths go to the first pending block");
        let parent = self.cfg.parent(block);
        let same_lanes = match parent {
            Some(_) if self.shapes.divergence.is_convergent(block) => Some(Function::ENTRY),
            _ => parent.filter(|_| walk.tree.rejoins[place] && !self.cfg.is_header(block)),
        };
        if let Some(earlier) = same_lanes {
            (here.mask, here.certain) = (walk.masks[&earlier], true);
        }

        let is_new = here.mask != self.everyone
            && parent.is_none_or(|parent| walk.masks[&parent] != here.mask);
        let Some(spare) = walk
            .spare
            .checked_sub(walk.tree.size(place))
            .filter(|_| is_new && walk.tree.gains(place))
        else {
            self.run_block(walk, block, here, pending);
            return place + 1;
        };
        // Most masks come from bounds checks, which nearly every strand passes whole.
        self.mask = here.mask;
        let all_on = self.all_on().expect("the mask is not known");
        let (plain, masked) = (self.b.func.add_block(), self.b.func.add_block());
        self.b.branch(all_on, plain, masked);
        let whole = Arrival { mask: self.everyone, certain: true, ..here.clone() };
        for (copy, arrival, spare) in [(masked, here, 0), (plain, whole, spare)] {
            (self.b.block, walk.spare) = (copy, spare);
            self.run_block(walk, block, arrival, pending.clone());
            self.emit_blocks(walk, place + 1..walk.tree.ends[place]);
        }
        walk.tree.ends[place]
    }

    fn run_block(&mut self, walk: &mut Walk, block: Block, mut here: Arrival, pending: Pending) {
        let source = self.source;
        if !here.certain && !self.is_cheap(block) {
            let (any, run, skip) =
                (self.any(here.mask), self.b.func.add_block(), self.b.func.add_block());
            self.b.branch(any, run, skip);
            self.b.block = skip;
            self.go_on(walk, pending.clone());
            (self.b.block, here.certain) = (run, true);
        }
        self.b.func[self.b.block].cold |= source[block].cold;
        self.mask = here.mask;
        self.current = block;
        walk.masks.insert(block, here.mask);
        for (&param, &arg) in source[block].params.iter().zip(&here.args) {
            self.define(param, arg);
        }
        source[block].insts.iter().for_each(|&inst| self.emit_inst(&source[inst]));
        self.leave(walk, block, here.certain, pending);
    }

    /// Whether running a block for no lane is harmless, and quicker than finding out.
    fn is_cheap(&self, block: Block) -> bool {
        let (data, place) = (&self.source[block], self.cfg.index(block));
        let is_parent =
            self.cfg.order.get(place + 1).is_some_and(|&next| self.cfg.parent(next) == Some(block));
        let goes_forward = match &data.terminator {
            Terminator::Jump(edge) => self.cfg.index(edge.block) > place,
            terminator => matches!(terminator, Terminator::Exit),
        };
        let is_light = |op: Op| match op {
            Op::Binary(op) => !matches!(
                op,
                Binary::DivS | Binary::DivU | Binary::RemS | Binary::RemU | Binary::FDiv
            ),
            _ => op.is_lanewise() || matches!(op, Op::Const(_) | Op::Undef),
        };
        let ops = || data.insts.iter().map(|&inst| self.source[inst].op);
        !is_parent
            && !data.cold
            && goes_forward
            && ops().all(is_light)
            && ops().filter(|op| op.is_lanewise()).count() <= CHEAP
    }

    fn leave(&mut self, walk: &mut Walk, block: Block, certain: bool, mut pending: Pending) {
        let terminator = &self.source[block].terminator;
        let edges = terminator.edges();
        match (terminator, terminator.selector()) {
            (&Terminator::Return(status), _) => return self.b.end(Terminator::Return(status)),
            (Terminator::Jump(edge), _) => {
                self.arrive(&mut pending, edge, self.mask, certain, self.mask);
                if self.cfg.index(edge.block) <= self.cfg.index(block) {
                    let (header, carried) = &walk.loops[&edge.block];
                    let args = carried
                        .iter()
                        .flat_map(|&place| self.flatten(place, pending.get(&place)))
                        .collect();
                    return self.b.end(Terminator::Jump(Edge { block: *header, args }));
                }
            }
            (_, Some(selector)) if self.shapes.is_uniform(selector) => {
                let mut branch = terminator.clone();
                branch.edges_mut().fill_with(|| self.b.func.add_block().into());
                branch.map_uses(|selector| self.value(selector));
                self.b.end(branch.clone());
                for (edge, taken) in edges.iter().zip(branch.edges()) {
                    self.b.block = taken.block;
                    let mut pending = pending.clone();
                    self.arrive(&mut pending, edge, self.mask, certain, self.mask);
                    self.go_on(walk, pending);
                }
                return;
            }
            (_, Some(selector)) => {
                for (n, edge) in edges.iter().enumerate() {
                    let taking = self.taking(terminator, self.value(selector), n);
                    let taking = self.among_on(taking);
                    // A lane that goes another way now will bring its own arguments if it comes
                    // later.
                    let is_repeat = edges[..n].iter().any(|earlier| earlier.block == edge.block);
                    let overwrite = if is_repeat { taking } else { self.mask };
                    self.arrive(&mut pending, edge, taking, false, overwrite);
                }
            }
            (_, None) => {}
        }
        self.go_on(walk, pending);
    }

    /// The lanes, on or off, that choose a terminator's `n`th edge.
    fn taking(&mut self, terminator: &Terminator, selector: Value, n: usize) -> Value {
        match terminator {
            Terminator::Branch(..) if n == 0 => selector,
            Terminator::Branch(..) => self.b.not(selector),
            _ if n + 1 < terminator.edges().len() => {
                self.b.compare_imm(Cond::Eq, selector, n as u64)
            }
            _ => {
                let listed = self.b.compare_imm(Cond::LtU, selector, n as u64);
                self.b.not(listed)
            }
        }
    }

    /// Sends the lanes of `mask` along `edge`. Its arguments may overwrite those of `overwrite`.
    fn arrive(
        &mut self,
        pending: &mut Pending,
        edge: &Edge,
        mask: Value,
        certain: bool,
        overwrite: Value,
    ) {
        let params = &self.source[edge.block].params;
        let fit = |(&param, &arg)| {
            if self.shapes.is_uniform(param) { self.value(arg) } else { self.vector(arg) }
        };
        let mut new =
            Arrival { mask, args: params.iter().zip(&edge.args).map(fit).collect(), certain };
        if let Some(old) = pending.remove(&self.cfg.index(edge.block)) {
            for (arg, old) in new.args.iter_mut().zip(old.args) {
                let chosen = if self.b.ty(old).is_vector() { overwrite } else { self.any(mask) };
                *arg = self.b.select(chosen, *arg, old);
            }
            new.mask = self.b.binary(Binary::Or, old.mask, mask);
            new.certain |= old.certain;
        }
        pending.insert(self.cfg.index(edge.block), new);
    }

    /// Ends the current path here, to be joined to the first block that has lanes pending.
    fn go_on(&mut self, walk: &mut Walk, pending: Pending) {
        let next = pending.keys().next().copied().unwrap_or(self.cfg.order.len());
        walk.paths[next].push((self.b.block, pending));
    }

    /// Joins paths in a block that becomes the current one.
    fn merge(&mut self, mut paths: Vec<Path>) -> Pending {
        if let [(block, pending)] = &mut paths[..] {
            self.b.block = *block;
            return std::mem::take(pending);
        }
        let join = self.b.func.add_block();
        let mut merged: Pending = paths.iter().flat_map(|(_, pending)| pending.clone()).collect();
        let mut edges = vec![Edge::from(join); paths.len()];
        for (&place, arrival) in &mut merged {
            arrival.certain =
                paths.iter().all(|(_, pending)| pending.get(&place).is_some_and(|one| one.certain));
            let flatten = |(block, pending): &Path| {
                self.b.block = *block;
                self.flatten(place, pending.get(&place))
            };
            let columns: Vec<_> = paths.iter().map(flatten).collect();
            for (n, value) in
                std::iter::once(&mut arrival.mask).chain(&mut arrival.args).enumerate()
            {
                if columns.iter().any(|column| column[n] != *value) {
                    *value = self.b.func.add_param(join, self.b.ty(*value));
                    edges
                        .iter_mut()
                        .zip(&columns)
                        .for_each(|(edge, column)| edge.args.push(column[n]));
                }
            }
        }
        for ((block, _), edge) in paths.into_iter().zip(edges) {
            self.b.func[block].terminator = Terminator::Jump(edge);
        }
        self.b.block = join;
        merged
    }

    /// An arrival's mask and arguments. Where there is none, no lane is on.
    fn flatten(&mut self, place: usize, arrival: Option<&Arrival>) -> Values {
        if let Some(arrival) = arrival {
            return std::iter::once(arrival.mask).chain(arrival.args.iter().copied()).collect();
        }
        let nobody = self.b.constant(Type::PRED.by(self.geometry.width), 0);
        let params = &self.source[self.cfg.order[place]].params;
        let args = params.iter().map(|&param| self.b.op(Op::Undef, &[], self.lane_type(param)));
        std::iter::once(nobody).chain(args).collect()
    }

    /// Starts a loop. Its own lanes go round, and so do those that have left it and wait outside.
    fn enter_loop(&mut self, walk: &mut Walk, header: Block, pending: &mut Pending) {
        let (cfg, [_, latch]) = (self.cfg, loop_simplify::ends(self.cfg, header));
        let has_left =
            |&waiting: &Block| cfg.preds(waiting).iter().any(|&pred| cfg.contains(header, pred));
        let waiting = self.shapes.divergence.deferred(cfg, latch).filter(has_left);
        let carried: Vec<_> =
            std::iter::once(header).chain(waiting).map(|block| cfg.index(block)).collect();

        let (top, mut args) = (self.b.func.add_block(), Values::new());
        for &place in &carried {
            let before = self.flatten(place, pending.get(&place));
            let mut params =
                before.iter().map(|&value| self.b.func.add_param(top, self.b.ty(value)));
            let mask = params.next().expect("the mask comes first");
            // If no lane leaves before the rest, the mask never changes.
            let mask = if carried.len() == 1 { before[0] } else { mask };
            let certain = place == carried[0];
            pending.insert(place, Arrival { mask, args: params.collect(), certain });
            args.extend(before);
        }
        self.b.jump(top, &args);
        self.b.block = top;
        walk.loops.insert(header, (top, carried));
    }
}
