//! The state of a function's lowering: the builder, and the registers that hold each value.
//!
//! A register has whichever of Cranelift's types its instruction gave it, and each use casts it.
//! Constants have no register: rematerialising one at each use is cheaper than keeping it live.

use cranelift_codegen::ir::{self as clif, Endianness, InstBuilder, MemFlagsData, Opcode, types};
use cranelift_entity::{EntitySet, SecondaryMap};
use cranelift_frontend::FunctionBuilder;
use rouge_ir::{Block, Function, Op, Scalar, Value};
use rustc_hash::FxHashMap;

use super::machine::Machine;
use super::registers::{PART_BYTES, Reg, Regs, float_type, int_type, part_count, register_type};
use super::schedule::Scheduler;

pub struct Emitter<'a> {
    pub func: &'a Function,
    pub machine: &'a Machine,
    pub builder: FunctionBuilder<'a>,
    pub scheduler: Scheduler<'a>,
    pub floats: EntitySet<Value>,
    pub blocks: SecondaryMap<Block, Option<clif::Block>>,
    pub parts: SecondaryMap<Value, Regs>,
    /// Two stack slots, where a vector is spilled so that its lanes can be addressed.
    pub scratch: [clif::StackSlot; 2],
    /// The masks that some instruction needs as a bitmask.
    pub needs_bitmask: EntitySet<Value>,
    /// Those bitmasks. Each is computed where its mask is defined, which hoists it out of loops.
    pub bitmasks: FxHashMap<Value, Reg>,
    /// For a mask's quad that came from comparing 64-bit lanes, the two results before narrowing.
    pub wide_masks: FxHashMap<Reg, [Reg; 2]>,
    /// The shuffles in the current block, for reuse. The columns of a transpose share half of
    /// theirs.
    pub shuffles: FxHashMap<(Reg, Reg, [u8; 4]), Reg>,
}

impl Emitter<'_> {
    pub fn ins(&mut self) -> impl InstBuilder<'_> {
        self.builder.ins()
    }

    /// Switches to an empty block.
    pub fn enter(&mut self, block: clif::Block, cold: bool) {
        self.builder.switch_to_block(block);
        if cold {
            self.builder.set_cold_block(block);
        }
    }

    /// The type for a value whose own instruction works on integers and floats alike.
    pub fn preferred_type(&self, value: Value) -> clif::Type {
        register_type(self.func.ty(value), self.floats.contains(value))
    }

    /// One part of a value, in whichever type it has.
    pub fn raw(&mut self, value: Value, part: usize) -> Reg {
        self.parts[value].get(part).copied().unwrap_or_else(|| self.int(value, part))
    }

    /// One part of a value, as a `ty`.
    pub fn part(&mut self, value: Value, part: usize, ty: clif::Type) -> Reg {
        let is_mask = self.func.ty(value).scalar == Scalar::Pred && ty.is_vector();
        let lane = |bits: u64| if is_mask { bits.wrapping_neg() } else { bits };
        match self.func.expr(value) {
            Some((Op::Const(bits), _)) => self.constant(ty, lane(bits)),
            Some((Op::Undef, _)) => self.constant(ty, 0),
            Some((Op::Lanes(table), _)) => {
                let lanes = &self.func.tables[table][part * ty.lane_count() as usize..];
                self.vector_constant(ty, |at| lane(lanes[at]))
            }
            _ => self.cast(self.parts[value][part], ty),
        }
    }

    pub fn all_parts(&mut self, value: Value, ty: clif::Type) -> Regs {
        (0..part_count(self.func.ty(value))).map(|part| self.part(value, part, ty)).collect()
    }

    pub fn int(&mut self, value: Value, part: usize) -> Reg {
        self.part(value, part, int_type(self.func.ty(value)))
    }

    pub fn float(&mut self, value: Value, part: usize) -> Reg {
        self.part(value, part, float_type(self.func.ty(value)))
    }

    pub fn type_of(&self, reg: Reg) -> clif::Type {
        self.builder.func.dfg.value_type(reg)
    }

    /// The first operand of the instruction that defines `reg`, if it has this `opcode`.
    pub fn operand_of(&self, opcode: Opcode, reg: Reg) -> Option<Reg> {
        let dfg = &self.builder.func.dfg;
        let inst = dfg.value_def(reg).inst().filter(|&inst| dfg.insts[inst].opcode() == opcode)?;
        Some(dfg.inst_args(inst)[0])
    }

    /// The same bits in another type.
    pub fn cast(&mut self, reg: Reg, ty: clif::Type) -> Reg {
        if self.type_of(reg) == ty {
            return reg;
        }
        match self.operand_of(Opcode::Bitcast, reg) {
            Some(original) => self.cast(original, ty),
            None => self.bitcast(reg, ty),
        }
    }

    pub fn bitcast(&mut self, reg: Reg, ty: clif::Type) -> Reg {
        self.ins().bitcast(ty, MemFlagsData::new().with_endianness(Endianness::Little), reg)
    }

    /// The low bits of `bits`, in every lane.
    pub fn constant(&mut self, ty: clif::Type, bits: u64) -> Reg {
        match ty {
            _ if ty.is_vector() => self.vector_constant(ty, |_| bits),
            types::F32 => self.ins().f32const(f32::from_bits(bits as u32)),
            types::F64 => self.ins().f64const(f64::from_bits(bits)),
            _ => self.ins().iconst(ty, (bits & (u64::MAX >> (64 - ty.bits()))) as i64),
        }
    }

    pub fn vector_constant(&mut self, ty: clif::Type, lane: impl Fn(usize) -> u64) -> Reg {
        let size = ty.lane_type().bytes() as usize;
        let bytes = (0..PART_BYTES).map(|at| lane(at / size).to_le_bytes()[at % size]);
        let constant = self.builder.func.dfg.constants.insert(bytes.collect());
        self.ins().vconst(ty, constant)
    }

    /// Applies a scalar operation to every lane, where there is no vector instruction.
    pub fn lane_by_lane<const N: usize>(
        &mut self,
        args: [Reg; N],
        mut op: impl FnMut(&mut Self, [Reg; N]) -> Reg,
    ) -> Regs {
        let lanes = 0..self.type_of(args[0]).lane_count() as u8;
        let apply = |lane| {
            let args = args.map(|arg| self.ins().extractlane(arg, lane));
            op(self, args)
        };
        lanes.map(apply).collect()
    }

    /// Builds a vector from scalars. Each is emitted just before its insertion, to save registers.
    pub fn assemble(&mut self, mut lane: impl FnMut(&mut Self, usize) -> Reg) -> Reg {
        let first = lane(self, 0);
        let scalar = self.type_of(first);
        let count = PART_BYTES as u32 / scalar.bytes();
        let ty = scalar.by(count).expect("every scalar has a vector of 128 bits");
        let start = match scalar.is_float() {
            true => self.ins().splat(ty, first),
            false => self.ins().scalar_to_vector(ty, first),
        };
        (1..count as u8).fold(start, |vector, at| {
            let scalar = lane(self, at.into());
            self.ins().insertlane(vector, scalar, at)
        })
    }
}
