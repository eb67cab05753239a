//! Conditional nodes, and the variables by which kernels steer them.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::RwLock;

use super::Graph;
use crate::{Result, Status, unique_id};

/// By handle. A kernel's handle is looked up, and never followed.
static VARIABLES: RwLock<BTreeMap<u64, Weak<Variable>>> = RwLock::new(BTreeMap::new());

/// What a `CUgraphConditionalHandle` names. The engine orders its writes and reads.
pub struct Variable {
    handle: u64,
    pub(super) graph: Weak<Graph>,
    /// Its value at the start of each launch, if it has one.
    default: Option<u32>,
    value: AtomicU32,
    /// Whether a node reads it. One must, and only one may.
    claimed: AtomicBool,
}

impl Variable {
    /// A new variable of `graph`.
    pub fn new(graph: &Arc<Graph>, default: Option<u32>) -> Arc<Variable> {
        let (value, claimed) = Default::default();
        let variable = Arc::new(Variable {
            handle: unique_id(),
            graph: Arc::downgrade(graph),
            default,
            value,
            claimed,
        });
        VARIABLES.write().insert(variable.handle, Arc::downgrade(&variable));
        graph.state.lock().variables.push(variable.clone());
        variable
    }

    /// The variable with this handle.
    pub fn find(handle: u64) -> Option<Arc<Variable>> {
        VARIABLES.read().get(&handle)?.upgrade()
    }

    pub fn handle(&self) -> u64 {
        self.handle
    }

    pub(crate) fn set(&self, value: u32) {
        self.value.store(value, Relaxed);
    }

    /// Gives it its default value.
    pub(super) fn reset(&self) {
        self.default.into_iter().for_each(|value| self.set(value));
    }

    pub(super) fn claim(&self) -> Result {
        Status::InvalidValue.unless(!self.claimed.swap(true, Relaxed))
    }

    pub(super) fn is_claimed(&self) -> bool {
        self.claimed.load(Relaxed)
    }
}

impl Drop for Variable {
    fn drop(&mut self) {
        VARIABLES.write().remove(&self.handle);
    }
}

/// Numbered as in `CUgraphConditionalNodeType`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConditionalKind {
    /// The first body if the value is not zero, and else any second.
    If,
    /// The body, for as long as the value is not zero.
    While,
    /// The body with the value's number, if there is one.
    Switch,
}

#[derive(Clone)]
pub struct Conditional {
    pub(super) variable: Arc<Variable>,
    pub(super) kind: ConditionalKind,
    pub(super) bodies: Arc<[Arc<Graph>]>,
    /// The address of each body, in a row that lasts as long as they do.
    addresses: Arc<[usize]>,
}

impl Conditional {
    /// One with `count` empty bodies.
    pub fn new(variable: Arc<Variable>, kind: ConditionalKind, count: u32) -> Result<Conditional> {
        let most = match kind {
            ConditionalKind::If => 2,
            ConditionalKind::While => 1,
            ConditionalKind::Switch => 1 << 20,
        };
        Status::InvalidValue.unless((1..=most).contains(&count))?;
        let bodies: Arc<[_]> = (0..count).map(|_| Graph::new()).collect();
        let addresses = bodies.iter().map(|body| Arc::as_ptr(body).addr()).collect();
        Ok(Conditional { variable, kind, bodies, addresses })
    }

    pub fn variable(&self) -> &Variable {
        &self.variable
    }

    pub fn kind(&self) -> ConditionalKind {
        self.kind
    }

    pub fn bodies(&self) -> &[Arc<Graph>] {
        &self.bodies
    }

    pub fn body_addresses(&self) -> &[usize] {
        &self.addresses
    }

    /// The number of the body to run now, which may be past the last.
    pub(super) fn choose(&self, has_run: bool) -> Option<usize> {
        let value = self.variable.value.load(Relaxed) as usize;
        match self.kind {
            ConditionalKind::While => (value != 0).then_some(0),
            _ if has_run => None,
            ConditionalKind::If => Some(usize::from(value == 0)),
            ConditionalKind::Switch => Some(value),
        }
    }
}
