//! Arithmetic in every rounding mode, made from arithmetic that rounds to nearest.
//!
//! A directed result is the nearest one, or its neighbour: the sign of the rounding error says
//! which. Nothing here changes the processor's mode.

use rouge_ir::intrinsic::Modifier::{self, *};
use rouge_ir::{Convert, Round, Scalar};
use rustc_apfloat::ieee::Double;
use rustc_apfloat::{self as apfloat, Float as _};

use crate::bits::{Bits, Float, Like, power_of_two};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    Nearest,
    Zero,
    Down,
    Up,
    /// An inexact result gets an odd last bit, so that it can be rounded again, to at least two
    /// bits fewer, as if it were exact.
    Odd,
}

impl Rounding {
    /// Reads `rn`, `rz`, `rm` or `rp`.
    pub fn parse(word: Modifier) -> Option<Rounding> {
        Some(match word {
            Rn => Rounding::Nearest,
            Rz => Rounding::Zero,
            Rm => Rounding::Down,
            Rp => Rounding::Up,
            _ => return None,
        })
    }

    /// Reads `rni`, `rzi`, `rmi` or `rpi`.
    pub fn parse_whole(word: Modifier) -> Option<Round> {
        Some(match word {
            Rni => Round::Nearest,
            Rzi => Round::Zero,
            Rmi => Round::Down,
            Rpi => Round::Up,
            _ => return None,
        })
    }
}

/// Turns the nearest float, of `size` bits, into the one that `rounding` asks for.
///
/// `excess` has the sign of `|exact| - |nearest|`, and may be a NaN where the two are equal.
#[inline]
pub fn redirect(nearest: Bits, size: u64, rounding: Rounding, excess: impl Fn() -> Float) -> Bits {
    if rounding == Rounding::Nearest {
        return nearest;
    }
    let excess = excess();
    let inner = excess.lt(0.0).select(nearest - 1, nearest);
    let outer = || excess.gt(0.0).select(nearest + 1, nearest);
    let positive = || nearest.lt_u(1 << (size - 1));
    match rounding {
        Rounding::Down => positive().select(inner, outer()),
        Rounding::Up => positive().select(outer(), inner),
        Rounding::Odd => excess.abs().gt(0.0).select(inner | 1, nearest),
        _ => inner,
    }
}

/// [`redirect`], given something with the sign of `exact - nearest`.
#[inline]
fn correct(nearest: Float, rounding: Rounding, error: impl Fn() -> Float) -> Float {
    Float(redirect(nearest.0, nearest.0.size(), rounding, || Float(error().0 ^ nearest.sign())))
}

/// Rounds an f64 to an f32. An f32 stays as it is.
#[inline]
pub fn narrow(x: Float, rounding: Rounding) -> Float {
    if !x.is_double() {
        return x;
    }
    let nearest = Float(x.0.convert(Convert::FloatResize, Scalar::B32));
    Float(redirect(nearest.0, 32, rounding, || x.abs() - nearest.widen().abs()))
}

#[inline]
pub fn add(a: Float, b: Float, rounding: Rounding) -> Float {
    // Rounding down is the one mode in which numbers that cancel give -0.
    let sum = if rounding == Rounding::Down { -(-a - b) } else { a + b };
    // The term that starts with the larger operand is the exact error. The other has its sign, or
    // is zero.
    correct(sum, rounding, || ((a - sum) + b) + ((b - sum) + a))
}

/// Two to the power `exponent` where an f64 is so small that a residual of it could underflow, and
/// elsewhere one.
#[inline]
fn scale_if_tiny(size: Float, exponent: i64) -> Float {
    size.lt(power_of_two(-900)).choose(power_of_two(exponent), 1.0.like(size))
}

#[inline]
pub fn mul(a: Float, b: Float, rounding: Rounding) -> Float {
    match rounding {
        Rounding::Nearest => a * b,
        _ if a.is_double() => Float(redirect((a * b).0, 64, rounding, || {
            let product = (a * b).abs();
            let scale = scale_if_tiny(product, 600);
            (a.abs() * scale).fma(b.abs() * scale, -(product * scale * scale))
        })),
        _ => narrow(a.widen() * b.widen(), rounding),
    }
}

