//! Rouge's one intermediate representation: typed SSA with block parameters.
//!
//! It is used at two levels, which share their arithmetic and their optimiser:
//!
//! - *Thread IR* is what one thread does. Every value is a scalar. Address spaces, barriers,
//!   collectives and each PTX instruction's full name are still there.
//! - *Lane IR* is what a whole block does. Values may be vectors, every branch is scalar, and
//!   every address is a host address.
//!
//! Values are bits, as PTX's registers are: it is the operation that reads them as integers or as
//! floats. A PTX value of 8 or 16 bits lives zero-extended in a [`Scalar::B32`].

mod builder;
pub mod eval;
mod function;
mod op;
mod text;
mod types;
mod verify;

pub use builder::Builder;
pub use function::{
    Block, BlockData, Def, Edge, Function, Inst, InstData, Routine, RoutineData, Slot, SlotData,
    Table, Terminator, Value, Values, Var,
};
pub use op::{
    Access, Atomic, Binary, Collective, Cond, Convert, Hint, Index, Op, Order, Probe, Round, Skip,
    Space, Special, Unary,
};
pub use types::{Scalar, Type};
pub use verify::verify;
