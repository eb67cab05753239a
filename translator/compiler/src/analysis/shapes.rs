//! Finds the shape of every value: uniform, affine in the lane, or varying.
//!
//! Values and control flow depend on each other, since a varying branch makes the parameters of its
//! join vary. Both start from the best case and are swept in order until neither changes.

use cranelift_entity::{EntitySet, SecondaryMap};
use rouge_ir::abi::{MAX_THREADS, WARP};
use rouge_ir::cfg::Cfg;
use rouge_ir::{Block, Collective, Function, InstData, Intrinsic, Op, Order, Special, Value};
use rustc_hash::FxHashMap;

use super::affine::{Affine, Guard, Rules};
use super::divergence::Divergence;

/// The threads that are compared.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Group {
    /// All of a block's, which are at most this many. No shape across them is speculated.
    Block(u32),
    /// A run of this many, a power of two, that starts at a multiple of it.
    Lanes(u32),
}

impl Group {
    /// A block of this shape, or of any.
    pub fn block(shape: Option<[u32; 3]>) -> Group {
        Group::Block(shape.map_or(MAX_THREADS, |[x, y, z]| x * y * z))
    }

    fn is_block(self) -> bool {
        matches!(self, Group::Block(_))
    }
}

/// What the analysis is told, and does not derive.
#[derive(Default)]
pub struct Assumptions {
    /// The shapes of values that come from outside the function.
    pub shapes: FxHashMap<Value, Affine>,
    /// Blocks that threads may run at different times, and so see different memory in.
    pub unordered: EntitySet<Block>,
}

pub struct Shapes {
    /// `None` is varying.
    values: SecondaryMap<Value, Option<(Affine, Guard)>>,
    pub divergence: Divergence,
}

impl Shapes {
    /// Analyses a function whose loops are in the form of
    /// [`passes::loop_simplify`](crate::passes::loop_simplify).
    pub fn new(func: &Function, cfg: &Cfg, group: Group, assumptions: &Assumptions) -> Shapes {
        let values = SecondaryMap::with_capacity(func.value_count());
        let shapes = Shapes { values, divergence: Divergence::default() };
        let mut analysis =
            Analysis { func, cfg, group, assumptions, shapes, given: EntitySet::new() };
        for &param in &func[Function::ENTRY].params {
            let known = assumptions.shapes.get(&param).copied();
            analysis.shapes.values[param] = Some((known.unwrap_or(Affine::UNIFORM), Guard::None));
        }
        while cfg.order.iter().fold(false, |again, &block| analysis.visit(block) | again) {}
        analysis.shapes
    }

    pub fn affine(&self, value: Value) -> Option<Affine> {
        self.values[value].map(|(affine, _)| affine)
    }

    pub fn guard(&self, value: Value) -> Option<Guard> {
        self.values[value].map(|(_, guard)| guard)
    }

    /// Whether the threads that compute `value` together all get the same.
    pub fn is_uniform(&self, value: Value) -> bool {
        self.affine(value).is_some_and(Affine::is_uniform)
    }
}

struct Analysis<'a> {
    func: &'a Function,
    cfg: &'a Cfg,
    group: Group,
    assumptions: &'a Assumptions,
    shapes: Shapes,
    /// The parameters that have been given an argument so far.
    given: EntitySet<Value>,
}

