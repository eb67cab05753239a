//! Keeps a back end from rewriting arithmetic that the processor is to
//! [flush](super::flush_to_zero).
//!
//! Neither knows of that mode. Both make a selection by a comparison into a minimum, which flushes
//! where the selection would not. LLVM also turns `x * 1` and `x - 0` into `x`, computes with
//! subnormal constants, and finds constants that Rouge does not. So each operand goes through a
//! [`Unary::FFence`], except where nothing can be made of it: the result of such arithmetic, and an
//! ordinary constant beside an operand that is hidden.

use std::collections::BTreeMap;

use rouge_ir::{Binary, Cond, Function, Inst, Op, Scalar, Unary, Value};

/// Runs last, on lane IR. Unless the back end `folds`, only comparisons need fences.
pub fn run(func: &mut Function, folds: bool) {
    let blocks = func.reverse_postorder();
    let mut fences = BTreeMap::<Value, Inst>::new();
    for inst in blocks.iter().flat_map(|&block| func[block].insts.clone()).collect::<Vec<_>>() {
        let (op, args) = (func[inst].op, func[inst].args.clone());
        let compares = matches!(op, Op::Compare(Cond::FEq | Cond::FLt | Cond::FLe));
        if !(compares || folds && rounds(op)) || func.ty(args[0]).scalar != Scalar::B32 {
            continue;
        }
        let all_constant = args.iter().all(|&arg| func.constant(arg).is_some());
        for (n, &arg) in args.iter().enumerate() {
            let is_safe = match func.expr(arg) {
                Some((Op::Const(bits), _)) => !all_constant && is_ordinary(op, bits),
                source => source.is_some_and(|(op, _)| rounds(op)),
            };
            if !is_safe {
                let fence = *fences.entry(arg).or_insert_with(|| {
                    func.add_inst(Op::Unary(Unary::FFence), &[arg], &[func.ty(arg)], 0)
                });
                func[inst].args[n] = func[fence].results[0];
            }
        }
    }
    // A fence follows its argument's definition, so an invariant's stays outside the loop.
    for block in blocks {
        let fence = |value| fences.get(value).copied();
        let with_fences =
            |&inst: &Inst| std::iter::once(inst).chain(func[inst].results.iter().filter_map(fence));
        let of_params = func[block].params.iter().filter_map(fence);
        func[block].insts =
            of_params.chain(func[block].insts.iter().flat_map(with_fences)).collect();
    }
}

/// Whether an operation's result is flushed.
fn rounds(op: Op) -> bool {
    use Binary::*;
    matches!(op, Op::Binary(FAdd | FSub | FMul | FDiv) | Op::Fma | Op::Unary(Unary::FSqrt))
}

/// Whether a constant is neither subnormal nor, but for its sign, the identity of `op`.
fn is_ordinary(op: Op, bits: u64) -> bool {
    let size = f32::from_bits(bits as u32).abs();
    match op {
        _ if size.is_subnormal() => false,
        Op::Binary(Binary::FMul | Binary::FDiv) => size != 1.0,
        Op::Compare(_) => true,
        _ => size != 0.0,
    }
}
