//! Legalisation: expands the operations that a back end lacks into those that it has.
//!
//! Every expansion gives exactly the bits of [`eval`](rouge_ir::eval), has no branch, and works
//! on scalars and vectors alike, so both back ends share them.

mod bits;
mod divide;
mod float;
mod half;
mod multiply;

use rouge_compiler::passes::dce;
use rouge_ir::Binary::{DivS, DivU, DotS, DotUS, FMax, FMin, MulHighS, MulHighU, RemS, RemU};
use rouge_ir::{Builder, Convert, Function, InstData, Op, Scalar, Unary, Value, rewrite};
use smallvec::smallvec;

use self::divide::divide;
use self::half::HalfConversions;

/// What a back end compiles well by itself, on the machine that it compiles for.
#[derive(Clone, Copy, Debug)]
pub struct Native {
    pub fma: bool,
    /// Rounding a float to a whole number.
    pub round: bool,
    /// Conversions to and from f16.
    pub half: bool,
    /// Counting and reversing the bits of vectors.
    pub bit_counts: bool,
    /// The high halves of 64-bit products. Scalar code does well if a register has only two lanes.
    pub multiply_high: bool,
    /// The dot products of bytes, in vectors.
    pub dot: bool,
}

/// Expands all that is not `native`. It leaves no `FMin`, `FMax`, `FixNan` or `Coefficients`, and
/// divides neither by a constant nor in vectors of 32 bits.
pub fn expand(func: &mut Function, native: Native) {
    // Division comes first, since it is made of operations that may need expanding in turn.
    rewrite::each_inst(func, |b, inst| match (inst.op, inst.args.as_slice()) {
        (Op::Binary(op @ (DivS | DivU | RemS | RemU)), &[x, y]) => {
            Some(smallvec![divide(b, op, x, y)?])
        }
        _ => None,
    });
    let mut halves = HalfConversions::default();
    rewrite::each_inst(func, |b, inst| Some(smallvec![expansion(b, inst, native, &mut halves)?]));
    dce::run(func);
}

fn expansion(
    b: &mut Builder,
    inst: &InstData,
    native: Native,
    halves: &mut HalfConversions,
) -> Option<Value> {
    let ty = b.ty(*inst.results.first()?);
    Some(match (inst.op, inst.args.as_slice()) {
        (Op::Unary(Unary::FRound(mode)), &[x]) if !native.round => float::round(b, mode, x),
        (Op::Unary(op), &[x]) if ty.is_vector() && !native.bit_counts => bits::count(b, op, x)?,
        (Op::Binary(op @ (FMin | FMax)), &[x, y]) => float::min_max(b, op, x, y),
        (Op::Binary(op @ (MulHighS | MulHighU)), &[x, y])
            if ty.is_vector() && ty.scalar == Scalar::B64 && !native.multiply_high =>
        {
            multiply::high_half(b, x, y, op == MulHighS)
        }
        (Op::Binary(op @ (DotS | DotUS)), &[x, y]) if !(native.dot && ty.is_vector()) => {
            multiply::dot(b, x, y, op == DotS)
        }
        (Op::Convert(Convert::HalfToFloat), &[x]) if !native.half => halves.widen(b, x),
        (Op::Convert(Convert::FloatToHalf), &[x]) if !native.half => halves.narrow(b, x),
        (Op::Fma, &[x, y, z]) if !native.fma => match ty.scalar {
            Scalar::B64 => float::fma_by_call(b, [x, y, z]),
            _ => float::fma_through_f64(b, [x, y, z]),
        },
        (Op::Coefficients, &[row]) => float::coefficients(b, row),
        (Op::FixNan, &[x, ref sources @ ..]) => float::fix_nan(b, x, sources),
        _ => return None,
    })
}