impl Analysis<'_> {
    /// Returns whether an earlier block must be visited again.
    fn visit(&mut self, block: Block) -> bool {
        let data = &self.func[block];
        for &param in &data.params {
            if block != Function::ENTRY && !self.given.contains(param) {
                self.shapes.values[param] = Some((Affine::UNIFORM, Guard::None));
            }
            if self.shapes.divergence.is_divergent_join(block) {
                self.shapes.values[param] =
                    self.shapes.affine(param).and_then(|old| self.speculate(old.stride));
            }
        }
        for inst in data.insts.iter().map(|&inst| &self.func[inst]) {
            let shape = self.derive(block, inst);
            for &result in &inst.results {
                let known = || self.speculate(self.assumptions.shapes.get(&result)?.stride);
                self.shapes.values[result] = shape.or_else(known);
            }
        }

        let mut again = false;
        for edge in data.terminator.edges() {
            for (&param, &arg) in self.func[edge.block].params.iter().zip(&edge.args) {
                again |=
                    self.give(param, arg) && self.cfg.index(edge.block) <= self.cfg.index(block);
            }
        }
        let uniform = data.terminator.selector().is_none_or(|value| self.shapes.is_uniform(value));
        again | self.shapes.divergence.step(self.cfg, block, &data.terminator, uniform)
    }

    /// Widens a parameter's shape to take in an argument's. Returns whether it changed.
    fn give(&mut self, param: Value, arg: Value) -> bool {
        if matches!(self.func.expr(arg), Some((Op::Undef, _))) {
            return false;
        }
        let before = self.shapes.values[param];
        let new = self.shapes.affine(arg);
        let old = if self.given.insert(param) { new } else { self.shapes.affine(param) };
        self.shapes.values[param] = match (old, new) {
            (Some(old), Some(new)) if old.is_uniform() && new.is_uniform() => {
                Some((Affine { zeros: old.zeros.min(new.zeros), ..old }, Guard::None))
            }
            (Some(old), Some(new)) if old.stride == new.stride => self.speculate(old.stride),
            _ => None,
        };
        self.shapes.values[param] != before
    }

    fn speculate(&self, stride: i64) -> Option<(Affine, Guard)> {
        (!self.group.is_block()).then_some((Affine::speculated(stride), Guard::EveryLane))
    }

    fn derive(&self, block: Block, inst: &InstData) -> Option<(Affine, Guard)> {
        let lanes = match self.group {
            _ if matches!(inst.op, Op::Special(Special::Tid(_))) => return None,
            Group::Lanes(1) if inst.op == Op::Special(Special::ThreadIndex) => {
                return Some((Affine::UNIFORM, Guard::None));
            }
            Group::Block(threads) => threads.next_power_of_two().max(2 * WARP),
            Group::Lanes(lanes) => lanes,
        };
        // A result that is the same wherever these arguments are.
        let follows = |args: &[Value]| {
            if args.iter().all(|&arg| self.shapes.is_uniform(arg)) {
                Some((Affine::UNIFORM, Guard::None))
            } else {
                let alike =
                    |&arg: &Value| self.shapes.affine(arg).is_some_and(|arg| arg.stride == 0);
                self.speculate(0).filter(|_| args.iter().all(alike))
            }
        };
        let ordered = !self.assumptions.unordered.contains(block);
        match inst.op {
            Op::Load(access) => match access.order {
                Order::Constant => follows(&inst.args),
                Order::Plain if ordered => follows(&inst.args),
                Order::Volatile if ordered && !self.group.is_block() => follows(&inst.args),
                _ => None,
            },
            // Neighbouring addresses nearly always lie in one kind of memory.
            op if self.func.intrinsic(op) == Some(&Intrinsic::Translate) => {
                follows(&inst.args).or_else(|| self.speculate(0))
            }
            Op::Pure(_) => follows(&inst.args),
            Op::ActiveMask if ordered && lanes <= WARP => follows(&[]),
            Op::Warp(Collective::Ballot) if lanes <= WARP => follows(&inst.args[..1]),
            op if matches!(self.func.intrinsic(op), Some(Intrinsic::Redux(_))) && lanes <= WARP => {
                follows(&inst.args[..1])
            }
            // Programs tell a compiler that a value is uniform by taking it from lane 0.
            Op::Warp(Collective::Shuffle)
                if ordered
                    && self.shapes.divergence.is_convergent(block)
                    && self.func.constant(inst.args[2]) == Some(0)
                    && self.shapes.is_uniform(inst.args[1]) =>
            {
                follows(&[])
            }
            Op::Warp(Collective::Shuffle) if lanes <= WARP => {
                follows(&[inst.args[0], inst.args[2]])
            }
            op if op.is_pure() => {
                let shape_of = |value| self.shapes.affine(value);
                let shape = Rules { func: self.func, lanes, shape_of }.derive(inst);
                shape.filter(|(affine, _)| affine.proven || !self.group.is_block())
            }
            _ => None,
        }
    }
}
