//! A tensor core's [sums](super::accumulate) in f32 arithmetic, a column at a time.
//!
//! That gives the same bits while a sum's largest exponent is far enough from an f32's limits. A
//! product is then exact, or else so small that it is truncated to nothing.

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i16x32, i32x16};
use rouge_ir::intrinsic::matrix::Element;

use super::float::{ZERO, decode, powers, to_halves};
use super::fragment::Column;
use super::operands::BATCH;

#[derive(Clone, Copy)]
pub(super) struct Precision {
    /// The bits of a term that are kept below the largest exponent.
    pub kept: i32,
    /// The significant bits of a sum that is an f32.
    pub digits: u32,
}

impl Precision {
    pub const USUAL: Precision = Precision { kept: 25, digits: f32::MANTISSA_DIGITS };

    #[inline(always)]
    pub fn of(factor: Element) -> Precision {
        if factor.bits() == 8 { Precision { kept: 13, digits: 14 } } else { Precision::USUAL }
    }
}

/// How far from zero the largest exponent may be.
const SAFE: i32 = 96;

/// Two neighbouring columns of A or B, decoded.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(super) struct Pair {
    values: [[f32; 16]; 2],
    /// Each word has an exponent from each column.
    exponents: [u32; 16],
}

impl Pair {
    pub const ZERO: Pair = Pair { values: [[0.0; _]; _], exponents: [0; _] };
}

#[inline(always)]
pub(super) fn decode_factor<S: Simd>(columns: &[Column<S>], element: Element, pairs: &mut [Pair]) {
    for (&[even, odd], pair) in columns.as_chunks().0.iter().zip(pairs) {
        let (even, odd) = (decode(element, even), decode(element, odd));
        let exponents = ((even.exponents & 0xffff) | odd.exponents << 16).cast_unsigned();
        *pair = Pair { values: [*even.values, *odd.values], exponents: *exponents };
    }
}

/// Adds the product to a batch of columns of `c`, from `first` on, unless it returns false.
#[inline(always)]
pub(super) fn in_vectors<S: Simd>(
    a: &[Pair],
    b: &[Pair],
    c: &mut [Column<S>],
    first: usize,
    element: Element,
    Precision { kept, digits }: Precision,
) -> bool {
    let (simd, first) = (c[0].simd, first & BATCH);
    let (zero, c) = (i32x16::splat(simd, 0), &mut c[first..][..BATCH]);
    let mut largest = [i16x32::splat(simd, i16::MIN); BATCH];
    for (a, b) in a.iter().zip(b) {
        let a: i16x32<S> = Column::load_array(simd, a.exponents).bitcast();
        for (n, largest) in largest.iter_mut().enumerate() {
            let b: i16x32<S> = Column::splat(simd, b.exponents[first + n]).bitcast();
            *largest = largest.max(a + b);
        }
    }
    // A term is below 2^27, so those of half of k fit 31 bits and a sign.
    let (mut scales, mut halves) = ([f32x16::splat(simd, 0.0); BATCH], [[zero; BATCH]; 2]);
    let mut furthest = zero;
    for n in 0..BATCH {
        let (c, both) = (decode(element, c[n]), largest[n].bitcast::<i32x16<S>>());
        let largest = c.exponents.max(both >> 16).max(both << 16 >> 16);
        // Any will do for a sum of zeros.
        let largest = largest.simd_lt(ZERO / 2).select(zero, largest);
        furthest = furthest.max(largest.abs());
        scales[n] = powers(-largest + kept);
        halves[0][n] = (c.values * scales[n]).to_int();
    }
    if furthest.simd_gt(SAFE).any_true() {
        return false;
    }
    let ((a_low, a_high), (b_low, b_high)) = (a.split_at(a.len() / 2), b.split_at(a.len() / 2));
    add_products(a_low, b_low, first, &scales, &mut halves[0]);
    add_products(a_high, b_high, first, &scales, &mut halves[1]);
    for n in 0..BATCH {
        // The reciprocal of a power of two.
        let unit = (-scales[n].bitcast::<i32x16<S>>() + (254 << 23)).bitcast();
        c[n] = round_column([halves[0][n], halves[1][n]], unit, element == Element::F16, digits);
    }
    true
}

#[inline(always)]
fn add_products<S: Simd>(
    a: &[Pair],
    b: &[Pair],
    first: usize,
    scales: &[f32x16<S>; BATCH],
    sums: &mut [i32x16<S>; BATCH],
) {
    for (a, b) in a.iter().zip(b) {
        for (&a, b) in a.values.iter().zip(&b.values) {
            let a = f32x16::load_array(scales[0].simd, a);
            for n in 0..BATCH {
                sums[n] += (a * b[first + n] * scales[n]).to_int::<i32x16<S>>();
            }
        }
    }
}

/// Truncates `(first + second) * unit` to an f32, or rounds it to an f16. A zero is positive.
#[inline(always)]
fn round_column<S: Simd>(
    [first, second]: [i32x16<S>; 2],
    unit: f32x16<S>,
    to_half: bool,
    digits: u32,
) -> Column<S> {
    // The sum may wrap, but half of it has the right sign.
    let negative = ((first & second) + ((first ^ second) >> 1)) >> 31;
    let size = (((first + second) ^ negative) - negative).cast_unsigned();
    let mut lost = size >> if to_half { f32::MANTISSA_DIGITS } else { digits };
    for distance in [1, 2, 4] {
        lost |= lost >> distance;
    }
    let (kept, sign) = (size & !lost, negative.cast_unsigned() << 31);
    if !to_half {
        return (kept.to_float::<f32x16<S>>() * unit).to_bits() | sign;
    }
    let sticky = ((size & lost) + lost) & (lost + 1);
    let half = to_halves((kept | sticky).to_float::<f32x16<S>>() * unit);
    half.simd_eq(0).select(half, half | sign >> 16)
}
