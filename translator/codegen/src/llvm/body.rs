//! Walks a function, and lowers its control flow and arithmetic. A [`TargetLowering`] does the
//! rest.

use std::fmt::Write;

use cranelift_entity::{EntitySet, SecondaryMap};
use rouge_ir::abi::Status;
use rouge_ir::{Atomic, Binary, Block, Edge, Function, InstData, Op, Scalar, Terminator, Value};

use super::arithmetic;
use super::syntax::{Operand, Ty, Writer, list};
use crate::Error;
use crate::register_class::float_values;

/// Marks a branch whose first or second edge is seldom taken.
pub const UNLIKELY: [&str; 2] = [
    r#", !prof !{!"branch_weights", i32 1, i32 200}"#,
    r#", !prof !{!"branch_weights", i32 200, i32 1}"#,
];

/// What differs between lane IR on a CPU and thread IR on a GPU.
pub trait TargetLowering {
    /// Lowers an instruction that is neither arithmetic nor a constant, and gives its results.
    fn inst(&mut self, body: &mut Body, inst: &InstData) -> Result<Vec<Operand>, Error>;

    /// Returns from the function.
    fn ret(&mut self, w: &mut Writer, status: Status);
}

pub struct Body<'a> {
    pub func: &'a Function,
    pub w: &'a mut Writer,
    /// The size of a mask's lanes.
    mask_lane_bits: u32,
    floats: EntitySet<Value>,
    values: SecondaryMap<Value, Option<Operand>>,
    /// The incoming values of each parameter's `phi`.
    incoming: SecondaryMap<Value, Vec<String>>,
}

