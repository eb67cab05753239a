//! Analyses and transformations of the IR, one in each file. [`pipeline`](crate::pipeline) lists
//! them in order.

mod addresses;
pub mod annotate;
pub mod cfg;
pub mod chains;
pub mod contract;
pub(crate) mod cycles;
pub mod dead;
pub mod dominators;
pub mod expand;
pub mod flow;
pub mod flushing;
pub mod induction;
mod linear;
pub mod locals;
pub mod loops;
pub mod matrices;
pub mod nans;
pub mod neighbours;
pub mod number;
pub mod promote;
pub mod reducible;
pub mod replace;
pub mod rewrite;
mod simplify;
pub mod specialise;
pub mod ssa;
#[cfg(test)]
mod tests;
pub mod windows;

use cranelift_entity::{EntityRef, EntitySet};

/// Collects handles into a set.
pub(crate) fn set_of<K: EntityRef>(keys: impl IntoIterator<Item = K>) -> EntitySet<K> {
    let mut set = EntitySet::new();
    set.extend(keys);
    set
}
