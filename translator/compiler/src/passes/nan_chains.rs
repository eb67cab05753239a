//! Keeps the fixing of f64 NaNs off the usual path.
//!
//! Which NaN an f64 instruction gives depends on which of its sources were NaNs, so each fix seems
//! to need the fixes before it. But a NaN spreads, so the end of a chain can choose among the
//! chain's inputs directly, and the fixes between go unseen. This differs from fixing every step
//! only if an input's NaN meets one that the chain itself made, and then the input's wins. On a GPU
//! that depends on the order in which ptxas happened to leave the operands.

use rouge_ir::{
    Binary, Cond, Convert, Edge, Function, InstData, Op, Scalar, Type, Value, Values, eval, rewrite,
};
use smallvec::smallvec;

/// The most inputs that a chain may have. They all stay live until its end.
const MAX_INPUTS: usize = 10;

/// Makes each fix's sources the inputs of its chain.
pub fn flatten(func: &mut Function) {
    for block in func.reverse_postorder() {
        for inst in func[block].insts.clone() {
            if !is_fix(func, &func[inst]) {
                continue;
            }
            let (mut args, mut room) = (Values::from_elem(func[inst].args[0], 1), MAX_INPUTS);
            for &source in func[inst].args[1..].iter().filter(|&&source| may_be_nan(func, source)) {
                let is_new = |input: &Value| !args[1..].contains(input);
                let new =
                    |inputs: &[Value]| inputs.iter().copied().filter(is_new).collect::<Values>();
                let inputs = inputs(func, source).map(new).filter(|inputs| inputs.len() <= room);
                let inputs = inputs.unwrap_or_else(|| new(&[source]));
                room = room.saturating_sub(inputs.len());
                args.extend(inputs);
            }
            func[inst].args = args;
        }
    }
}

/// Moves each fix to a cold block, behind a test for NaN.
pub fn outline(func: &mut Function) {
    rewrite::each_inst(func, |b, inst| {
        if !is_fix(b.func, inst) || inst.args.len() == 1 {
            return None;
        }
        let (raw, cold, after) = (inst.args[0], b.func.add_block(), b.func.add_block());
        let is_nan = b.compare(Cond::FUnordered, raw, raw);
        b.branch(is_nan, cold, Edge::new(after, &[raw]));
        b.block = cold;
        b.func[cold].cold = true;
        let fixed = b.op(Op::FixNan, &inst.args, Type::B64);
        b.jump(after, &[fixed]);
        b.block = after;
        Some(smallvec![b.func.add_param(after, Type::B64)])
    });
}

fn is_fix(func: &Function, inst: &InstData) -> bool {
    inst.op == Op::FixNan && func.ty(inst.results[0]) == Type::B64
}

/// The inputs of the chain that ends in `value`, if a NaN in any of them makes `value` one.
fn inputs(func: &Function, value: Value) -> Option<&[Value]> {
    let (Op::FixNan, &[raw, ref inputs @ ..]) = func.expr(value)? else { return None };
    let spreads = match func.expr(raw)?.0 {
        Op::Binary(op) => matches!(op, Binary::FAdd | Binary::FSub | Binary::FMul | Binary::FDiv),
        op => matches!(op, Op::Fma | Op::Unary(_) | Op::Convert(Convert::FloatResize)),
    };
    spreads.then_some(inputs)
}

fn may_be_nan(func: &Function, value: Value) -> bool {
    match func.expr(value) {
        Some((Op::Const(bits), _)) => eval::is_nan(Scalar::B64, bits),
        Some((Op::Convert(Convert::SignedToFloat | Convert::UnsignedToFloat), _)) => false,
        _ => true,
    }
}
