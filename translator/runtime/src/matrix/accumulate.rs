//! Sums products of floats as a tensor core does, which is not as IEEE 754 would.
//!
//! Products are exact, and a product's exponent is the sum of its factors'. Each term, C included,
//! is truncated to a multiple of 2^-25 times the largest power of two among those exponents. The
//! terms are added exactly. The sum is truncated to an f32, or rounded to the nearest f16.
//! `wgmma` keeps only 13 bits of the terms, and of the sum, if the factors have 8.
//!
//! [`exact`] says just that, one element at a time, for the rare sums that [`in_vectors`] declines.

use fearless_simd::prelude::*;
use rouge_ir::intrinsic::matrix::Element;

use super::float::{Format, bits_of, power, value, widen_bytes};
use super::fragment::Column;
use super::operands::{BATCH, MAX_N, Strip, USUAL_K};
use super::vectors::{Pair, Precision, decode_factor, in_vectors};

/// No bit below this power of two is ever kept.
const LEAST: i32 = -158;
/// The largest k of a product of floats.
const MAX_K: usize = 64;

/// Does a strip whose A, B, C and D have these types, as a number of sums that follow each other.
#[inline(always)]
pub(super) fn multiply<S: Simd>(mut strip: Strip<S>, [a, b, c, d]: [Element; 4], steps: usize) {
    if matches!(a, Element::E4m3 | Element::E5m2) {
        return multiply_bytes(strip, [a, b, c, d]);
    }
    // If C and D differ, the sum is an f32.
    let sum = if c == d { d } else { Element::F32 };
    convert(strip.c, c, sum);
    sum_in_steps(&mut strip, [a, b, sum], steps);
    convert(strip.c, sum, d);
}

#[inline(always)]
fn convert<S: Simd>(columns: &mut [Column<S>], from: Element, to: Element) {
    if from != to {
        let elements = columns.iter_mut().flat_map(|column| column.as_mut_slice());
        elements.for_each(|bits| *bits = bits_of(to, value(from, *bits)));
    }
}

/// Floats of 8 bits are multiplied as f16, from zero, in two sums that take alternate runs of k. C
/// is added last, to nearest.
#[inline(always)]
fn multiply_bytes<S: Simd>(strip: Strip<S>, [a_type, b_type, c_type, d_type]: [Element; 4]) {
    let (simd, size, zero) = (strip.simd, strip.a.len(), Column::splat(strip.simd, 0));
    let (mut a, mut b, mut gaps, mut sums) =
        ([zero; MAX_K], [zero; MAX_K], [0; MAX_K], [zero; MAX_N]);
    let run = if size == MAX_K { 4 } else { 2 };
    for k in 0..size {
        let to = k / run % 2 * size / 2 + k / (2 * run) * run + k % run;
        (a[to], b[to]) = (widen_bytes(a_type, strip.a[k]), widen_bytes(b_type, strip.b[k]));
        gaps[to] = strip.gaps[k];
    }
    let (a, b, c) = (&mut a[..size], &mut b[..size], &mut sums[..strip.c.len()]);
    sum_in_steps(
        &mut Strip { simd, a, b, c, gaps: &mut gaps },
        [Element::F16, Element::F16, d_type],
        2,
    );
    for (c, sum) in strip.c.iter_mut().zip(sums) {
        *c = Column::from_fn(simd, |line| {
            bits_of(d_type, value(d_type, sum[line]) + value(c_type, c[line]))
        });
    }
}

#[inline(always)]
pub(super) fn multiply_coarsely<S: Simd>(mut strip: Strip<S>, [a, b, c, _]: [Element; 4]) {
    strip.a.iter_mut().for_each(|it| *it = widen_bytes(a, *it));
    strip.b.iter_mut().for_each(|it| *it = widen_bytes(b, *it));
    sum_in_steps(&mut strip, [a, b, c], 1);
}

/// The types are A's, B's, and that of both C and D.
#[inline(always)]
fn sum_in_steps<S: Simd>(strip: &mut Strip<S>, types: [Element; 3], steps: usize) {
    let size = strip.a.len() / steps;
    for ks in (0..steps).map(|step| step * size..(step + 1) * size) {
        let (a, b, gaps) =
            (&mut strip.a[ks.clone()], &mut strip.b[ks.clone()], &mut strip.gaps[ks]);
        let step = Strip { simd: strip.simd, a, b, c: strip.c, gaps };
        match size {
            ..=USUAL_K => sum::<S, { USUAL_K / 2 }>(step, types),
            MAX_K => sum::<S, { MAX_K / 2 }>(step, types),
            _ => sum::<S, { MAX_K / 4 }>(step, types),
        }
    }
}

/// `PAIRS` is how much room is made for each factor.
fn sum<S: Simd, const PAIRS: usize>(mut strip: Strip<S>, types: [Element; 3]) {
    let simd = strip.simd;
    simd.vectorize(
        #[inline(always)]
        move || {
            let (mut a, mut b, pairs) =
                ([Pair::ZERO; PAIRS], [Pair::ZERO; PAIRS], strip.a.len() / 2);
            decode_factor(strip.a, types[0], &mut a);
            decode_factor(strip.b, types[1], &mut b);
            for first in (0..strip.c.len()).step_by(BATCH) {
                if !in_vectors(
                    &a[..pairs],
                    &b[..pairs],
                    strip.c,
                    first,
                    types[2],
                    Precision::of(types[0]),
                ) {
                    (first..first + BATCH).for_each(|n| exact(&mut strip, n, types));
                }
            }
        },
    );
}

/// Does column `n`.
#[cold]
pub(super) fn exact<S: Simd>(strip: &mut Strip<S>, n: usize, types: [Element; 3]) {
    let [a_format, b_format, c_format] = types.map(Format::of);
    let Precision { kept, digits } = Precision::of(types[0]);
    for (line, c) in strip.c[n].iter_mut().enumerate() {
        let products = (0..strip.a.len()).filter(|&k| strip.gaps[k] >> line & 1 == 0).map(|k| {
            let (a, b) = (a_format.read(strip.a[k][line]), b_format.read(strip.b[k][n]));
            (a.0 * b.0, a.1 + b.1)
        });
        let terms = products.chain([c_format.read(*c)]);
        let unit = power(terms.clone().fold(LEAST, |least, term| least.max(term.1 - kept)));
        *c = round(terms.map(|term| (term.0 / unit).trunc()).sum::<f64>() * unit, types[2], digits);
    }
}

/// The bits of an exact sum. A zero is positive.
fn round(sum: f64, element: Element, digits: u32) -> u32 {
    let last =
        f64::MANTISSA_DIGITS - if element == Element::F16 { f32::MANTISSA_DIGITS } else { digits };
    let lost: u64 = (1 << last) - 1;
    let smallest = f64::from(f32::from_bits(1));
    let sum = if sum.abs() < f32::MIN_POSITIVE.into() {
        (sum / smallest).trunc() * smallest
    } else {
        sum
    };
    // What is to be rounded again has a last bit that says whether any were lost.
    let sticky = element == Element::F16 && sum.to_bits() & lost != 0;
    let bits =
        bits_of(element, f64::from_bits(sum.to_bits() & !lost | u64::from(sticky) << last) as f32);
    if bits << (33 - element.bits()) == 0 { 0 } else { bits }
}
