//! The tensor cores: `mma`, `wmma`, `ldmatrix`, `stmatrix` and `movmatrix`.
//!
//! Each is a collective of a whole warp, whose routine is named by the instruction's mnemonic,
//! unless it is part of a [`batch`]. The layouts that the ISA leaves open, and the rounding, are an
//! H100's.
//!
//! Whatever is generic over `Simd` is inlined into a `dispatch!`, which compiles it for each kind
//! of CPU and picks one as it runs.

mod accumulate;
pub(crate) mod batch;
mod doubles;
mod float;
mod fragment;
mod integers;
mod parse;
mod product;
mod quadpair;
mod register;
#[cfg(test)]
mod tests;
mod transfer;

use fearless_simd::{Level, dispatch};
use rouge_ptx::Type;

use crate::abi::Row;
use fragment::Fragment;
use product::Product;
use quadpair::QuadPairs;
pub(crate) use transfer::Footprint;
use transfer::{Direction, Tiles, Transfer};

/// An instruction of the tensor cores.
pub(crate) struct Matrix(Operation);

enum Operation {
    Product(Box<Product>),
    QuadPairs(QuadPairs),
    Transfer(Transfer),
    Tiles(Tiles),
    Transpose,
}

/// An operand, as the instruction is written. The routine takes its sources in the same order.
#[derive(Clone, Copy)]
pub(crate) enum Operand {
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

impl Matrix {
    pub fn operands(&self) -> Vec<Operand> {
        let registers = |fragment: &Fragment| (fragment.registers(), fragment.register_type());
        let source = |(count, ty)| Operand::Source(count, ty);
        let destination = |(count, ty)| Operand::Destination(count, ty);
        let moved = |direction, fragment| match direction {
            Direction::Load => vec![destination(fragment), Operand::Address],
            Direction::Store => vec![Operand::Address, source(fragment)],
        };
        match &self.0 {
            Operation::Product(product) => {
                let mut operands = vec![destination(registers(&product.d))];
                operands.extend(product.sources().map(registers).map(source));
                if let Some(selectors) = product.selectors() {
                    operands.extend([Operand::Source(1, Type::B32), Operand::Selector(selectors)]);
                }
                operands
            }
            Operation::QuadPairs(product) => {
                let [d, a, b, c] = product.registers().map(|count| (count, Type::B32));
                vec![destination(d), source(a), source(b), source(c)]
            }
            Operation::Transfer(transfer) => {
                let mut operands = moved(transfer.direction, registers(&transfer.fragment));
                operands.push(Operand::Stride(transfer.packed_stride()));
                operands
            }
            Operation::Tiles(tiles) => moved(tiles.direction, (tiles.count, Type::B32)),
            Operation::Transpose => vec![destination((1, Type::B32)), source((1, Type::B32))],
        }
    }

    /// The memory that it uses, if it uses any.
    pub fn footprint(&self) -> Option<Footprint> {
        match &self.0 {
            Operation::Transfer(transfer) => Some(transfer.footprint()),
            Operation::Tiles(tiles) => Some(tiles.footprint()),
            _ => None,
        }
    }

    /// Runs it for a warp, with the widest vectors that the CPU has. `args` has no member mask.
    ///
    /// # Safety
    /// It uses whatever addresses it is given.
    pub(super) unsafe fn run(&self, args: &[&Row], results: &mut [Row]) {
        // SAFETY: the caller's promise.
        unsafe { self.run_at(Level::new(), args, results) }
    }

    unsafe fn run_at(&self, level: Level, args: &[&Row], results: &mut [Row]) {
        match &self.0 {
            Operation::Product(product) => product.run(level, args, results),
            Operation::QuadPairs(product) => product.run(args, results),
            Operation::Transfer(transfer) => {
                // SAFETY: the caller's promise.
                dispatch!(level, simd => unsafe { transfer.run(simd, args, results) });
            }
            Operation::Tiles(tiles) => {
                // SAFETY: the caller's promise.
                dispatch!(level, simd => unsafe { tiles.run(simd, args, results) })
            }
            Operation::Transpose => dispatch!(level, simd => {
                let turned = register::transpose(register::read(simd, args[0]));
                register::write(turned, &mut results[0]);
            }),
        }
    }
}
