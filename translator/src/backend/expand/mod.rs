//! Rewrites the operations that a back end cannot spell in terms of those that it can.
//!
//! Every expansion gives exactly the bits of [`eval`](crate::ir::eval), has no branch, and works
//! on scalars and vectors alike, so both back ends share them.

mod bits;
mod divide;
mod float;
mod half;

use smallvec::smallvec;

use self::half::Halves;
use crate::ir::{Binary, Builder, Convert, Function, InstData, Op, Scalar, Unary, Value};
use crate::passes::{dead, rewrite};

/// What a back end spells well by itself, on the machine that it compiles for.
#[derive(Clone, Copy, Debug)]
pub struct Native {
    pub fma: bool,
    /// Rounding a float to a whole number.
    pub round: bool,
    /// Conversions to and from f16.
    pub half: bool,
    /// Counting and reversing the bits of vectors.
    pub bit_counts: bool,
}

/// Expands all that is not `native`. It leaves no `FMin`, `FMax` or `FixNan`, and divides neither
/// by a constant nor in vectors of 32 bits.
pub fn expand(func: &mut Function, native: Native) {
    let mut halves = Halves::default();
    rewrite::each_inst(func, |b, inst| Some(smallvec![expansion(b, inst, native, &mut halves)?]));
    dead::run(func);
}

fn expansion(
    b: &mut Builder,
    inst: &InstData,
    native: Native,
    halves: &mut Halves,
) -> Option<Value> {
    use Binary::{DivS, DivU, FMax, FMin, RemS, RemU};

    let ty = b.ty(*inst.results.first()?);
    Some(match (inst.op, inst.args.as_slice()) {
        (Op::Unary(Unary::FRound(mode)), &[x]) if !native.round => float::round(b, mode, x),
        (Op::Unary(op), &[x]) if ty.is_vector() && !native.bit_counts => bits::count(b, op, x)?,
        (Op::Binary(op @ (FMin | FMax)), &[x, y]) => float::extremum(b, op, x, y),
        (Op::Binary(op @ (DivS | DivU | RemS | RemU)), &[x, y]) => {
            divide::divide(b, op, x, y, native)?
        }
        (Op::Convert(Convert::HalfToFloat), &[x]) if !native.half => halves.widen(b, x),
        (Op::Convert(Convert::FloatToHalf), &[x]) if !native.half => halves.narrow(b, x),
        (Op::Fma, &[x, y, z]) if !native.fma => match ty.scalar {
            Scalar::B64 => float::fma_by_call(b, [x, y, z]),
            _ => float::fma_through_f64(b, [x, y, z]),
        },
        (Op::FixNan, &[x, ref sources @ ..]) => float::fix_nan(b, x, sources),
        _ => return None,
    })
}
