//! From PTX to running blocks.
//!
//! A [`Library`] and its [`Kernel`]s belong to no context, and hold the code. A [`Module`] and its
//! [`Function`]s are the same in one context, and hold the variables. A [`Launch`] is a function
//! with its arguments, checked and compiled, and a [`Grid`] is one run of that.

mod children;
mod cluster;
mod conditional;
mod counters;
mod diagnosis;
mod family;
mod function;
mod grid;
mod host;
mod launch;
mod library;
mod linker;
mod module;
mod observer;
mod runner;
mod shares;
mod textures;
mod tiering;
mod variables;
mod variant;

pub use conditional::ConditionalHandle;
pub use function::{Function, FunctionAttribute, FunctionAttributes};
pub(crate) use grid::Grid;
pub(crate) use host::GraphRun;
pub use launch::{Launch, LaunchConfig};
pub use library::{Kernel, Library};
pub use linker::Linker;
pub use module::{Module, Variable};
pub(crate) use textures::Textures;
pub use tiering::Compiler;
pub(crate) use tiering::hand_over_compilations;
