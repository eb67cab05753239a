//! The state of a strand's emission, and its arithmetic. Its siblings add the other instructions.

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntitySet, SecondaryMap};
use rouge_ir::cfg::Cfg;
use rouge_ir::{
    Binary, Block, Builder, Function, InstData, Op, Scalar, Special, Type, Unary, Value, Values,
};
use rustc_hash::FxHashMap;

use crate::analysis::outputs::Outputs;
use crate::analysis::samples::Sample;
use crate::analysis::shapes::Shapes;
use crate::lanes::frame::Frame;
use crate::lanes::remarks::Remarks;
use crate::lanes::width::Geometry;

/// An affine value as scalars.
#[derive(Clone)]
pub struct Bases {
    /// For each row, the value that lane 0 has or would have.
    pub firsts: Values,
    /// Whether the stride holds in every lane that is on. `None` if it must.
    pub holds: Option<Value>,
}

/// Values of the source are *thread values*; those that `b` makes are *lane values*.
pub struct Strand<'a> {
    pub b: Builder<'a>,
    pub frame: Frame,
    pub geometry: Geometry,
    pub source: &'a Function,
    pub cfg: &'a Cfg,
    /// The source's shapes across the strand, and across one row of it.
    pub shapes: &'a Shapes,
    pub rows: &'a Shapes,
    /// The index of lane 0's thread.
    pub first: Value,
    /// The mask with every lane on.
    pub everyone: Value,
    /// The lanes that run the current block. Where it touches memory, there is at least one.
    pub mask: Value,
    /// The source's block that is being emitted.
    pub current: Block,
    pub homes: SecondaryMap<Value, Block>,
    pub used: EntitySet<Value>,
    /// The thread values that need [`Bases`].
    pub needs_bases: EntitySet<Value>,
    /// What [`from_data`](crate::analysis::own_data::from_data) finds.
    pub from_data: EntitySet<Value>,
    pub samples: &'a FxHashMap<Value, Sample>,
    pub outputs: &'a Outputs,
    /// Each thread value's lane value.
    pub values: SecondaryMap<Value, PackedOption<Value>>,
    pub bases: FxHashMap<Value, Bases>,
    /// Thread values that are another thread value, which is not uniform, plus a scalar.
    pub sums: FxHashMap<Value, (Value, Value)>,
    /// The block that reports each kind of failed requirement.
    pub faults: [Option<Block>; 2],
    /// How many loops are around the region.
    pub depth: u32,
    pub remarks: &'a mut Remarks,
}

