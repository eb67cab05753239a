//! What all the stand-ins for NVIDIA's libraries share.
//!
//! A library is an [`Api`]: a table of [`routines!`]. A row's handler serves a whole family of
//! functions, since each of its [`Param`]s reads as many C arguments as the family's [`Form`] has.
//! The handler checks them, describes its operands as [`Matrix`]es, and gives a closure to a
//! [`Queue`]. That runs in stream order, with a [`View`] of each operand.

mod api;
pub mod blas;
mod buffer;
mod call;
mod convert;
mod host;
mod matrix;
mod operand;
mod params;
mod queue;
pub mod session;
mod team;
mod types;
mod view;

pub use api::{Api, Bound, Routine, StandIn, Statuses, last_error, set_last_error};
pub use buffer::{Buffer, Staged};
pub use call::{Answer, Call, Form, Handler, Param, Release};
pub use convert::copy;
pub use faer::Par;
pub use host::host;
pub use matrix::{Matrix, Op, Pointer, Spacing};
pub use operand::{Claims, Coefficient, Member, Operand, Use};
pub use params::{
    Array, Dim, Handle, Hint, Int, Object, Out, Scratch, Skip, Text, create, destroy, property,
    version,
};
pub use queue::{Cost, Queue};
pub use rouge_host::{Access, Device, Error, Identity, Machine, Result, Status, Wait};
pub use team::{for_each, for_each_chunk, map, threads, try_for_each, vectorised};
pub use types::{Complex, Element, ONE, Real, Scalar, Type, Value, ZERO};
pub use view::View;
