//! Float operations that CPUs lack, or on which they differ from a GPU.

use std::mem::offset_of;

use rouge_ir::Binary::{self, Add, And, FAdd, FMul, FSub, MinU, Mul, Or, ShrU, Sub, Xor};
use rouge_ir::abi::Context;
use rouge_ir::eval::{self, F32_NAN, F64_NAN, F64_QUIET};
use rouge_ir::{
    Access, Builder, COEFFICIENTS, Cond, Convert, Function, Index, Op, Order, Round, Scalar, Space,
    Type, Unary, Value,
};

pub fn number(b: &mut Builder, ty: Type, x: f64) -> Value {
    let wide = ty.scalar == Scalar::B64;
    b.constant(ty, if wide { x.to_bits() } else { (x as f32).to_bits().into() })
}

pub fn is_nan(b: &mut Builder, x: Value) -> Value {
    b.compare(Cond::FUnordered, x, x)
}

pub fn fix_nan(b: &mut Builder, x: Value, sources: &[Value]) -> Value {
    let ty = b.ty(x);
    let mut nan = b.constant(ty, if ty.scalar == Scalar::B32 { F32_NAN } else { F64_NAN });
    for &source in sources.iter().rev() {
        if b.func.constant(source).is_none_or(|bits| eval::is_nan(ty.scalar, bits)) {
            let chosen = is_nan(b, source);
            let quiet = b.binary_imm(Or, source, F64_QUIET);
            nan = b.select(chosen, quiet, nan);
        }
    }
    let wrong = is_nan(b, x);
    b.select(wrong, nan, x)
}

/// `FMin` or `FMax`, built on the comparison and selection that x86 has as one instruction.
pub fn min_max(b: &mut Builder, op: Binary, x: Value, y: Value) -> Value {
    let (min, scalar) = (op == Binary::FMin, b.ty(x).scalar);
    let (x, y) = if b.func.constant(x).is_some() { (y, x) } else { (x, y) };
    let known = b.func.constant(y).filter(|&bits| !eval::is_nan(scalar, bits));
    let y = if known.is_some() {
        y
    } else {
        let ignored = is_nan(b, y);
        b.select(ignored, x, y)
    };
    let x_wins = if min { b.compare(Cond::FLt, x, y) } else { b.compare(Cond::FLt, y, x) };
    let winner = b.select(x_wins, x, y);
    // A tie goes to `y`, which is wrong only for one of the zeros.
    let losing_zero = if min { 0 } else { 1 << (scalar.bits() - 1) };
    if known.is_some_and(|bits| bits != losing_zero) {
        return winner;
    }
    let tie = b.compare(Cond::FEq, x, y);
    let merged = b.binary(if min { Or } else { And }, x, y);
    b.select(tie, merged, winner)
}

/// Rounds to a whole number by adding and subtracting one whose ulp is 1.
pub fn round(b: &mut Builder, mode: Round, x: Value) -> Value {
    let ty = b.ty(x);
    let fraction_bits = if ty.scalar == Scalar::B64 { 52 } else { 23 };
    let large = number(b, ty, (1u64 << fraction_bits) as f64);
    let magnitude = b.unary(Unary::FAbs, x);
    let sign = b.binary(Xor, x, magnitude);
    let sum = b.binary(FAdd, magnitude, large);
    let nearest = b.binary(FSub, sum, large);
    let signed = b.binary(Or, nearest, sign);
    let mut step_if_less = |from, step, [left, right]: [Value; 2]| {
        let overshot = b.compare(Cond::FLt, left, right);
        let step = number(b, ty, step);
        let stepped = b.binary(FAdd, from, step);
        b.select(overshot, stepped, from)
    };
    let rounded = match mode {
        Round::Nearest => nearest,
        Round::Zero => step_if_less(nearest, -1.0, [magnitude, nearest]),
        Round::Down => step_if_less(signed, -1.0, [x, signed]),
        Round::Up => step_if_less(signed, 1.0, [signed, x]),
    };
    let rounded = b.binary(Or, rounded, sign);
    let has_fraction = b.compare(Cond::FLt, magnitude, large);
    b.select(has_fraction, rounded, x)
}

/// The product is exact in f64. The sum is rounded to odd, which avoids a double-rounding error.
pub fn fma_through_f64(b: &mut Builder, args: [Value; 3]) -> Value {
    let [x, y, z] = args.map(|arg| b.convert(Convert::FloatResize, arg, Scalar::B64));
    let product = b.binary(FMul, x, y);
    let sum = b.binary(FAdd, product, z);
    let z_share = b.binary(FSub, sum, product);
    let product_share = b.binary(FSub, sum, z_share);
    let z_error = b.binary(FSub, z, z_share);
    let product_error = b.binary(FSub, product, product_share);
    let error = b.binary(FAdd, product_error, z_error);

    let signs = b.binary(Xor, sum, error);
    let overshot = b.binary_imm(ShrU, signs, 63);
    let truncated = b.binary(Sub, sum, overshot);
    let odd = b.binary_imm(Or, truncated, 1);
    let (zero, error) = (b.constant(b.ty(sum), 0), b.unary(Unary::FAbs, error));
    let inexact = b.compare(Cond::FLt, zero, error);
    let sum = b.select(inexact, odd, sum);
    b.convert(Convert::FloatResize, sum, Scalar::B32)
}

/// Reads [`Context::coefficients`].
pub fn coefficients(b: &mut Builder, row: Value) -> Value {
    let access = Access { order: Order::Constant, ..Access::plain(Space::State, 8, 0) };
    let (context, field) = (b.func[Function::ENTRY].params[0], offset_of!(Context, coefficients));
    let table = b.load(Access { offset: field as i32, ..access }, context);
    let (ty, row) = (b.ty(row), b.binary_imm(MinU, row, COEFFICIENTS.len() as u64 - 1));
    if ty.is_vector() {
        let (all, index) = (b.constant(ty.of(Scalar::Pred), 1), Index { scale: 8, signed: true });
        return b.op(Op::Gather(access, index), &[table, row, all], ty.of(Scalar::B64));
    }
    let row = b.resize(row, Scalar::B64);
    let offset = b.binary_imm(Mul, row, 8);
    let address = b.binary(Add, table, offset);
    b.load(access, address)
}

/// Calls [`Context::fma`] for each lane.
pub fn fma_by_call(b: &mut Builder, args: [Value; 3]) -> Value {
    let context = b.func[Function::ENTRY].params[0];
    let fma = b.load(Access::plain(Space::State, 8, offset_of!(Context, fma) as i32), context);
    let ty = b.ty(args[0]);
    if !ty.is_vector() {
        return b.op(Op::Call, &[fma, args[0], args[1], args[2]], ty);
    }
    let lanes = u64::from(ty.lanes);
    (0..lanes).fold(args[0], |results, lane| {
        let [x, y, z] = args.map(|arg| shuffle(b, &[arg], vec![lane]));
        let result = b.op(Op::Call, &[fma, x, y, z], Type::B64);
        let result = b.op(Op::Splat, &[result], ty);
        let insert = (0..lanes).map(|at| if at == lane { lanes + at } else { at });
        shuffle(b, &[results, result], insert.collect())
    })
}

fn shuffle(b: &mut Builder, vectors: &[Value], picks: Vec<u64>) -> Value {
    let ty = b.ty(vectors[0]).by(picks.len() as u32);
    let table = b.func.table(picks);
    b.op(Op::Shuffle(table), vectors, ty)
}
