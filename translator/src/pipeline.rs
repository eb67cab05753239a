//! The passes, in order, from the front end's thread IR to lane IR.

use std::fmt::Display;

use crate::abi::Layout;
use crate::ir::{self, Function};
use crate::passes;

/// Is shown each stage's name and result.
pub type Dump<'a> = &'a mut dyn FnMut(&str, &dyn Display);

/// What the vectoriser needs to know of a machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    /// The size of a vector register.
    pub vector_bits: u32,
    /// How many vector registers there are.
    pub registers: u32,
    /// The lanes in a strand: 4, 8, 16, 32 or 64. By default each region gets what suits it.
    pub width: Option<u32>,
}

/// A kernel as lane IR, and what it needs of the runtime.
pub struct Vectorised {
    pub function: Function,
    pub layout: Layout,
}

/// Brings the front end's output to the form that every tier starts from: reducible SSA, with the
/// products and sums fused that a GPU would fuse.
pub fn prepare(func: &mut Function) {
    check(func, "the front end");
    passes::reducible::run(func);
    passes::ssa::run(func);
    passes::dead::run(func);
    crate::isa::contract(func);
    passes::dead::run(func);
    check(func, "ssa");
}

fn check(func: &Function, stage: &str) {
    if cfg!(debug_assertions)
        && let Err(error) = ir::verify(func)
    {
        panic!("bad IR after {stage}: {error}\n{func}");
    }
}