impl Strand<'_> {
    pub fn emit_inst(&mut self, inst: &InstData) {
        self.b.line = inst.line;
        let results = match inst.op {
            Op::Load(access) => self.load(inst, access),
            Op::Store(access) => self.store(inst, access),
            Op::Atomic(op, access) => self.atomic(inst, op, access),
            Op::Fence => self.b.inst(Op::Fence, &[], &[]),
            Op::BlockFence => Values::new(),
            Op::Pure(routine) | Op::Effect(routine) => self.invoke(routine, inst),
            Op::Warp(collective) => self.collective(collective, inst),
            Op::Probe(probe) => self.probe(probe, inst),
            Op::Require(requirement) => self.require(requirement, inst),
            Op::ActiveMask => Values::from_elem(self.ballot(self.mask), 1),
            _ => Values::from_elem(self.compute(inst), 1),
        };
        inst.results.iter().zip(results).for_each(|(&result, value)| self.define(result, value));
    }

    pub fn define(&mut self, result: Value, value: Value) {
        let is_uniform = self.shapes.is_uniform(result);
        let value = if is_uniform { value } else { self.splat(value) };
        debug_assert_eq!(self.b.ty(value), self.lane_type(result), "{result} of\n{}", self.source);
        self.values[result] = value.into();
        if !is_uniform && self.needs_bases.contains(result) {
            self.emit_bases(result);
        }
    }

    /// A pure instruction with one result.
    fn compute(&mut self, inst: &InstData) -> Value {
        let result = inst.results[0];
        match inst.op {
            Op::Special(Special::ThreadIndex) if self.geometry.width == 1 => self.first,
            Op::Special(Special::ThreadIndex) => self.thread_indices(),
            Op::Special(special) => self.frame.special(&mut self.b, special),
            Op::Symbol(index) => self.frame.symbol(&mut self.b, index),
            Op::ToGeneric(space) => self.frame.window(&mut self.b, space),
            op if self.shapes.is_uniform(result) => {
                let args: Values = inst.args.iter().map(|&arg| self.first_of(arg, 0)).collect();
                self.b.op(op, &args, self.source.ty(result))
            }
            _ => {
                self.note_sum(inst);
                self.remark_on_arithmetic(inst);
                self.vectorise(result, &mut |this, arg| this.vector(arg))
            }
        }
    }

    /// Computes a lanewise instruction's result as a vector, from the vectors that `arg` gives.
    pub fn vectorise(
        &mut self,
        result: Value,
        arg: &mut dyn FnMut(&mut Self, Value) -> Value,
    ) -> Value {
        let ty = self.lane_type(result);
        if let Some(lanes) = self.known_lanes(result) {
            return self.lanes(ty, lanes);
        }
        if let Some((Binary::ShrU, index, amount)) = self.source.immediate(result)
            && matches!(self.source.expr(index), Some((Op::Special(Special::ThreadIndex), _)))
        {
            // The strand is aligned, so each lane's row is a constant beyond the first's.
            let first = self.b.binary_imm(Binary::ShrU, self.first, amount);
            let rows = (0..ty.lanes.into()).map(|lane: u64| lane >> amount).collect();
            let (first, rows) = (self.splat(first), self.lanes(ty, rows));
            return self.b.binary(Binary::Add, first, rows);
        }
        if let Some(&(rest, scalar)) = self.sums.get(&result) {
            let (rest, splat) = (arg(self, rest), self.splat(scalar));
            return self.b.binary(Binary::Add, rest, splat);
        }
        let (op, args) = self.source.expr(result).expect("an instruction's result");
        let args: Values = args.iter().map(|&value| arg(self, value)).collect();
        self.b.op(op, &args, ty)
    }

    /// Gathers the uniform terms of a sum, so that they are added as scalars.
    fn note_sum(&mut self, inst: &InstData) {
        let (Op::Binary(Binary::Add), &[x, y]) = (inst.op, &inst.args[..]) else { return };
        let mut sides = [(x, y), (y, x)].into_iter();
        if let Some((varying, uniform)) = sides.find(|side| self.shapes.is_uniform(side.1)) {
            let term = self.value(uniform);
            let sum = match self.sums.get(&varying) {
                Some(&(rest, scalar)) => (rest, self.b.binary(Binary::Add, scalar, term)),
                None => (varying, term),
            };
            self.sums.insert(inst.results[0], sum);
        }
    }

    pub fn thread_indices(&mut self) -> Value {
        let width = self.geometry.width;
        let (first, lanes) =
            (self.splat(self.first), self.lanes(Type::B32.by(width), (0..width.into()).collect()));
        self.b.binary(Binary::Add, first, lanes)
    }

    pub fn lane_type(&self, value: Value) -> Type {
        let lanes = if self.shapes.is_uniform(value) { 1 } else { self.geometry.width };
        self.source.ty(value).by(lanes)
    }

    /// A thread value's lane value: a scalar if it is uniform.
    pub fn value(&self, value: Value) -> Value {
        self.values[value].expect("a definition comes before its uses")
    }

    pub fn vector(&mut self, value: Value) -> Value {
        self.splat(self.value(value))
    }

    /// Those of the lanes that are on which are in `mask` too.
    pub fn among_on(&mut self, mask: Value) -> Value {
        if self.mask == self.everyone { mask } else { self.b.binary(Binary::And, self.mask, mask) }
    }

    /// Whether no lane that is on is in `mask`.
    pub fn none_on(&mut self, mask: Value) -> Value {
        let mask = self.among_on(mask);
        let any = self.any(mask);
        self.b.not(any)
    }

    pub fn any(&mut self, mask: Value) -> Value {
        self.b.op(Op::Any, &[mask], Scalar::Pred)
    }

    /// The lanes that are on, as the bits of a `B64`, in a strand that has no more.
    pub fn bits_on(&mut self) -> Value {
        self.b.op(Op::MaskToBits, &[self.mask], Scalar::B64)
    }

    /// The same for any strand: each word's first lane, and its bits.
    pub fn words_on(&mut self) -> Vec<(u64, Value)> {
        let width = self.geometry.width;
        let word = |first: u32| {
            let mask = self.shuffle(&[self.mask], first..width.min(first + u64::BITS));
            (first.into(), self.b.op(Op::MaskToBits, &[mask], Scalar::B64))
        };
        (0..width).step_by(u64::BITS as usize).map(word).collect()
    }

    /// How many lanes are on, as a `B64`.
    pub fn count_on(&mut self) -> Value {
        let zero = self.b.constant(Scalar::B64, 0);
        self.words_on().into_iter().fold(zero, |sum, (_, bits)| {
            let count = self.b.unary(Unary::Popcount, bits);
            self.b.binary(Binary::Add, sum, count)
        })
    }
}
