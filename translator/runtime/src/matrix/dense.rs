//! The usual product, of dense floats in one strip. Its factors are decoded apart from its sums, so
//! that the products of a [batch](super::batch) can share them.

use fearless_simd::prelude::*;
use rouge_ir::abi::Row;
use rouge_ir::intrinsic::matrix::Element;

use super::fragment::{Column, Fragment};
use super::operands::{BATCH, MAX_N, USUAL_K};
use super::vectors::{Pair, Precision, decode_factor, in_vectors};

/// A or B, decoded.
pub(super) struct Factor([Pair; USUAL_K / 2]);

impl Factor {
    pub const ZERO: Factor = Factor([Pair::ZERO; _]);

    #[inline(always)]
    pub fn decode<S: Simd>(&mut self, simd: S, fragment: &Fragment, rows: &[&Row]) {
        let mut columns = [Column::splat(simd, 0); USUAL_K];
        fragment.unpack(simd, rows, 0, &mut columns);
        decode_factor(&columns[..fragment.inner], fragment.element, &mut self.0);
    }
}

/// Does `steps` sums of `k` products in all, onto `rows` of the type `c`, unless it returns false.
#[inline(always)]
pub(super) fn multiply<S: Simd>(
    simd: S,
    [Factor(a), Factor(b)]: [&Factor; 2],
    (k, steps): (usize, usize),
    (c, rows): (&Fragment, &[&Row]),
    results: &mut [Row],
) -> bool {
    let (mut columns, pairs) = ([Column::splat(simd, 0); MAX_N], k / 2 / steps);
    c.unpack(simd, rows, 0, &mut columns);
    for step in (0..steps).map(|step| step * pairs..(step + 1) * pairs) {
        for first in (0..c.inner).step_by(BATCH) {
            let (a, b) = (&a[step.clone()], &b[step.clone()]);
            // Each type gets code of its own.
            let is_done = match c.element {
                Element::F16 => {
                    in_vectors(a, b, &mut columns, first, Element::F16, Precision::USUAL)
                }
                _ => in_vectors(a, b, &mut columns, first, Element::F32, Precision::USUAL),
            };
            if !is_done {
                return false;
            }
        }
    }
    c.pack(&columns, 0, results);
    true
}
