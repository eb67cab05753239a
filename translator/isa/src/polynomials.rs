//! Quick approximations within the ISA's bounds, by minimax polynomials. They are exact where a GPU
//! is, as at powers of two.

use std::f64::consts::FRAC_1_PI;

use rouge_ir::{Convert, Round, Scalar};

use crate::bits::{Bits, Float, Like, power_of_two};
use crate::format::{Format, flush_where};

/// Adding this to a small whole f32 leaves that number in the low bits.
const TO_LOW_BITS: f64 = 1.5 * power_of_two(23);
const LEAST_NORMAL: f64 = Format::F32.least_normal();

/// `2^f` from 0 to 1, lowest power first.
const EXP2: [f64; 7] =
    [1.0, 0.693147004, 0.24023004, 0.05548142, 0.009683968, 0.0012384474, 0.00021912278];
/// `log2(1 + f) / f`, where `1 + f` is within a factor of √2 of one.
const LOG2: [f64; 8] = [
    1.4426948,
    -0.7213537,
    0.48093903,
    -0.36021662,
    0.28673077,
    -0.24873789,
    0.23653539,
    -0.14926991,
];
/// `sin(πr) / r` and `cos(πr)` in powers of `r²`, for `r` up to a half. Neither passes one.
const SINE: [f64; 5] = [std::f64::consts::PI, -5.16772, 2.5502546, -0.59936434, 0.079718];
const COSINE: [f64; 5] = [1.0, -4.9347954, 4.0584474, -1.3320621, 0.22000568];
/// `tanh(x) / x` as a ratio in powers of `x²`, up to a limit at which it has just passed one.
const TANH: [[f64; 4]; 2] =
    [[1.0, 0.12268271, 0.0022438206, 3.758265e-6], [1.0, 0.45600775, 0.020925023, 0.00013856562]];
const TANH_LIMIT: f64 = 7.5;

#[inline]
fn polynomial(x: Float, coefficients: &[f64]) -> Float {
    let terms = coefficients.iter().rev().map(|coefficient| coefficient.like(x));
    terms.reduce(|sum, term| sum.fma(x, term)).unwrap_or(x)
}

pub fn exp2(x: Float, ftz: bool) -> Float {
    let x = x.clamp(if ftz { -127.0 } else { -152.0 }, 128.0);
    let whole = x.round(Round::Down);
    let fraction = polynomial(x - whole, &EXP2);
    // The exponents 0 and 255 make the scale zero and infinity.
    let scaled = |whole: Float| fraction * Float((whole + (TO_LOW_BITS + 127.0)).0 << 23);
    if ftz {
        return scaled(whole);
    }
    let subnormal = x.lt(-126.0);
    let raised = scaled(subnormal.choose(whole + 32.0, whole));
    subnormal.choose(raised * power_of_two(-32), raised)
}

pub fn log2(x: Float, ftz: bool) -> Float {
    const HALF_ROOT_2: u64 = 0x3f35_04f3;
    let subnormal = x.lt(LEAST_NORMAL);
    let normal = if ftz { x } else { subnormal.choose(x * power_of_two(32), x) };
    let offset = normal.0 - HALF_ROOT_2;
    let whole = Float(offset.shr_s(23).convert(Convert::SignedToFloat, Scalar::B32));
    let whole = if ftz { whole } else { subnormal.choose(whole - 32.0, whole) };
    let fraction = Float((offset & 0x7f_ffff) + HALF_ROOT_2) - 1.0;
    let logarithm = fraction.fma(polynomial(fraction, &LOG2), whole);

    let at_most_zero = normal.gt(-LEAST_NORMAL).choose(f64::NEG_INFINITY, f64::NAN.like(x));
    normal.lt(LEAST_NORMAL).choose(at_most_zero, x.lt(f64::INFINITY).choose(logarithm, x))
}

/// Splits an angle into at most a quarter turn, as a fraction of π, and the sign bit that the half
/// turns before it give. Like a GPU, this loses accuracy as the angle grows.
fn reduce(x: Float) -> (Float, Bits) {
    let half_turns = x * FRAC_1_PI;
    let whole = half_turns.round(Round::Nearest);
    // Adding zero turns -0 into +0, so that the remainder of -0 is -0.
    (half_turns - (whole + 0.0), (whole + TO_LOW_BITS).0 << 31)
}

pub fn sin(x: Float) -> Float {
    let (rest, sign) = reduce(x);
    Float((flush_where(rest, rest, 2.0 * LEAST_NORMAL) * polynomial(rest * rest, &SINE)).0 ^ sign)
}

pub fn cos(x: Float) -> Float {
    let (rest, sign) = reduce(x);
    Float(polynomial(rest * rest, &COSINE).0 ^ sign)
}

pub fn tanh(x: Float) -> Float {
    let limited = x.clamp(-TANH_LIMIT, TANH_LIMIT);
    let square = limited * limited;
    let [above, below] = TANH.map(|coefficients| polynomial(square, &coefficients));
    square.lt(power_of_two(-24)).choose(x, (limited * above / below).clamp(-1.0, 1.0))
}
