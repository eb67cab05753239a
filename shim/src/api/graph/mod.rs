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

use rouge_device::graph::{Graph, Instance, Node, UserObject};

handled!(Graph => InvalidValue, Node => InvalidValue);
handled!(Instance => InvalidValue, UserObject => InvalidValue);

subjects!(any_node, capture, copy, edges, instance, kernel, memory, nodes, whole);
