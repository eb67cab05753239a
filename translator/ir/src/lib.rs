//! Rouge's one intermediate representation: typed SSA with block parameters.
//!
//! It is used at two levels, which share their arithmetic and their optimiser:
//!
//! - *Thread IR* is what one thread does. Every value is a scalar. Address spaces, barriers,
//!   collectives and each [`Intrinsic`] with all its modifiers are still there.
//! - *Lane IR* is what a whole block does. Values may be vectors, every branch is scalar, and
//!   every address is a host address.
//!
//! Values are bits, as PTX's registers are: it is the operation that reads them as integers or as
//! floats. A PTX value of 8 or 16 bits lives zero-extended in a [`Scalar::B32`].

pub mod abi;
mod builder;
pub mod cfg;
mod coefficients;
mod device_model;
pub mod dominators;
pub mod eval;
mod function;
pub mod graph;
mod handles;
pub mod intrinsic;
mod op;
mod parse;
pub mod replace;
pub mod rewrite;
pub mod tensor_map;
mod text;
mod types;
mod verify;

pub use builder::Builder;
pub use coefficients::COEFFICIENTS;
use cranelift_entity::{EntityRef, EntitySet};
pub use device_model::DeviceModel;
pub use function::{BlockData, Def, Edge, Function, InstData, SlotData, Terminator, Values};
pub use handles::{Block, Inst, Routine, Slot, Table, Value, Var};
pub use intrinsic::{Intrinsic, RoutineData};
pub use op::{
    Access, Asynchrony, Atomic, Binary, Collective, Cond, Convert, Hint, Index, Op, Order, Probe,
    Requirement, Round, Skip, Space, Special, Unary,
};
pub use parse::ParseError;
pub use types::{Scalar, Type};
pub use verify::{is_verifying, verify};

/// Collects handles into a set.
pub fn set_of<K: EntityRef>(keys: impl IntoIterator<Item = K>) -> EntitySet<K> {
    let mut set = EntitySet::new();
    set.extend(keys);
    set
}
