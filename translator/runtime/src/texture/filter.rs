//! Blends texels with the texture unit's arithmetic.
//!
//! The unit takes a *quad* of 2 by 2 texels at a time: one for a plane, two for a volume, and twice
//! as many between levels. Each texel's weight is a whole number of 256ths, and they add up to one.
//! Integers are summed exactly. Floats are aligned to the quad's largest and cut short first.

use super::format::Number;
use super::{FRACTION, ONE, floor, srgb};

/// Texels in the order (0, 0), (1, 0), (0, 1), (1, 1). An infinity or a NaN spreads to the result
/// even if its weight was rounded down to nothing.
#[derive(Clone, Copy, Default)]
pub(super) struct Quad<T> {
    pub texels: [T; 4],
    pub weights: [i32; 4],
}

impl<T: Copy> Quad<T> {
    pub fn only(texel: T, weight: i32) -> Quad<T> {
        Quad { texels: [texel; 4], weights: [weight, 0, 0, 0] }
    }
}

/// Divides a weight in two, of which the second is `part` of it. A tie goes to the first.
#[inline(always)]
pub(super) fn share(weight: i32, part: i32) -> [i32; 2] {
    let second = (weight * part + ONE / 2 - 1) >> FRACTION;
    [weight - second, second]
}

/// Divides a weight among a quad, given how far the point is along x and y.
#[inline(always)]
pub(super) fn quad_weights(weight: i32, x: i32, y: i32) -> [i32; 4] {
    let [right, left] = share(weight, ONE - x);
    let ([top_left, bottom_left], [bottom_right, top_right]) =
        (share(left, y), share(right, ONE - y));
    [top_left, top_right, bottom_left, bottom_right]
}

/// Blends one channel, and gives the bits of a float.
#[inline(always)]
pub(super) fn blend<const N: usize>(quads: &[Quad<u32>; N], number: Number) -> u32 {
    let mut sum = 0i32;
    for quad in quads {
        for (bits, weight) in quad.texels.into_iter().zip(quad.weights) {
            let bits =
                if let Number::Unorm(one) = number { repeat_to_16_bits(bits, one) } else { bits };
            sum = sum.wrapping_add(bits.cast_signed().wrapping_mul(weight));
        }
    }
    let rounded = (sum.wrapping_add(ONE / 2) >> FRACTION) as u32;
    match number {
        Number::Unorm(_) => Number::Unorm(u16::MAX.into()).value(rounded),
        Number::Snorm(127) => {
            // The sum is in units of 1 / (127 * 256), and this nearly makes them 1 / 32767.
            let stretched = sum + (((sum >> 4) * 257 + 1024) >> 11);
            Number::Snorm(i16::MAX.into()).value(stretched as u32)
        }
        Number::Snorm(_) => number.value(rounded),
        Number::Srgb => Precision::SRGB.blend(quads, number),
        Number::Half => Precision::HALF.blend(quads, number),
        Number::Float | Number::Integer => Precision::FLOAT.blend(quads, number),
    }
}

/// Rounds to the precision of a half, as the texture unit does.
pub(super) fn round_to_half(value: f32) -> f32 {
    f32::from_bits(Precision::HALF.round(value.into()))
}

/// Widens a fraction of `one`, which is all ones, by repeating its bits.
#[inline(always)]
fn repeat_to_16_bits(bits: u32, one: u32) -> u32 {
    match one {
        0xff => bits * 0x101,
        0xffff => bits,
        _ => ((bits << 16) / one).min(0xffff),
    }
}

/// How a floating-point format is filtered. Exponents are those of the leading bit.
#[derive(Clone, Copy)]
struct Precision {
    /// The bits that the largest texel of a quad keeps. Smaller ones lose what lies below those.
    aligned: i32,
    /// The bits of the result.
    result: i32,
    min_exponent: i32,
    /// Whether anything below the least exponent is zero.
    flushes: bool,
    nan: u32,
}

impl Precision {
    const FLOAT: Precision =
        Precision { aligned: 28, result: 24, min_exponent: -126, flushes: true, nan: 0x7fff_ffff };
    const HALF: Precision =
        Precision { aligned: 15, result: 11, min_exponent: -14, flushes: false, nan: 0x7fff_e000 };
    const SRGB: Precision = Precision { aligned: 8, ..Precision::HALF };

    /// An `f64` holds every sum here exactly.
    #[inline(always)]
    fn blend<const N: usize>(self, quads: &[Quad<u32>; N], number: Number) -> u32 {
        let mut total = self.sum(&quads[0], number);
        for quad in &quads[1..] {
            total = self.accumulate(total, self.sum(quad, number));
        }
        self.round(total.0)
    }

    /// The weighted sum of a quad, and the exponent that it was aligned to.
    #[inline(always)]
    fn sum(self, quad: &Quad<u32>, number: Number) -> (f64, i32) {
        let (mut values, mut largest) = ([0.0; 4], 0);
        for (corner, kept) in values.iter_mut().enumerate() {
            let (bits, counts) = (quad.texels[corner], quad.weights[corner] != 0);
            let value = f32::from_bits(number.value(bits));
            let value = if value.abs() < f32::MIN_POSITIVE { 0f32.copysign(value) } else { value };
            // Negative zero leaves even the sign of a sum as it is.
            *kept = if counts | !value.is_finite() { value } else { -0.0 };
            let scale =
                if number == Number::Srgb && counts { srgb::scale(bits as u8) } else { *kept };
            largest = scale.abs().to_bits().max(largest);
        }
        let exponent = ((largest >> 23) as i32 - 127).max(self.min_exponent);
        let (unit, mut sum) = (exponent + 1 - self.aligned, -0.0);
        for (value, weight) in values.into_iter().zip(quad.weights) {
            let aligned = f64::from(value) * power_of_two(-unit);
            sum += floor(aligned.abs()).copysign(aligned) * f64::from(weight.max(1));
        }
        (sum * power_of_two(unit - FRACTION as i32), exponent)
    }

    /// Adds the sums of two quads. The accumulator's exponent moves in steps of four.
    #[inline(always)]
    fn accumulate(self, (a, a_exponent): (f64, i32), (b, b_exponent): (f64, i32)) -> (f64, i32) {
        let exponent = a_exponent.max(b_exponent);
        let unit = ((exponent + 3) & !3) - self.result - 14;
        let sum = floor(a * power_of_two(-unit)) + floor(b * power_of_two(-unit));
        (sum * power_of_two(unit), exponent)
    }

    /// Rounds to nearest, with ties away from zero.
    #[inline(always)]
    fn round(self, value: f64) -> u32 {
        let least_normal = power_of_two(self.min_exponent);
        // Adding this makes a subnormal round at the same place as the least normal number.
        let lift = if !self.flushes && value.abs() < least_normal { least_normal } else { 0.0 };
        let spare = f64::MANTISSA_DIGITS - self.result as u32;
        let bits = (value.abs() + lift).to_bits() + (1 << (spare - 1));
        let rounded = f64::from_bits(bits >> spare << spare) - lift;
        let kept = if self.flushes && rounded < least_normal { 0.0 } else { rounded };
        if value.is_nan() { self.nan } else { (kept.copysign(value) as f32).to_bits() }
    }
}

#[inline(always)]
fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}
