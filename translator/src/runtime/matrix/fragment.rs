//! How a matrix is spread over a warp's registers.
//!
//! A matrix has an *outer* and an *inner* dimension: A is m by k, B is n by k, and C is m by n.
//! Each register holds a part of 8 outer lines. The four lanes of a quad share one line, and each
//! has a run of neighbouring elements on it.

use fearless_simd::prelude::*;
use fearless_simd::u32x16;
use rouge_ptx::Type;

use super::register;
use crate::abi::Row;

/// The lines that one register holds, and the lanes that share each.
pub(super) const LINES: usize = 8;
pub(super) const QUAD: usize = 4;

/// The elements at one inner position, on 16 outer lines. If there are only 8, they come twice.
pub(super) type Column<S> = u32x16<S>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Element {
    F16,
    Bf16,
    Tf32,
    F32,
    F64,
    E4m3,
    E5m2,
    S32,
    S8,
    U8,
    S4,
    U4,
    /// 32 single bits, which are never taken apart.
    Bits,
}

impl Element {
    pub fn named(name: &str) -> Option<Element> {
        use Element::*;
        let all = [F16, Bf16, Tf32, F32, F64, E4m3, E5m2, S32, S8, U8, S4, U4, Bits];
        let names = "f16 bf16 tf32 f32 f64 e4m3 e5m2 s32 s8 u8 s4 u4 b1";
        names.split(' ').position(|known| known == name).map(|index| all[index])
    }

    #[inline(always)]
    pub fn bits(self) -> usize {
        use Element::*;
        match self {
            S4 | U4 => 4,
            E4m3 | E5m2 | S8 | U8 => 8,
            F16 | Bf16 => 16,
            Tf32 | F32 | S32 | Bits => 32,
            F64 => 64,
        }
    }

    /// How many share a register.
    #[inline(always)]
    pub fn per_register(self) -> usize {
        (32 / self.bits()).max(1)
    }

    /// How many of what PTX calls elements this is.
    pub fn count(self) -> usize {
        if self == Element::Bits { 32 } else { 1 }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Fragment {
    pub element: Element,
    pub outer: usize,
    pub inner: usize,
    /// The length of each lane's run.
    pub run: usize,
    /// The outer and inner position of lane 0's first element, in each register.
    pub origins: Vec<(usize, usize)>,
    /// How many times those registers are there. `wmma` repeats f16 operands to fill eight.
    pub copies: usize,
    pairs: Vec<Pair>,
}

/// The registers that hold the same positions of 16 lines: the upper 8, and the lower 8 if any.
#[derive(Clone, Debug)]
struct Pair {
    line: usize,
    start: usize,
    upper: usize,
    lower: Option<usize>,
}

/// What a matrix is to a product whose m is at least its n.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    A,
    B,
    Accumulator,
}

impl Fragment {
    pub fn new(role: Role, element: Element, outer: usize, inner: usize) -> Fragment {
        let run = if role == Role::Accumulator { 2 } else { element.per_register() };
        // The registers go through a strip of lines, and then on to the next strip.
        let strip = if role == Role::B { LINES } else { outer.min(2 * LINES) };
        let mut origins = Vec::new();
        for first in (0..outer).step_by(strip) {
            for position in (0..inner).step_by(QUAD * run) {
                for line in (first..first + strip).step_by(LINES) {
                    let starts = (position..position + run).step_by(element.per_register());
                    origins.extend(starts.map(|start| (line, start)));
                }
            }
        }
        let pair = |(upper, &(line, start)): (usize, &(usize, usize))| {
            let lower = origins.iter().position(|&origin| origin == (line + LINES, start));
            line.is_multiple_of(2 * LINES).then_some(Pair { line, start, upper, lower })
        };
        let pairs = origins.iter().enumerate().filter_map(pair).collect();
        Fragment { element, outer, inner, run, origins, copies: 1, pairs }
    }

    pub fn registers(&self) -> usize {
        self.origins.len() * self.copies
    }

    pub fn register_type(&self) -> Type {
        if self.element == Element::F64 { Type::B64 } else { Type::B32 }
    }

    /// The registers of the 16 lines from `first` on.
    fn pairs(&self, first: usize) -> impl Iterator<Item = &Pair> {
        self.pairs.iter().filter(move |pair| pair.line == first)
    }

    /// Unpacks the 16 lines from `first` on. Each element has others above its own bits.
    #[inline(always)]
    pub fn unpack<S: Simd>(&self, simd: S, rows: &[&Row], first: usize, columns: &mut [Column<S>]) {
        let (bits, count) = (self.element.bits(), self.element.per_register());
        for pair in self.pairs(first) {
            let upper = register::read(simd, rows[pair.upper]);
            let lower = register::read(simd, rows[pair.lower.unwrap_or(pair.upper)]);
            let (upper, lower) = (upper.0.deinterleave(upper.1), lower.0.deinterleave(lower.1));
            let (even, odd) = (upper.0.deinterleave(lower.0), upper.1.deinterleave(lower.1));
            for index in 0..count {
                for (lane, words) in [even.0, odd.0, even.1, odd.1].into_iter().enumerate() {
                    columns[pair.start + lane * self.run + index] = words >> (index * bits) as u32;
                }
            }
        }
    }

    /// The reverse of [`Fragment::unpack`], for an accumulator whose elements have no other bits.
    #[inline(always)]
    pub fn pack<S: Simd>(&self, columns: &[Column<S>], first: usize, rows: &mut [Row]) {
        for pair in self.pairs(first) {
            let mut words = [columns[pair.start]; QUAD];
            for (lane, words) in words.iter_mut().enumerate() {
                let at = pair.start + lane * self.run;
                *words = if self.element.bits() == 16 {
                    columns[at] | columns[at + 1] << 16
                } else {
                    columns[at]
                };
            }
            let (even, odd) = (words[0].interleave(words[2]), words[1].interleave(words[3]));
            register::write(even.0.interleave(odd.0), &mut rows[pair.upper]);
            if let Some(lower) = pair.lower {
                register::write(even.1.interleave(odd.1), &mut rows[lower]);
            }
        }
    }
}