impl<'a> Body<'a> {
    pub fn new(func: &'a Function, w: &'a mut Writer, mask_lane_bits: u32) -> Body<'a> {
        let (values, incoming) = (SecondaryMap::new(), SecondaryMap::new());
        Body { func, w, mask_lane_bits, floats: float_values(func), values, incoming }
    }

    /// Appends the blocks, and a jump to the first from the current block. A parameter of the
    /// entry must already be defined, by its own name.
    pub fn write(mut self, lowering: &mut impl TargetLowering) -> Result<(), Error> {
        let (func, order) = (self.func, self.func.reverse_postorder());
        self.w.effect(format_args!("br label %{}", Function::ENTRY));
        let start = self.w.text.len();
        let mut blocks = Vec::new();
        for &block in &order {
            self.w.label = block.to_string();
            for &param in &func[block].params {
                let ty =
                    if block == Function::ENTRY { Ty::I64 } else { self.preferred_type(param) };
                self.values[param] = Some(ty.named(format!("%{param}")));
            }
            for inst in func[block].insts.iter().map(|&inst| &func[inst]) {
                for (&result, operand) in inst.results.iter().zip(self.inst(inst, lowering)?) {
                    self.define(result, operand);
                }
            }
            self.terminator(block, lowering);
            blocks.push(self.w.text.split_off(start));
        }
        for (block, instructions) in order.into_iter().zip(blocks) {
            _ = writeln!(self.w.text, "{block}:");
            for &param in func[block].params.iter().filter(|_| block != Function::ENTRY) {
                let (ty, arms) = (self.preferred_type(param), list(&self.incoming[param]));
                _ = writeln!(self.w.text, "  %{param} = phi {ty} {arms}");
            }
            self.w.text += &instructions;
        }
        Ok(())
    }

    fn define(&mut self, value: Value, mut operand: Operand) {
        if operand.ty.bits() == 1 {
            operand = self.w.cast("sext", &operand, self.int_type(value));
        }
        self.values[value] = Some(operand);
    }

    fn inst(
        &mut self,
        inst: &InstData,
        lowering: &mut impl TargetLowering,
    ) -> Result<Vec<Operand>, Error> {
        match inst.op {
            Op::Const(_) | Op::Undef | Op::Lanes(_) => Ok(Vec::new()),
            op if op.is_lanewise() => Ok(vec![self.lanewise(op, &inst.args, inst.results[0])]),
            _ => lowering.inst(self, inst),
        }
    }

    fn lanewise(&mut self, op: Op, args: &[Value], result: Value) -> Operand {
        if op == Op::Select {
            let (pred, ty) = (self.pred(args[0]), self.preferred_type(result));
            let [x, y] = [args[1], args[2]].map(|arg| self.get(arg, ty));
            return self.w.select(&pred, &x, &y);
        }
        let read = if op.reads_floats() { Self::float } else { Self::int };
        let operands: Vec<_> = args.iter().map(|&arg| read(self, arg)).collect();
        let (w, bits) = (&mut *self.w, self.func.ty(result).scalar.bits());
        match (op, operands.as_slice()) {
            (Op::Unary(op), [x]) => arithmetic::unary(w, op, x),
            (Op::Binary(op), [x, y]) => arithmetic::binary(w, op, x, y),
            (Op::Compare(cond), [x, y]) => arithmetic::compare(w, cond, x, y),
            (Op::Convert(op), [x]) => arithmetic::convert(w, op, x, bits),
            (Op::Fma, [x, y, z]) => w.intrinsic("fma", &[x, y, z]),
            _ => unreachable!("{op:?} is expanded"),
        }
    }

    fn terminator(&mut self, block: Block, lowering: &mut impl TargetLowering) {
        let func = self.func;
        let terminator = &func[block].terminator;
        let edges = terminator.edges();
        // A `phi` cannot tell two edges from one block apart, so such edges are split.
        let is_parallel =
            |edge: &Edge| edges.iter().filter(|other| other.block == edge.block).count() > 1;
        let mut split_edges = Vec::new();
        let mut target = |this: &mut Self, edge: &'a Edge| {
            if edge.args.is_empty() || !is_parallel(edge) {
                return this.take_edge(edge);
            }
            split_edges.push((this.w.fresh("edge"), edge));
            format!("label %{}", split_edges[split_edges.len() - 1].0)
        };
        let labels: Vec<_> = edges.iter().map(|edge| target(self, edge)).collect();
        match *terminator {
            Terminator::Jump(_) => self.w.effect(format_args!("br {}", labels[0])),
            Terminator::Branch(pred, _) => {
                let weights = match [0, 1].map(|at| func[edges[at].block].cold) {
                    [true, false] => UNLIKELY[0],
                    [false, true] => UNLIKELY[1],
                    _ => "",
                };
                let pred = self.pred(pred);
                self.w.effect(format_args!("br {pred}, {}{weights}", list(labels)));
            }
            Terminator::Switch(index, _) => {
                let (default, cases) = labels.split_last().expect("a switch has an edge");
                let case = |(at, label)| format!(" i32 {at}, {label}");
                let cases = String::from_iter(cases.iter().enumerate().map(case));
                let index = self.int(index);
                self.w.effect(format_args!("switch {index}, {default} [{cases} ]"));
            }
            Terminator::Exit => lowering.ret(self.w, Status::Done),
            Terminator::Return(status) => lowering.ret(self.w, status),
        }
        for (label, edge) in split_edges {
            self.w.start_block(label);
            let target = self.take_edge(edge);
            self.w.effect(format_args!("br {target}"));
        }
    }

    /// Passes an edge's arguments from the current block, and gives its label.
    fn take_edge(&mut self, edge: &Edge) -> String {
        for (&arg, &param) in edge.args.iter().zip(&self.func[edge.block].params) {
            let arg = self.get(arg, self.preferred_type(param));
            self.incoming[param].push(format!("[ {}, %{} ]", arg.name, self.w.label));
        }
        format!("label %{}", edge.block)
    }

    /// Updates `bytes` at `pointer`, and gives the old value.
    pub fn atomic(
        &mut self,
        op: Atomic,
        pointer: &Operand,
        bytes: u8,
        args: &[Value],
        order: &str,
    ) -> Operand {
        let operand = |&arg| {
            let x = self.int(arg);
            self.w.resize(&x, 8 * u32::from(bytes))
        };
        let operands: Vec<_> = args.iter().map(operand).collect();
        let old = match operands.as_slice() {
            [expected, new] => {
                let (ty, exchange) = (new.ty, format!("cmpxchg {pointer}, {expected}, {new}"));
                let pair = self.w.value(ty, format_args!("{exchange} {order} {order}")).name;
                self.w.value(ty, format_args!("extractvalue {{ {ty}, i1 }} {pair}, 0"))
            }
            operands => {
                let (name, x) = (rmw_name(op), &operands[0]);
                self.w.value(x.ty, format_args!("atomicrmw {name} {pointer}, {x} {order}"))
            }
        };
        self.w.resize(&old, self.func.ty(args[0]).scalar.bits())
    }

    pub fn int_type(&self, value: Value) -> Ty {
        let ty = self.func.ty(value);
        let is_mask = ty.scalar == Scalar::Pred && ty.is_vector();
        Ty::int(if is_mask { self.mask_lane_bits } else { ty.scalar.bits() }).by(ty.lanes.into())
    }

    /// The type for a value whose own instruction works on integers and floats alike.
    pub fn preferred_type(&self, value: Value) -> Ty {
        let ty = self.int_type(value);
        if self.floats.contains(value) { ty.floats(ty.bits()) } else { ty }
    }

    /// A value, in whichever type it has.
    pub fn raw(&mut self, value: Value) -> Operand {
        self.values[value].clone().unwrap_or_else(|| self.int(value))
    }

    /// A value, as a `ty`.
    pub fn get(&mut self, value: Value, ty: Ty) -> Operand {
        let is_pred = self.func.ty(value).scalar == Scalar::Pred;
        let lane = |bits: u64| if is_pred { bits.wrapping_neg() } else { bits };
        match self.func.expr(value) {
            Some((Op::Const(bits), _)) => ty.constant(lane(bits)),
            Some((Op::Undef, _)) => ty.constant(0),
            Some((Op::Lanes(table), _)) => {
                ty.table(self.func.tables[table].iter().map(|&x| lane(x)))
            }
            _ => {
                let operand = self.values[value].as_ref().expect("a value is defined before use");
                self.w.cast("bitcast", operand, ty)
            }
        }
    }

    pub fn int(&mut self, value: Value) -> Operand {
        self.get(value, self.int_type(value))
    }

    fn float(&mut self, value: Value) -> Operand {
        let ty = self.int_type(value);
        self.get(value, ty.floats(ty.bits()))
    }

    /// A predicate or a mask, in lanes of one bit.
    pub fn pred(&mut self, value: Value) -> Operand {
        if self.func.constant(value).is_some() {
            return self.get(value, self.int_type(value).ints(1));
        }
        let lanes = self.int(value);
        if lanes.ty.bits() == 1 { lanes } else { self.w.compare_imm("icmp slt", &lanes, 0) }
    }

    /// A mask as an integer with a bit for each lane.
    pub fn bitmask(&mut self, mask: Value) -> Operand {
        let mask = self.pred(mask);
        self.w.cast("bitcast", &mask, Ty::int(mask.ty.lanes))
    }
}

fn rmw_name(op: Atomic) -> &'static str {
    match op {
        Atomic::Exchange => "xchg",
        Atomic::Apply(Binary::Add) => "add",
        Atomic::Apply(Binary::And) => "and",
        Atomic::Apply(Binary::Or) => "or",
        Atomic::Apply(Binary::Xor) => "xor",
        Atomic::Apply(Binary::MinS) => "min",
        Atomic::Apply(Binary::MinU) => "umin",
        Atomic::Apply(Binary::MaxS) => "max",
        Atomic::Apply(Binary::MaxU) => "umax",
        _ => unreachable!("{op:?} is not an update that LLVM has"),
    }
}
