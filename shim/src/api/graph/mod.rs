//! Graphs, and stream capture.
//!
//! A node, or a graph within another, gets its handle when the program is first shown it, and loses
//! it when its owner is destroyed.

#[macro_use]
mod nodes;
mod any_node;
mod capture;
mod copy;
mod edges;
mod instance;
mod kernel;
mod memory;
mod whole;

pub use nodes::{batch_operation, host_operation};
use rouge_device::graph::{Graph, Instance, Node, UserObject};

use crate::ffi::Forms;

handled!(Graph => InvalidValue, Node => InvalidValue);
handled!(Instance => InvalidValue, UserObject => InvalidValue);

/// The implementation of the function with this name.
pub(super) fn find(name: &str) -> Option<Forms> {
    let parts = [
        any_node::find,
        capture::find,
        copy::find,
        edges::find,
        instance::find,
        kernel::find,
        memory::find,
        nodes::find,
        whole::find,
    ];
    parts.into_iter().find_map(|find| find(name))
}
