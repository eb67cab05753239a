//! Sums products of floats as a tensor core does, which is not as IEEE 754 would.
//!
//! Products are exact, and a product's exponent is the sum of its factors'. Each term, C included,
//! is truncated to a multiple of 2^-25 times the largest power of two among those exponents. The
//! terms are added exactly. The sum is truncated to an f32, or rounded to the nearest f16.
//!
//! [`exact`] says just that, one element at a time. [`in_vectors`] gives the same bits in f32
//! arithmetic, for as long as exponents stay far enough from its limits.

use half::f16;

use super::fragment::{Column, Element, LINES};
use super::product::{MAX_N, Strip};
use crate::ir::eval::F32_NAN;

/// The bits that are kept below the largest exponent.
const KEPT: i32 = 25;
/// The exponent that a zero is given, so that no term with it is the largest.
const ZERO: i32 = -1000;
/// No bit below this power of two is ever kept.
const LEAST: i32 = -158;
/// The exponents of factors that [`in_vectors`] takes. C's may be twice as far out.
const SAFE: i32 = 48;
/// The largest k of one sum.
const MAX_K: usize = 32;
const F16_NAN: u32 = 0x7fff;

/// The sizes of a float's fields, and how many bits below them are ignored.
#[derive(Clone, Copy)]
struct Format {
    exponent: u32,
    fraction: u32,
    ignored: u32,
}

/// A float taken apart. Its size is `significand * 2^(exponent - fraction bits)`.
struct Parts {
    negative: bool,
    significand: i32,
    exponent: i32,
    /// Whether it is an infinity or a NaN.
    special: bool,
}

impl Format {
    #[inline(always)]
    fn of(element: Element) -> Format {
        let (exponent, fraction, ignored) = match element {
            Element::F16 => (5, 10, 0),
            Element::Bf16 => (8, 7, 0),
            Element::Tf32 => (8, 10, 13),
            _ => (8, 23, 0),
        };
        Format { exponent, fraction, ignored }
    }

    #[inline(always)]
    fn split(self, bits: u32) -> Parts {
        let (bits, top) = (bits >> self.ignored, (1 << self.exponent) - 1);
        let field = (bits >> self.fraction) as i32 & top;
        let significand =
            (bits & ((1 << self.fraction) - 1)) as i32 | field.min(1) << self.fraction;
        Parts {
            negative: bits >> (self.exponent + self.fraction) & 1 == 1,
            significand,
            exponent: if significand == 0 { ZERO } else { field.max(1) - top / 2 },
            special: field == top,
        }
    }

    /// A float's value and its exponent.
    fn read(self, bits: u32) -> (f64, i32) {
        let Parts { negative, significand, exponent, special } = self.split(bits);
        let size = match special {
            true if significand == 1 << self.fraction => f64::INFINITY,
            true => f64::NAN,
            false => f64::from(significand) * power(exponent - self.fraction as i32),
        };
        (if negative { -size } else { size }, exponent)
    }
}

