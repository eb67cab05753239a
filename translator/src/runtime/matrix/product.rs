//! `D = A * B + C`, for `mma` and `wmma.mma`.
//!
//! The work is done 16 rows at a time, on [`Column`]s, so that every inner loop is a vector's worth.

use super::accumulate;
use super::fragment::{Column, Element, Fragment, LINES, QUAD};
use crate::abi::Row;
use crate::isa::Form;

/// The largest n, once a product has been transposed.
pub(super) const MAX_N: usize = 16;
/// The largest k of any product, and of one that needs no more room than f16 does.
const MAX_K: usize = 128;
const USUAL_K: usize = 16;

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
    Double { fma: Form, nearest: bool },
    /// It wraps, or else saturates once, at the end.
    Integer { saturates: bool },
    /// Counts the bits that differ, or those that both have.
    Count { differing: bool },
}

/// Up to 16 rows of a product. `a` and `b` go by k and `c` by n, and `c` becomes D.
pub(super) struct Strip<'a, T> {
    pub a: &'a [Column<T>],
    pub b: &'a [Column<T>],
    pub c: &'a mut [Column<T>],
    /// For each k, the rows at which a sparse A has no element, as a set of bits.
    pub gaps: &'a [u16],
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

    #[inline(always)]
    pub fn run(&self, args: &[Row], results: &mut [Row]) {
        match &self.arithmetic {
            Arithmetic::Double { fma, nearest } => {
                self.by_strips::<u64, USUAL_K>(
                    args,
                    results,
                    |bits| bits,
                    #[inline(always)]
                    |strip| doubles(strip, fma, *nearest),
                );
            }
            _ if self.b.inner <= USUAL_K => self.in_words::<USUAL_K>(args, results),
            _ => self.in_words::<MAX_K>(args, results),
        }
    }

    #[inline(always)]
    fn in_words<const K: usize>(&self, args: &[Row], results: &mut [Row]) {
        self.by_strips::<u32, K>(
            args,
            results,
            |bits| bits as u32,
            #[inline(always)]
            |strip| match self.arithmetic {
                Arithmetic::Integer { saturates } => self.integers::<K>(strip, saturates),
                Arithmetic::Count { differing } => counts(strip, differing),
                Arithmetic::Float { steps } => accumulate::floats(
                    strip,
                    [&self.a, &self.b, &self.c, &self.d].map(|matrix| matrix.element),
                    steps,
                ),
                Arithmetic::Double { .. } => unreachable!("an f64 is no word"),
            },
        );
    }

    #[inline(always)]
    fn by_strips<T: Copy + Default + Into<u64>, const K: usize>(
        &self,
        args: &[Row],
        results: &mut [Row],
        cut: impl Fn(u64) -> T + Copy,
        multiply: impl Fn(Strip<T>),
    ) {
        let [first, second, _] = self.sources().map(Fragment::registers);
        let (c_rows, metadata) = args[first + second..].split_at(self.c.registers());
        let (a_rows, b_rows) =
            if self.transposed { (&args[first..], args) } else { (args, &args[first..]) };
        let (k, n, blank) = (self.b.inner, self.b.outer, [T::default(); 2 * LINES]);
        let (mut a, mut b, mut c, mut gaps) = ([blank; K], [blank; K], [blank; MAX_N], [0; K]);
        self.b.unpack(b_rows, 0, &mut b, cut);
        for line in (0..self.a.outer).step_by(2 * LINES) {
            self.a.unpack(a_rows, line, &mut a, cut);
            self.c.unpack(c_rows, line, &mut c, cut);
            if let [places, selector] = metadata {
                self.spread(&mut a[..k], &mut gaps, places, selector[0] as usize);
            }
            multiply(Strip { a: &a[..k], b: &b[..k], c: &mut c[..n], gaps: &gaps[..k] });
            self.d.pack(&c, line, results, T::into);
        }
    }

    /// Moves the elements of a sparse A, which fill the first half of `a`, to their places.
    fn spread<T: Copy + Default>(
        &self,
        a: &mut [Column<T>],
        gaps: &mut [u16],
        places: &Row,
        selector: usize,
    ) {
        let size = self.group_size();
        gaps.fill(u16::MAX);
        for group in (0..a.len() / size).rev() {
            let mut spread = [[T::default(); 2 * LINES]; 8];
            for line in 0..2 * LINES {
                let nibble = self.nibble(places, selector, line, group);
                for index in 0..size / 2 {
                    // An index counts quarters of a group, so a tf32 has two and nibbles go in pairs.
                    let quarter = nibble >> (2 * (4 * index / size)) & 3;
                    let place = quarter * size / 4 + index % size.div_ceil(4);
                    spread[place][line] = a[group * size / 2 + index][line];
                    gaps[group * size + place] &= !(1 << line);
                }
            }
            a[group * size..][..size].copy_from_slice(&spread[..size]);
        }
    }

    /// The metadata of one group of a row. A lane has half a word for each of its quad's two rows,
    /// or a whole word for one of them if elements are bytes or less.
    fn nibble(&self, places: &Row, selector: usize, line: usize, group: usize) -> usize {
        let (quad, lower) = (line % LINES, line / LINES);
        let (lane, index) = match self.a.element.bits() {
            ..=8 => (group / 8 * 2 + lower, group % 8),
            _ => (group / 4, 4 * lower + group % 4),
        };
        places[quad * QUAD + selector * self.metadata_lanes() + lane] as usize >> (4 * index) & 15
    }

    #[inline(always)]
    fn integers<const K: usize>(&self, strip: Strip<u32>, saturates: bool) {
        let (mut a, mut b) = ([[0; 2 * LINES]; K], [[0; 2 * LINES]; K]);
        extend(strip.a, self.a.element, &mut a);
        extend(strip.b, self.b.element, &mut b);
        for (n, c) in strip.c.iter_mut().enumerate() {
            let mut sums = [0i32; 2 * LINES];
            for (a, b) in a.iter().zip(&b).take(strip.a.len()) {
                sums.iter_mut().zip(a).for_each(|(sum, a)| *sum += a * b[n % MAX_N]);
            }
            for (c, sum) in c.iter_mut().zip(sums) {
                *c = if saturates {
                    sum.saturating_add(*c as i32)
                } else {
                    sum.wrapping_add(*c as i32)
                } as u32;
            }
        }
    }
}

