//! CUDA graphs.
//!
//! A [`Graph`] is nodes, each an [`Operation`], and the edges between them. It is built by hand or
//! by [`capture`], and only describes work. An [`Instance`] holds a snapshot of one, and a launch
//! turns that into the engine's tasks, so branches run side by side.

pub mod capture;
mod condition;
mod dot;
mod instance;
pub mod memory;
mod operation;
mod plan;
mod run;
mod structure;
mod update;
mod user_object;

pub use condition::{Conditional, ConditionalKind, Variable};
pub use instance::{Instance, InstanceFlags};
pub use operation::{Description, KernelNode, NodeKind, Operation};
pub use plan::{Flaw, Refusal};
pub(crate) use run::Run;
pub use structure::{Edge, EdgeData, Graph, Neighbour, Node};
pub use update::Mismatch;
pub use user_object::UserObject;
