//! What an instruction does, and the operands and the memory that it uses.

use rouge_ptx::Type;

use super::fragment::{Element, Fragment};
use crate::intrinsic::footprint::{Action, Extent, Footprint};
use crate::intrinsic::form::Modifier;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instruction {
    /// As it was written, for messages and for writing PTX.
    pub mnemonic: Box<str>,
    pub operation: Operation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Product(Product),
    QuadPairs(QuadPairs),
    Transfer(Transfer),
    Tiles(Tiles),
    /// `movmatrix`.
    Transpose,
}

/// `D = A * B + C`, for `mma` and `wmma.mma`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Product {
    /// If it has half of B's inner size, it is sparse.
    pub a: Fragment,
    pub b: Fragment,
    pub c: Fragment,
    pub d: Fragment,
    /// Whether `a` is the instruction's B, and the other way round.
    pub transposed: bool,
    pub arithmetic: Arithmetic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    /// With k cut into this many sums, each the C of the next.
    Float { steps: usize },
    /// `wgmma` on floats of 8 bits: one sum, which keeps fewer bits.
    Coarse,
    /// A chain of `fma` with this rounding, from C, with k ascending.
    Double(Modifier),
    /// It wraps, or else saturates once, at the end.
    Integer { saturates: bool },
    /// Counts the bits that differ, or those that both have.
    Count { differing: bool },
}

/// Volta's `mma.m8n8k4` on f16, in which each pair of quads has a product of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct QuadPairs {
    /// Of A and of B.
    pub row_major: [bool; 2],
    pub c: Element,
    pub d: Element,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Load,
    Store,
}

/// `wmma.load` or `wmma.store`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer {
    pub direction: Direction,
    pub fragment: Fragment,
    /// Whether the neighbours in memory are on one outer line.
    pub along_lines: bool,
}

/// `ldmatrix` or `stmatrix`. Eight lanes give the addresses of each tile's lines of 16 bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tiles {
    pub direction: Direction,
    pub count: usize,
    pub transposed: bool,
}

/// An operand, as the instruction is written. The routine takes its sources in the same order.
#[derive(Clone, Copy)]
pub enum Operand {
    /// This many registers.
    Destination(usize, Type),
    Source(usize, Type),
    /// It becomes a host address.
    Address,
    /// A number of elements, which is this if it is left out.
    Stride(u32),
    /// A literal below this.
    Selector(u32),
}

impl Product {
    /// A, B and C, as the instruction has them.
    pub fn sources(&self) -> [Fragment; 3] {
        if self.transposed { [self.b, self.a, self.c] } else { [self.a, self.b, self.c] }
    }

    /// How many lanes of a quad hold a sparse A's metadata. Each row has 4 bits for each group, and
    /// each of those lanes has them for 8 groups.
    pub fn metadata_lanes(&self) -> usize {
        2 * self.b.inner / self.group_size() / 8
    }

    /// How many elements of a sparse A's row share one nibble of metadata. Half of them are there.
    pub fn group_size(&self) -> usize {
        match self.a.element.bits() {
            32 => 2,
            4 => 8,
            _ => 4,
        }
    }
}

impl Transfer {
    /// How many lines it has in memory, and the elements in each.
    fn lines(&self) -> (usize, usize) {
        let Fragment { outer, inner, .. } = self.fragment;
        if self.along_lines { (outer, inner) } else { (inner, outer) }
    }
}

impl Instruction {
    pub fn operands(&self) -> Vec<Operand> {
        let registers = |fragment: Fragment| (fragment.registers(), fragment.register_type());
        let source = |(count, ty)| Operand::Source(count, ty);
        let destination = |(count, ty)| Operand::Destination(count, ty);
        let moved = |direction, fragment| match direction {
            Direction::Load => vec![destination(fragment), Operand::Address],
            Direction::Store => vec![Operand::Address, source(fragment)],
        };
        match &self.operation {
            Operation::Product(product) => {
                let mut operands = vec![destination(registers(product.d))];
                operands.extend(product.sources().map(registers).map(source));
                if product.a.inner < product.b.inner {
                    let selectors = (4 / product.metadata_lanes()) as u32;
                    operands.extend([Operand::Source(1, Type::B32), Operand::Selector(selectors)]);
                }
                operands
            }
            Operation::QuadPairs(QuadPairs { c, d, .. }) => {
                let [d, a, b, c] = [d.bits() / 4, 2, 2, c.bits() / 4].map(|it| (it, Type::B32));
                vec![destination(d), source(a), source(b), source(c)]
            }
            Operation::Transfer(transfer) => {
                let mut operands = moved(transfer.direction, registers(transfer.fragment));
                let packed = transfer.lines().1 * transfer.fragment.element.count();
                operands.push(Operand::Stride(packed as u32));
                operands
            }
            Operation::Tiles(tiles) => moved(tiles.direction, (tiles.count, Type::B32)),
            Operation::Transpose => vec![destination((1, Type::B32)), source((1, Type::B32))],
        }
    }

    /// The memory that it uses, if any. `argument` says where each of its sources is in the
    /// routine.
    pub(crate) fn footprint(&self, argument: impl Fn(usize) -> usize) -> Option<Footprint> {
        let (direction, extent) = match self.operation {
            Operation::Transfer(transfer @ Transfer { direction, fragment, .. }) => {
                let (element, (lines, length)) = (fragment.element, transfer.lines());
                let stored = if direction == Direction::Store { fragment.registers() } else { 0 };
                let extent = Extent::Strided {
                    lines: lines as u32,
                    bytes: (length * element.bits() / 8) as u32,
                    stride: argument(1 + stored),
                    unit_bits: (element.bits() / element.count()) as u32,
                };
                (direction, extent)
            }
            Operation::Tiles(Tiles { direction, count, .. }) => {
                (direction, Extent::Tiles { lines: 8 * count as u32, bytes: 16 })
            }
            Operation::Product(_) | Operation::QuadPairs(_) | Operation::Transpose => return None,
        };
        let action = if direction == Direction::Load { Action::Read } else { Action::Write };
        Some(Footprint { address: argument(0), action, extent })
    }
}
