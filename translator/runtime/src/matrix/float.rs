//! The floats of the tensor cores, one at a time and by the column.

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i32x16};
use half::f16;
use rouge_ir::eval::F32_NAN;
use rouge_ir::intrinsic::matrix::Element;

use super::fragment::Column;

/// The exponent that a zero is given, so that no product with it is the largest.
pub(super) const ZERO: i32 = -1000;
/// The exponent that an infinity or a NaN is given, so that every product with it is too large.
const NOT_FINITE: i32 = 3000;
const F16_NAN: u32 = 0x7fff;
const F16_INFINITY: u32 = 0x7c00;
/// The difference between the biases of f32's exponent and f16's.
const REBIAS: u32 = 127 - 15;

/// The sizes of a float's fields, and how many bits below them are ignored. One of 8 bits has been
/// widened to an f16, but keeps its `least` exponent.
#[derive(Clone, Copy)]
pub(super) struct Format {
    exponent: u32,
    fraction: u32,
    ignored: u32,
    least: Option<i32>,
}

/// A column's values and exponents. A subnormal has the least exponent of a normal.
#[derive(Clone, Copy)]
pub(super) struct Decoded<S: Simd> {
    pub values: f32x16<S>,
    pub exponents: i32x16<S>,
}

impl Format {
    #[inline(always)]
    pub fn of(element: Element) -> Format {
        let (exponent, fraction, ignored) = match element {
            Element::F16 | Element::E4m3 | Element::E5m2 => (5, 10, 0),
            Element::Bf16 => (8, 7, 0),
            Element::Tf32 => (8, 10, 13),
            _ => (8, 23, 0),
        };
        Format { exponent, fraction, ignored, least: (element == Element::E4m3).then_some(-6) }
    }

    /// The exponent field of infinities and NaNs.
    #[inline(always)]
    fn top(self) -> i32 {
        (1 << self.exponent) - 1
    }

    /// A float's value and its exponent.
    pub fn read(self, bits: u32) -> (f64, i32) {
        let bits = bits >> self.ignored;
        let (field, fraction) =
            ((bits >> self.fraction) as i32 & self.top(), bits % (1 << self.fraction));
        let exponent = field.max(1) - self.top() / 2;
        let size = match (field == self.top(), fraction) {
            (true, 0) => f64::INFINITY,
            (true, _) => f64::NAN,
            _ => {
                f64::from(fraction as i32 | field.min(1) << self.fraction)
                    * power(exponent - self.fraction as i32)
            }
        };
        let exponent = self.least.map_or(exponent, |least| exponent.max(least));
        let is_negative = bits >> (self.exponent + self.fraction) & 1 == 1;
        (if is_negative { -size } else { size }, if size == 0.0 { ZERO } else { exponent })
    }

    /// Reads a column. The value of a float that is not finite may be wrong.
    #[inline(always)]
    fn decode<S: Simd>(self, bits: Column<S>) -> Decoded<S> {
        // The sign goes to the top, and what is not part of the float goes.
        let spare = 31 - self.exponent - self.fraction;
        let bits = (bits >> self.ignored) << spare;
        let field = ((bits << 1) >> (32 - self.exponent)).cast_signed();
        let exponents = field.max(1) - self.top() / 2;
        let values = if self.exponent == 8 {
            bits.bitcast()
        } else {
            let fraction = (bits >> spare).cast_signed() & ((1 << self.fraction) - 1);
            let significand = (fraction | field.min(1) << self.fraction).to_float::<f32x16<S>>();
            let size = significand * powers(exponents - self.fraction as i32);
            (size.to_bits() | (bits & 1 << 31)).bitcast()
        };
        let exponents = if let Some(least) = self.least { exponents.max(least) } else { exponents };
        let special = |exponent| i32x16::splat(bits.simd, exponent);
        let exponents = (bits << 1).simd_eq(0).select(special(ZERO), exponents);
        let exponents = field.simd_eq(self.top()).select(special(NOT_FINITE), exponents);
        Decoded { values, exponents }
    }
}

/// Reads a column, with code of its own for each type.
#[inline(always)]
pub(super) fn decode<S: Simd>(element: Element, bits: Column<S>) -> Decoded<S> {
    match element {
        Element::F16 | Element::E5m2 => Format::of(Element::F16).decode(bits),
        Element::E4m3 => Format::of(Element::E4m3).decode(bits),
        Element::Bf16 => Format::of(Element::Bf16).decode(bits),
        Element::Tf32 => Format::of(Element::Tf32).decode(bits),
        _ => Format::of(Element::F32).decode(bits),
    }
}

/// Two to a power, which is within an f64's normal range.
pub(super) fn power(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// Two to each power, if that is within an f32's normal range.
#[inline(always)]
pub(super) fn powers<S: Simd>(exponents: i32x16<S>) -> f32x16<S> {
    ((exponents + 127) << 23).bitcast()
}

/// The value of an f16 or an f32.
#[inline(always)]
pub(super) fn value(element: Element, bits: u32) -> f32 {
    if element == Element::F16 {
        f16::from_bits(bits as u16).to_f32()
    } else {
        f32::from_bits(bits)
    }
}

/// Rounds to the nearest f16 or f32, with a GPU's NaN.
#[inline(always)]
pub(super) fn bits_of(element: Element, value: f32) -> u32 {
    match (element, value.is_nan()) {
        (Element::F16, true) => F16_NAN,
        (Element::F16, false) => f16::from_f32(value).to_bits().into(),
        (_, true) => F32_NAN as u32,
        (_, false) => value.to_bits(),
    }
}

/// Rounds floats that have no sign, and are no NaNs, to the nearest f16.
#[inline(always)]
pub(super) fn to_halves<S: Simd>(sizes: f32x16<S>) -> Column<S> {
    let bits = sizes.to_bits();
    let normal = ((bits + 0xfff + (bits >> 13 & 1)) >> 13) - (REBIAS << 10);
    // The last bit of a float near a half is worth as much as an f16's smallest subnormal.
    let subnormal = (sizes + 0.5).to_bits() - 0.5f32.to_bits();
    sizes.simd_lt(f16::MIN_POSITIVE.to_f32_const()).select(subnormal, normal.min(F16_INFINITY))
}

/// The f16 with the value of each e4m3 or e5m2.
#[inline(always)]
pub(super) fn widen_bytes<S: Simd>(element: Element, bytes: Column<S>) -> Column<S> {
    if element == Element::E5m2 {
        return bytes << 8;
    }
    let (sign, size) = ((bytes & 0x80) << 8, bytes & 0x7f);
    let subnormal = to_halves(size.cast_signed().to_float::<f32x16<S>>() * (1.0 / 512.0));
    let finite = size.simd_lt(8).select(subnormal, (size << 7) + (8 << 10));
    sign | size.simd_eq(0x7f).select(Column::splat(bytes.simd, F16_NAN), finite)
}