#[inline(always)]
fn extend(columns: &[Column<u32>], element: Element, values: &mut [Column<i32>]) {
    let (spare, signed) = (32 - element.bits(), matches!(element, Element::S8 | Element::S4));
    for (value, bits) in values.as_flattened_mut().iter_mut().zip(columns.as_flattened()) {
        *value =
            if signed { (bits << spare) as i32 >> spare } else { (bits << spare >> spare) as i32 };
    }
}

#[inline(always)]
fn counts(strip: Strip<u32>, differing: bool) {
    for (n, c) in strip.c.iter_mut().enumerate() {
        for (a, b) in strip.a.iter().zip(strip.b) {
            for (c, a) in c.iter_mut().zip(a) {
                *c = c.wrapping_add(if differing { a ^ b[n] } else { a & b[n] }.count_ones());
            }
        }
    }
}

/// The host's own `fma` is right unless it rounds another way, or has to choose among NaNs.
#[inline(always)]
fn doubles(strip: Strip<u64>, fma: &Form, nearest: bool) {
    for (n, c) in strip.c.iter_mut().enumerate() {
        let mut sums = [0.0; 2 * LINES];
        sums.iter_mut().zip(&*c).for_each(|(sum, &c)| *sum = f64::from_bits(c));
        for (a, b) in strip.a.iter().zip(strip.b) {
            for (sum, &a) in sums.iter_mut().zip(a) {
                *sum = f64::from_bits(a).mul_add(f64::from_bits(b[n]), *sum);
            }
        }
        for (line, (c, sum)) in c.iter_mut().zip(sums).enumerate() {
            if nearest && !sum.is_nan() {
                *c = sum.to_bits();
                continue;
            }
            for (a, b) in strip.a.iter().zip(strip.b) {
                fma.eval(&[a[line], b[n], *c], std::slice::from_mut(c));
            }
        }
    }
}
