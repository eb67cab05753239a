//! `D = A * B + C`, for `mma` and `wmma.mma`.
//!
//! The work is done 16 rows at a time, on [`Column`]s, so that every inner loop is a vector's
//! worth.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use super::fragment::{Column, Fragment, LINES, QUAD};
use super::{accumulate, doubles, integers};
use crate::abi::Row;
use crate::isa::Form;

/// The largest n, once a product has been transposed.
pub(super) const MAX_N: usize = 16;
/// How many columns are summed side by side, so that the CPU always has work that is ready.
pub(super) const BATCH: usize = 8;
/// The largest k of any product, and of one that needs no more room than f16 does.
const MAX_K: usize = 128;
pub(super) const USUAL_K: usize = 16;

pub(super) struct Product {
    /// If it has half of B's inner size, it is sparse.
    pub a: Fragment,
    pub b: Fragment,
    pub c: Fragment,
    pub d: Fragment,
    /// Whether `a` is the instruction's B, and the other way round.
    pub transposed: bool,
    pub arithmetic: Arithmetic,
}

pub(super) enum Arithmetic {
    /// As [`accumulate`] describes, with k cut into this many sums, each the C of the next.
    Float { steps: usize },
    /// A chain of `fma`, from C, with k ascending.
    Double { fma: Box<Form>, nearest: bool },
    /// It wraps, or else saturates once, at the end.
    Integer { saturates: bool },
    /// Counts the bits that differ, or those that both have.
    Count { differing: bool },
}

/// The registers of a product's sources.
pub(super) struct Operands<'a> {
    pub a: &'a [&'a Row],
    pub b: &'a [&'a Row],
    pub c: &'a [&'a Row],
    /// Where a sparse A's elements are, and the selector.
    metadata: &'a [&'a Row],
}

/// Up to 16 rows of a product. `a` and `b` go by k, and may be spoilt. `c` goes by n, and becomes
/// D.
pub(super) struct Strip<'a, S: Simd> {
    pub simd: S,
    pub a: &'a mut [Column<S>],
    pub b: &'a mut [Column<S>],
    pub c: &'a mut [Column<S>],
    /// For each k, the rows at which a sparse A has no element, as a set of bits.
    pub gaps: &'a mut [u16],
}

impl Product {
    /// A, B and C, as the instruction has them.
    pub fn sources(&self) -> [&Fragment; 3] {
        if self.transposed { [&self.b, &self.a, &self.c] } else { [&self.a, &self.b, &self.c] }
    }

    /// If A is sparse, in how many ways a quad's lanes may be chosen to say where its elements are.
    pub fn selectors(&self) -> Option<u32> {
        (self.a.inner < self.b.inner).then(|| (QUAD / self.metadata_lanes()) as u32)
    }

    /// Each row has 4 bits for each group, and each lane that is chosen has them for 8 groups.
    fn metadata_lanes(&self) -> usize {
        2 * self.b.inner / self.group_size() / 8
    }

    /// How many elements of a sparse A's row share one nibble of metadata. Half of them are there.
    fn group_size(&self) -> usize {
        match self.a.element.bits() {
            32 => 2,
            4 => 8,
            _ => 4,
        }
    }

    pub fn run(&self, level: Level, args: &[&Row], results: &mut [Row]) {
        let [first, second, _] = self.sources().map(Fragment::registers);
        let (c, metadata) = args[first + second..].split_at(self.c.registers());
        let (a, b) = if self.transposed { (&args[first..], args) } else { (args, &args[first..]) };
        let rows = Operands { a, b, c, metadata };
        match &self.arithmetic {
            Arithmetic::Double { fma, nearest } => {
                let done = *nearest
                    && dispatch!(level, simd => doubles::in_vectors(simd, self, &rows, results));
                if !done {
                    doubles::exact(self, fma, &rows, results);
                }
            }
            _ if self.b.inner <= USUAL_K => {
                dispatch!(level, simd => self.by_strips::<_, USUAL_K>(simd, &rows, results))
            }
            _ => dispatch!(level, simd => self.by_strips::<_, MAX_K>(simd, &rows, results)),
        }
    }

    /// `K` is how much room is made for each factor.
    #[inline(always)]
    fn by_strips<S: Simd, const K: usize>(&self, simd: S, rows: &Operands, results: &mut [Row]) {
        let (k, n, blank) = (self.b.inner, self.b.outer, Column::splat(simd, 0));
        let (mut a, mut b, mut c, mut gaps) = ([blank; K], [blank; K], [blank; MAX_N], [0; K]);
        for line in (0..self.a.outer).step_by(2 * LINES) {
            self.a.unpack(simd, rows.a, line, &mut a);
            self.b.unpack(simd, rows.b, 0, &mut b);
            self.c.unpack(simd, rows.c, line, &mut c);
            if let [places, selector] = rows.metadata {
                self.spread(simd, &mut a[..k], &mut gaps, places, selector[0] as usize);
            }
            let strip = Strip {
                simd,
                a: &mut a[..k],
                b: &mut b[..k],
                c: &mut c[..n],
                gaps: &mut gaps[..k],
            };
            let types = [self.a.element, self.b.element, self.c.element, self.d.element];
            match self.arithmetic {
                Arithmetic::Integer { saturates } => integers::multiply(strip, types, saturates),
                Arithmetic::Count { differing } => integers::count(strip, differing),
                Arithmetic::Float { steps } => accumulate::multiply(strip, types, steps),
                Arithmetic::Double { .. } => unreachable!("an f64 is no word"),
            }
            self.d.pack(&c, line, results);
        }
    }

    /// Moves the elements of a sparse A, which fill the first half of `a`, to their places.
    #[inline(always)]
    fn spread<S: Simd>(
        &self,
        simd: S,
        a: &mut [Column<S>],
        gaps: &mut [u16],
        places: &Row,
        selector: usize,
    ) {
        let size = self.group_size();
        for group in (0..a.len() / size).rev() {
            let nibbles = Column::from_fn(simd, |line| self.nibble(places, selector, line, group));
            let mut present = [nibbles; 4];
            present[..size / 2].copy_from_slice(&a[group * size / 2..][..size / 2]);
            for place in 0..size {
                let (mut column, mut filled) = (Column::splat(simd, 0), 0);
                for (index, &elements) in present[..size / 2].iter().enumerate() {
                    // An index counts quarters of a group, so a tf32 has two and nibbles go in
                    // pairs.
                    let quarter = nibbles >> (4 * index / size * 2) as u32 & 3;
                    let own_place =
                        ((quarter * size as u32) >> 2) + (index % size.div_ceil(4)) as u32;
                    let here = own_place.simd_eq(place as u32);
                    (column, filled) = (here.select(elements, column), filled | here.to_bitmask());
                }
                (a[group * size + place], gaps[group * size + place]) = (column, !filled as u16);
            }
        }
    }

    /// The metadata of one group of a row. A lane has half a word for each of its quad's two rows,
    /// or a whole word for one of them if elements are bytes or less.
    fn nibble(&self, places: &Row, selector: usize, line: usize, group: usize) -> u32 {
        let (quad, lower) = (line % LINES, line / LINES);
        let (lane, index) = match self.a.element.bits() {
            ..=8 => (group / 8 * 2 + lower, group % 8),
            _ => (group / 4, 4 * lower + group % 4),
        };
        places[quad * QUAD + selector * self.metadata_lanes() + lane] as u32 >> (4 * index) & 15
    }
}
