//! Analyses and transformations of the IR, one in each file. [`pipeline`](crate::pipeline) lists
//! them in order.

pub mod cfg;
pub mod dead;
pub mod dominators;
pub mod reducible;
pub mod replace;
pub mod ssa;

use cranelift_entity::{EntityRef, EntitySet};

/// Collects handles into a set.
pub(crate) fn set_of<K: EntityRef>(keys: impl IntoIterator<Item = K>) -> EntitySet<K> {
    let mut set = EntitySet::new();
    set.extend(keys);
    set
}
