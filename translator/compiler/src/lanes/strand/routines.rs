//! Calls to the runtime, and collectives whose lanes are together. For those, a strand is a warp.

use std::mem::offset_of;

use cranelift_entity::EntityRef;
use rouge_ir::abi::{Context, WARP};
use rouge_ir::{Binary, Collective, InstData, Intrinsic, Op, Routine, Scalar, Type, Value, Values};

use super::emitter::Strand;

impl Strand<'_> {
    /// Has the runtime carry out an instruction, on operands in the scratch rows.
    pub fn invoke(&mut self, routine: Routine, inst: &InstData) -> Values {
        self.remark_on_routine(routine);
        // What is computed alike for all is computed for lane 0 alone.
        let is_once = inst.results.first().is_some_and(|&result| self.shapes.is_uniform(result));
        for (row, &arg) in inst.args.iter().enumerate() {
            let arg = if is_once { self.value(arg) } else { self.vector(arg) };
            let (arg, (access, address)) =
                (self.b.resize(arg, Scalar::B64), self.scratch(row, Scalar::B64));
            self.b.store(access, address, arg);
        }
        let invoke = self.frame.field(&mut self.b, offset_of!(Context, invoke), 8);
        let number = self.b.constant(Scalar::B32, routine.index() as u64);
        let lanes = if is_once { self.b.constant(Scalar::B64, 1) } else { self.bits_on() };
        self.b.effect(Op::Call, &[invoke, self.frame.context, number, self.first, lanes]);

        let fetch = |(row, &result): (usize, &Value)| {
            let (ty, (access, address)) = (self.lane_type(result), self.scratch(row, Scalar::B64));
            let words = self.b.op(Op::Load(access), &[address], ty.of(Scalar::B64));
            self.b.resize(words, ty.scalar)
        };
        (inst.args.len()..).zip(&inst.results).map(fetch).collect()
    }

    pub fn collective(&mut self, collective: Collective, inst: &InstData) -> Values {
        debug_assert_eq!(self.geometry.width, WARP);
        let result = match collective {
            Collective::Sync => return Values::new(),
            Collective::Routine(routine) | Collective::Aligned(routine) => {
                match self.source.routines[routine].intrinsic {
                    Intrinsic::Redux(redux) if self.shapes.is_uniform(inst.args[0]) => {
                        self.redux(redux.operation(), inst)
                    }
                    _ => return self.invoke(routine, inst),
                }
            }
            Collective::Ballot => {
                let (members, votes) = (self.value(inst.args[0]), self.vector(inst.args[1]));
                let votes = self.among_on(votes);
                let votes = self.ballot(votes);
                let votes = self.splat_to(votes, self.b.ty(members).lanes.into());
                self.b.binary(Binary::And, votes, members)
            }
            Collective::Shuffle => self.exchange(inst),
        };
        Values::from_elem(result, 1)
    }

    /// `redux`, where all lanes name the same members.
    fn redux(&mut self, op: Binary, inst: &InstData) -> Value {
        let members = self.b.resize(self.value(inst.args[0]), Scalar::B64);
        let members = self.b.op(Op::BitsToMask, &[members], Type::PRED.by(WARP));
        let members = self.among_on(members);
        self.combine_lanes(op, self.value(inst.args[1]), members)
    }

    /// A bit for each lane of `mask`.
    pub fn ballot(&mut self, mask: Value) -> Value {
        let bits = self.b.op(Op::MaskToBits, &[mask], Scalar::B64);
        self.b.resize(bits, Scalar::B32)
    }

    /// `shfl`. As on a GPU, every lane that is on offers its value, member or not; the rest, zero.
    fn exchange(&mut self, inst: &InstData) -> Value {
        let [offered, sources] = [1, 2].map(|n| self.vector(inst.args[n]));
        let zero = self.b.constant(Type::B32.by(WARP), 0);
        let offered = self.b.select(self.mask, offered, zero);
        // The lanes that are off may hold anything.
        let sources = self.b.binary_imm(Binary::And, sources, (WARP - 1).into());
        let taken = self.b.op(Op::Permute, &[offered, sources], Type::B32.by(WARP));
        if self.shapes.is_uniform(inst.results[0]) { self.shuffle(&[taken], [0]) } else { taken }
    }
}