#[inline]
pub fn div(a: Float, b: Float, rounding: Rounding) -> Float {
    match rounding {
        Rounding::Nearest => a / b,
        _ if a.is_double() => Float(redirect((a / b).0, 64, rounding, || {
            let scale = scale_if_tiny(a.abs(), 200);
            ((a / b).abs() * scale).fma(-b.abs(), a.abs() * scale)
        })),
        // An inexact quotient of f32s is too far from any f32 for an f64 to round onto one.
        _ => narrow(a.widen() / b.widen(), rounding),
    }
}

#[inline]
pub fn sqrt(a: Float, rounding: Rounding) -> Float {
    let root = a.sqrt();
    correct(root, rounding, || {
        // Small operands are scaled up, so that the residual cannot underflow.
        let scale = a.lt(1.0).choose(power_of_two(60), 1.0.like(a));
        (-root * scale).fma(root * scale, a * scale * scale)
    })
}

#[inline]
pub fn fma(a: Float, b: Float, c: Float, rounding: Rounding) -> Float {
    match rounding {
        Rounding::Nearest => a.fma(b, c),
        _ if a.is_double() => fma_in_software([a, b, c], rounding),
        Rounding::Down => -fma(-a, b, -c, Rounding::Up),
        _ => narrow(fma_to_odd(a.widen(), b.widen(), c.widen()), rounding),
    }
}

/// `a * b + c` [rounded to odd](Rounding::Odd), for factors whose product has no more digits than
/// they have room for.
#[inline]
pub fn fma_to_odd(a: Float, b: Float, c: Float) -> Float {
    let (product, sum) = (a * b, a.fma(b, c));
    // Knuth's error of a sum. It is a NaN if the product alone overflows, when the sum is exact.
    correct(sum, Rounding::Odd, || {
        let c_part = sum - product;
        (product - (sum - c_part)) + (c - c_part)
    })
}

/// `a * b + c` on f32s rounded down, in few operations, if `c` is positive and is known to
/// dominate. This is how `expf` splits its argument.
pub fn fma_down_near_addend(a: Float, b: Float, c: Float) -> Option<Float> {
    let (factor, addend) = (b.known()?.abs(), c.known()?);
    let dominates = a.0.facts.unit && factor >= 1.0 && (factor * 2.0..1e38).contains(&addend);
    dominates.then(|| {
        // The sum is within a factor of two of `c`, so their difference is exact.
        let sum = a.fma(b, c);
        a.fma(b, c - sum).lt(0.0).choose(Float(sum.0 - 1), sum)
    })
}

fn software_mode(rounding: Rounding) -> apfloat::Round {
    match rounding {
        Rounding::Down => apfloat::Round::TowardNegative,
        Rounding::Up => apfloat::Round::TowardPositive,
        _ => apfloat::Round::TowardZero,
    }
}

/// A directed fma of f64s, whose error no f64 can always hold.
fn fma_in_software(args: [Float; 3], rounding: Rounding) -> Float {
    Float(Bits::opaque(args.map(|arg| arg.0), |args| {
        let [a, b, c] = args.map(|bits| Double::from_bits(bits.into()));
        a.mul_add_r(b, c, software_mode(rounding)).value.to_bits() as u64
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn directed_products_and_quotients_match_software() {
        let mut random = fastrand::Rng::with_seed(0);
        let mut operand = || {
            // Often subnormal, and often short enough for a result to be exact.
            let exponent = if random.u8(..4) == 0 { random.u64(..3) } else { random.u64(..0x7ff) };
            let fraction = random.u64(1..1 << 52) >> random.u32(..52) << random.u32(..52);
            random.u64(..2) << 63 | exponent << 52 | (fraction % (1 << 52)).max(random.u64(..2))
        };
        for _ in 0..30_000 {
            let bits = [operand(), operand()];
            let [a, b] = bits.map(|bits| Float(Bits::new(Scalar::B64, bits)));
            let [x, y] = bits.map(|bits| Double::from_bits(bits.into()));
            for rounding in [Rounding::Zero, Rounding::Down, Rounding::Up] {
                let mode = software_mode(rounding);
                let product = (mul(a, b, rounding), x.mul_r(y, mode).value);
                let quotient = (div(a, b, rounding), x.div_r(y, mode).value);
                for (ours, exact) in [product, quotient].into_iter().filter(|(_, it)| !it.is_nan())
                {
                    assert_eq!(
                        ours.0.known(),
                        Some(exact.to_bits() as u64),
                        "{bits:x?} {rounding:?}"
                    );
                }
            }
        }
    }
}
