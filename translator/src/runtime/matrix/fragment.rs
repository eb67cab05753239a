//! How a matrix is spread over a warp's registers.
//!
//! A matrix has an *outer* and an *inner* dimension: A is m by k, B is n by k, and C is m by n. Each
//! register holds a part of 8 outer lines. The four lanes of a quad share one line, and each has a
//! run of neighbouring elements on it.

use rouge_ptx::Type;

use crate::abi::Row;

/// The lines that one register holds, and the lanes that share each.
pub(super) const LINES: usize = 8;
pub(super) const QUAD: usize = 4;

/// The elements at one inner position, on up to 16 outer lines.
pub(super) type Column<T> = [T; 2 * LINES];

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
        Fragment { element, outer, inner, run, origins, copies: 1 }
    }

    pub fn registers(&self) -> usize {
        self.origins.len() * self.copies
    }

    pub fn register_type(&self) -> Type {
        if self.element == Element::F64 { Type::B64 } else { Type::B32 }
    }

    /// Unpacks the 16 lines from `first` on. Each element has others above its own bits.
    #[inline(always)]
    pub fn unpack<T: Copy>(
        &self,
        rows: &[Row],
        first: usize,
        columns: &mut [Column<T>],
        cut: impl Fn(u64) -> T,
    ) {
        let (bits, count) = (self.element.bits(), self.element.per_register());
        for (row, &(line, start)) in rows.iter().zip(&self.origins) {
            let Some(line) = line.checked_sub(first).filter(|&line| line < 2 * LINES) else {
                continue;
            };
            for (lane, words) in by_quad_lane(row).iter().enumerate() {
                for index in 0..count {
                    let column = &mut columns[start + lane * self.run + index];
                    for (element, word) in column[line & LINES..][..LINES].iter_mut().zip(words) {
                        *element = cut(word >> (index * bits));
                    }
                }
            }
        }
    }

    /// The reverse of [`Fragment::unpack`], for elements that have no other bits.
    #[inline(always)]
    pub fn pack<T: Copy>(
        &self,
        columns: &[Column<T>],
        first: usize,
        rows: &mut [Row],
        bits_of: impl Fn(T) -> u64,
    ) {
        let (bits, count) = (self.element.bits(), self.element.per_register());
        for (row, &(line, start)) in rows.iter_mut().zip(&self.origins) {
            let Some(line) = line.checked_sub(first).filter(|&line| line < 2 * LINES) else {
                continue;
            };
            let mut lanes = [[0; LINES]; QUAD];
            for (lane, words) in lanes.iter_mut().enumerate() {
                for index in 0..count {
                    let column = &columns[start + lane * self.run + index];
                    for (&element, word) in column[line & LINES..][..LINES].iter().zip(&mut *words)
                    {
                        *word |= bits_of(element) << (index * bits);
                    }
                }
            }
            for (at, word) in row[..LINES * QUAD].iter_mut().enumerate() {
                *word = lanes[at % QUAD][at / QUAD];
            }
        }
    }
}

/// A register's values, first by the lane within a quad and then by the line.
#[inline(always)]
fn by_quad_lane(row: &Row) -> [[u64; LINES]; QUAD] {
    let mut lanes = [[0; LINES]; QUAD];
    for (at, &word) in row[..LINES * QUAD].iter().enumerate() {
        lanes[at % QUAD][at / QUAD] = word;
    }
    lanes
}