/// The value of an f16 or an f32.
pub(super) fn value(element: Element, bits: u32) -> f32 {
    Format::of(element).read(bits).0 as f32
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

/// Two to a power, which is within an f64's normal range.
#[inline(always)]
fn power(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// Two to a power, if that is within an f32's normal range.
#[inline(always)]
fn single_power(exponent: i32) -> f32 {
    f32::from_bits(((exponent + 127) as u32) << 23)
}

/// Does a strip whose A, B, C and D have these types.
#[inline(always)]
pub(super) fn floats(strip: Strip<u32>, [a, b, c, d]: [Element; 4], steps: usize) {
    if matches!(a, Element::E4m3 | Element::E5m2) {
        return eighths(strip, [a, b, c, d]);
    }
    // If C and D differ, the sum is an f32.
    let sum = if c == d { d } else { Element::F32 };
    convert(strip.c, c, sum);
    let size = strip.a.len() / steps;
    for ks in (0..steps).map(|step| step * size..(step + 1) * size) {
        let (gaps, c) = (&strip.gaps[ks.clone()], &mut *strip.c);
        sum_once(Strip { a: &strip.a[ks.clone()], b: &strip.b[ks], c, gaps }, [a, b, sum]);
    }
    convert(strip.c, sum, d);
}

#[inline(always)]
fn convert(columns: &mut [Column<u32>], from: Element, to: Element) {
    if from != to {
        columns
            .as_flattened_mut()
            .iter_mut()
            .for_each(|bits| *bits = bits_of(to, value(from, *bits)));
    }
}

/// The types are A's, B's, and that of both C and D.
#[inline(always)]
fn sum_once(mut strip: Strip<u32>, types: [Element; 3]) {
    if !in_vectors(&mut strip, types) {
        exact(strip, types);
    }
}

fn exact(strip: Strip<u32>, types: [Element; 3]) {
    let [a_format, b_format, c_format] = types.map(Format::of);
    for (n, column) in strip.c.iter_mut().enumerate() {
        for (line, c) in column.iter_mut().enumerate() {
            let products =
                (0..strip.a.len()).filter(|&k| strip.gaps[k] >> line & 1 == 0).map(|k| {
                    let (a, b) = (a_format.read(strip.a[k][line]), b_format.read(strip.b[k][n]));
                    (a.0 * b.0, a.1 + b.1)
                });
            let terms = products.chain([c_format.read(*c)]);
            let unit = power(terms.clone().fold(LEAST, |least, term| least.max(term.1 - KEPT)));
            let sum = terms.map(|term| (term.0 / unit).trunc()).sum::<f64>() * unit;
            *c = finish(sum, types[2]);
        }
    }
}

/// The bits of any exact sum.
fn finish(sum: f64, element: Element) -> u32 {
    let smallest = f64::from(f32::from_bits(1));
    let sum = if sum.abs() < f32::MIN_POSITIVE.into() {
        (sum / smallest).trunc() * smallest
    } else {
        sum
    };
    let bits = bits_of(
        element,
        if sum.is_nan() { f32::NAN } else { narrow(sum, element == Element::F16) },
    );
    // A zero is positive.
    if bits << (33 - element.bits()) == 0 { 0 } else { bits }
}

/// Truncates to an f32. If it is to be rounded again, its last bit says whether any were lost.
#[inline(always)]
fn narrow(sum: f64, sticky: bool) -> f32 {
    const LOST: u64 = (1 << 29) - 1;
    let inexact = sticky & (sum.to_bits() & LOST != 0);
    f64::from_bits(sum.to_bits() & !LOST | u64::from(inexact) << 29) as f32
}

/// Floats as values and exponents.
struct Unpacked<const N: usize> {
    values: [Column<f32>; N],
    exponents: [Column<i32>; N],
}

impl<const N: usize> Unpacked<N> {
    const BLANK: Self = Unpacked { values: [[0.0; 2 * LINES]; N], exponents: [[0; 2 * LINES]; N] };

    /// Says whether every one is finite, and zero or within `limit` powers of two of 1.
    #[inline(always)]
    fn fill(&mut self, columns: &[Column<u32>], format: Format, limit: i32) -> bool {
        let mut safe = true;
        let outputs =
            self.values.as_flattened_mut().iter_mut().zip(self.exponents.as_flattened_mut());
        for ((value, exponent), &bits) in outputs.zip(columns.as_flattened()) {
            let parts = format.split(bits);
            let signed = if parts.negative { -parts.significand } else { parts.significand };
            *value = signed as f32
                * single_power(parts.exponent.clamp(-limit, limit) - format.fraction as i32);
            *exponent = parts.exponent;
            safe &= !parts.special & ((parts.exponent.abs() <= limit) | (signed == 0));
        }
        safe
    }
}

/// Does a strip, or says that it cannot.
#[inline(always)]
fn in_vectors(strip: &mut Strip<u32>, types: [Element; 3]) -> bool {
    let (mut a, mut b, mut c) =
        (Unpacked::<MAX_K>::BLANK, Unpacked::<MAX_K>::BLANK, Unpacked::<MAX_N>::BLANK);
    let safe = a.fill(strip.a, Format::of(types[0]), SAFE)
        & b.fill(strip.b, Format::of(types[1]), SAFE)
        & c.fill(strip.c, Format::of(types[2]), 2 * SAFE);
    if !safe {
        return false;
    }
    let (k, to_half) = (strip.a.len().min(MAX_K), types[2] == Element::F16);
    for (n, d) in strip.c.iter_mut().enumerate().take(MAX_N) {
        let mut largest = c.exponents[n];
        for (a, b) in a.exponents[..k].iter().zip(&b.exponents) {
            largest.iter_mut().zip(a).for_each(|(largest, a)| *largest = (a + b[n]).max(*largest));
        }
        let mut scales = [0.0; 2 * LINES];
        for (scale, largest) in scales.iter_mut().zip(&mut largest) {
            *largest = (*largest).max(-2 * SAFE);
            *scale = single_power(KEPT - *largest);
        }
        // All the terms together may not fit 32 bits, but half of them do.
        let mut sums = [[0; 2 * LINES]; 2];
        add_terms(&mut sums[0], &c.values[n], 1.0, &scales);
        for index in 0..k / 2 {
            add_terms(&mut sums[0], &a.values[index], b.values[index][n], &scales);
            add_terms(&mut sums[1], &a.values[index + k / 2], b.values[index + k / 2][n], &scales);
        }
        for line in 0..2 * LINES {
            let sum = f64::from(sums[0][line]) + f64::from(sums[1][line]);
            d[line] = (narrow(sum, to_half) * single_power(largest[line] - KEPT)).to_bits();
        }
        if to_half {
            d.iter_mut().for_each(|d| *d = finish(f32::from_bits(*d).into(), Element::F16));
        }
    }
    true
}

#[inline(always)]
fn add_terms(sums: &mut Column<i32>, a: &Column<f32>, b: f32, scales: &Column<f32>) {
    for line in 0..2 * LINES {
        // SAFETY: the term is finite, and its scale brings it below 2^27. A checked conversion would
        // keep the loop from being vectorised.
        sums[line] += unsafe { (a[line] * b * scales[line]).to_int_unchecked::<i32>() };
    }
}

/// Floats of 8 bits are multiplied as f16, from zero, in two sums that take alternate runs of k. C is
/// added last, to nearest.
#[inline(always)]
fn eighths(strip: Strip<u32>, [a_type, b_type, c_type, d_type]: [Element; 4]) {
    let run = if strip.gaps.iter().any(|&gaps| gaps != 0) { 4 } else { 2 };
    let (mut sums, size) = ([[0; 2 * LINES]; MAX_N], strip.a.len() / 2);
    for step in 0..2 {
        let (mut a, mut b, mut gaps) =
            ([[0; 2 * LINES]; MAX_K], [[0; 2 * LINES]; MAX_K], [0; MAX_K]);
        for (to, k) in (0..strip.a.len()).filter(|k| k / run % 2 == step).enumerate() {
            a[to].iter_mut().zip(strip.a[k]).for_each(|(half, bits)| *half = to_half(a_type, bits));
            b[to].iter_mut().zip(strip.b[k]).for_each(|(half, bits)| *half = to_half(b_type, bits));
            gaps[to] = strip.gaps[k];
        }
        let c = &mut sums[..strip.c.len()];
        sum_once(
            Strip { a: &a[..size], b: &b[..size], c, gaps: &gaps[..size] },
            [Element::F16, Element::F16, d_type],
        );
    }
    for (c, &sum) in strip.c.as_flattened_mut().iter_mut().zip(sums.as_flattened()) {
        *c = bits_of(d_type, value(d_type, sum) + value(c_type, *c));
    }
}

/// The f16 with the value of an e4m3 or an e5m2.
#[inline(always)]
fn to_half(element: Element, bits: u32) -> u32 {
    let (sign, size) = ((bits & 0x80) << 8, bits & 0x7f);
    sign | match size {
        _ if element == Element::E5m2 => size << 8,
        0x7f => F16_NAN,
        0 => 0,
        // A subnormal becomes normal.
        1 => 6 << 10,
        2..4 => (6 << 10) + (size << 9),
        4..8 => (7 << 10) + (size << 8),
        _ => (8 << 10) + (size << 7),
    }
}
