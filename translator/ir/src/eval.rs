//! The meaning of the IR's arithmetic, on one lane.
//!
//! Values are bits, zero-extended to 64. Where the IR allows any NaN, this gives the host's.

use half::f16;

use crate::{Binary, COEFFICIENTS, Cond, Convert, Op, Round, Scalar, Unary};

/// What a GPU gives for every f32 NaN.
pub const F32_NAN: u64 = 0x7fff_ffff;
/// What a GPU gives for an invalid operation on f64.
pub const F64_NAN: u64 = 0xfff8_0000_0000_0000;
/// The bit that makes an f64 NaN quiet.
pub const F64_QUIET: u64 = 1 << 51;

/// Evaluates `$body` with the named bits read as floats of the size `$ty`, and gives its bits.
macro_rules! float {
    ($ty:expr, |$($x:ident),*| $body:expr) => {
        if $ty == Scalar::B64 {
            $(let $x = f64::from_bits($x);)*
            $body.to_bits()
        } else {
            $(let $x = f32::from_bits($x as u32);)*
            u64::from($body.to_bits())
        }
    };
}

/// Evaluates an operation that [is lanewise](Op::is_lanewise), whose first argument is a `from`
/// and whose result is a `to`.
#[inline]
pub fn lanewise(op: Op, from: Scalar, to: Scalar, args: &[u64]) -> u64 {
    match (op, args) {
        (Op::Unary(op), &[x]) => unary(op, to, x),
        (Op::Binary(op), &[x, y]) => binary(op, to, x, y),
        (Op::Compare(cond), &[x, y]) => compare(cond, from, x, y).into(),
        (Op::Convert(op), &[x]) => convert(op, from, to, x),
        (Op::Fma, &[x, y, z]) => float!(to, |x, y, z| x.mul_add(y, z)),
        (Op::Select, &[0, _, x] | &[_, x, _]) => x,
        (Op::Coefficients, &[row]) => COEFFICIENTS[(COEFFICIENTS.len() - 1).min(row as usize)],
        (Op::FixNan, &[x, ref sources @ ..]) => fix_nan(to, x, sources),
        _ => unreachable!("{op:?} is not lanewise on {} arguments", args.len()),
    }
}

#[inline]
pub fn unary(op: Unary, ty: Scalar, x: u64) -> u64 {
    let spare = 64 - ty.bits();
    let bits = match op {
        Unary::Not => !x,
        Unary::Abs => ty.signed(x).unsigned_abs(),
        Unary::Popcount => x.count_ones().into(),
        Unary::LeadingZeros => (x.leading_zeros() - spare).into(),
        Unary::TrailingZeros => x.trailing_zeros().min(ty.bits()).into(),
        Unary::BitReverse => x.reverse_bits() >> spare,
        Unary::FFence => x,
        Unary::FNeg => float!(ty, |x| -x),
        Unary::FAbs => float!(ty, |x| x.abs()),
        Unary::FSqrt => float!(ty, |x| x.sqrt()),
        Unary::FRound(Round::Nearest) => float!(ty, |x| x.round_ties_even()),
        Unary::FRound(Round::Zero) => float!(ty, |x| x.trunc()),
        Unary::FRound(Round::Down) => float!(ty, |x| x.floor()),
        Unary::FRound(Round::Up) => float!(ty, |x| x.ceil()),
    };
    bits & ty.ones()
}

