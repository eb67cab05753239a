//! A PTX module to machine code.

pub mod abi;
pub mod ir;