#[inline]
pub fn binary(op: Binary, ty: Scalar, x: u64, y: u64) -> u64 {
    let (sx, sy) = (ty.signed(x), ty.signed(y));
    let amount = y as u32 % ty.bits();
    let bits = match op {
        Binary::Add => x.wrapping_add(y),
        Binary::Sub => x.wrapping_sub(y),
        Binary::Mul => x.wrapping_mul(y),
        Binary::DotS | Binary::DotUS => {
            let extend =
                |byte: u8, signed| if signed { i64::from(byte as i8) } else { byte.into() };
            let bytes = x.to_le_bytes().into_iter().zip(y.to_le_bytes()).take(4);
            bytes.map(|(x, y)| extend(x, op == Binary::DotS) * extend(y, true)).sum::<i64>() as u64
        }
        Binary::MulHighS => ((i128::from(sx) * i128::from(sy)) >> ty.bits()) as u64,
        Binary::MulHighU => ((u128::from(x) * u128::from(y)) >> ty.bits()) as u64,
        Binary::DivS | Binary::DivU | Binary::RemS | Binary::RemU if y == 0 => u64::MAX,
        Binary::DivS => sx.wrapping_div(sy) as u64,
        Binary::DivU => x / y,
        Binary::RemS => sx.wrapping_rem(sy) as u64,
        Binary::RemU => x % y,
        Binary::MinS => sx.min(sy) as u64,
        Binary::MinU => x.min(y),
        Binary::MaxS => sx.max(sy) as u64,
        Binary::MaxU => x.max(y),
        Binary::And => x & y,
        Binary::Or => x | y,
        Binary::Xor => x ^ y,
        Binary::Shl => x << amount,
        Binary::ShrS => (sx >> amount) as u64,
        Binary::ShrU => x >> amount,
        Binary::RotateLeft => x << amount | x >> ((ty.bits() - amount) % ty.bits()),
        Binary::FAdd => float!(ty, |x, y| x + y),
        Binary::FSub => float!(ty, |x, y| x - y),
        Binary::FMul => float!(ty, |x, y| x * y),
        Binary::FDiv => float!(ty, |x, y| x / y),
        Binary::FMin | Binary::FMax => {
            let (fx, fy) = (widen(ty, x), widen(ty, y));
            let first = fx.total_cmp(&fy).is_lt() == (op == Binary::FMin);
            if fy.is_nan() || (first && !fx.is_nan()) { x } else { y }
        }
    };
    bits & ty.ones()
}

#[inline]
pub fn compare(cond: Cond, ty: Scalar, x: u64, y: u64) -> bool {
    match cond {
        Cond::Eq => x == y,
        Cond::Ne => x != y,
        Cond::LtS => ty.signed(x) < ty.signed(y),
        Cond::LeS => ty.signed(x) <= ty.signed(y),
        Cond::LtU => x < y,
        Cond::LeU => x <= y,
        Cond::FEq => widen(ty, x) == widen(ty, y),
        Cond::FLt => widen(ty, x) < widen(ty, y),
        Cond::FLe => widen(ty, x) <= widen(ty, y),
        Cond::FUnordered => is_nan(ty, x) || is_nan(ty, y),
    }
}

#[inline]
pub fn convert(op: Convert, from: Scalar, to: Scalar, x: u64) -> u64 {
    let wide = to == Scalar::B64;
    let bits = match op {
        Convert::ZeroExtend | Convert::Truncate => x,
        Convert::SignExtend => from.signed(x) as u64,
        Convert::SignedToFloat if wide => (from.signed(x) as f64).to_bits(),
        Convert::SignedToFloat => (from.signed(x) as f32).to_bits().into(),
        Convert::UnsignedToFloat if wide => (x as f64).to_bits(),
        Convert::UnsignedToFloat => (x as f32).to_bits().into(),
        Convert::FloatToSigned if wide => widen(from, x) as i64 as u64,
        Convert::FloatToSigned => widen(from, x) as i32 as u64,
        Convert::FloatToUnsigned if wide => widen(from, x) as u64,
        Convert::FloatToUnsigned => (widen(from, x) as u32).into(),
        Convert::FloatResize if wide => widen(from, x).to_bits(),
        Convert::FloatResize => (widen(from, x) as f32).to_bits().into(),
        Convert::HalfToFloat => f16::from_bits(x as u16).to_f32().to_bits().into(),
        Convert::FloatToHalf if is_nan(from, x) => 0x7fff,
        Convert::FloatToHalf => f16::from_f32(f32::from_bits(x as u32)).to_bits().into(),
    };
    bits & to.ones()
}

#[inline]
pub fn is_nan(ty: Scalar, x: u64) -> bool {
    widen(ty, x).is_nan()
}

fn fix_nan(ty: Scalar, x: u64, sources: &[u64]) -> u64 {
    if !is_nan(ty, x) {
        x
    } else if ty == Scalar::B32 {
        F32_NAN
    } else {
        sources.iter().find(|&&source| is_nan(ty, source)).map_or(F64_NAN, |nan| nan | F64_QUIET)
    }
}

/// Reads a float of either size as an f64, which loses nothing.
#[inline]
fn widen(ty: Scalar, x: u64) -> f64 {
    if ty == Scalar::B64 { f64::from_bits(x) } else { f32::from_bits(x as u32).into() }
}
