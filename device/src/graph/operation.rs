//! What a node does. An operation is checked when it is made, and is cheap to clone.

use std::any::Any;
use std::sync::Arc;

use super::memory::Allocation;
use super::{Conditional, Graph};
use crate::memory::Transfer;
use crate::{
    Address, Command, Event, HostFunction, Launch, LaunchAttributes, LaunchConfig, Result, Status,
};

/// Parameters in the form in which the program gave them, kept only to be read back.
pub type Description = Arc<dyn Any + Send + Sync>;

#[derive(Clone)]
pub enum Operation {
    Empty,
    Kernel(KernelNode),
    /// A copy or a fill. One that was captured has no description.
    Transfer(Transfer, Option<Description>),
    Host(HostFunction, Description),
    /// Writes of words and waits for them, in order.
    Batch(Arc<[Command]>, Description),
    Child(Arc<Graph>),
    Record(Arc<Event>),
    Wait(Arc<Event>),
    Allocate(Arc<Allocation>),
    Free(Arc<Allocation>),
    Conditional(Conditional),
}

/// Numbered as in `CUgraphNodeType`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeKind {
    Kernel = 0,
    Copy = 1,
    Fill = 2,
    Host = 3,
    Child = 4,
    Empty = 5,
    Wait = 6,
    Record = 7,
    Allocate = 10,
    Free = 11,
    Batch = 12,
    Conditional = 13,
}

impl NodeKind {
    /// The kind with this number.
    pub fn from_code(code: u32) -> Option<NodeKind> {
        use NodeKind::*;
        let all = [
            Kernel,
            Copy,
            Fill,
            Host,
            Child,
            Empty,
            Wait,
            Record,
            Allocate,
            Free,
            Batch,
            Conditional,
        ];
        all.into_iter().find(|&kind| kind as u32 == code)
    }

    /// Whether a GPU can run it without the host: in a conditional node, or launched by a kernel.
    pub(super) fn is_self_contained(self) -> bool {
        use NodeKind::*;
        matches!(self, Kernel | Copy | Fill | Child | Empty | Conditional)
    }
}

impl Operation {
    pub fn kind(&self) -> NodeKind {
        match self {
            Operation::Empty => NodeKind::Empty,
            Operation::Kernel(_) => NodeKind::Kernel,
            Operation::Transfer(transfer, _) if transfer.pattern().is_some() => NodeKind::Fill,
            Operation::Transfer(..) => NodeKind::Copy,
            Operation::Host(..) => NodeKind::Host,
            Operation::Batch(..) => NodeKind::Batch,
            Operation::Child(_) => NodeKind::Child,
            Operation::Record(_) => NodeKind::Record,
            Operation::Wait(_) => NodeKind::Wait,
            Operation::Allocate(_) => NodeKind::Allocate,
            Operation::Free(_) => NodeKind::Free,
            Operation::Conditional(_) => NodeKind::Conditional,
        }
    }

    /// The graphs that it owns.
    pub fn graphs(&self) -> &[Arc<Graph>] {
        match self {
            Operation::Child(graph) => std::slice::from_ref(graph),
            Operation::Conditional(conditional) => &conditional.bodies,
            _ => &[],
        }
    }

    /// What a node that does this would do, given the parameters of `other`.
    pub(super) fn with_parameters_of(&self, other: Operation) -> Result<Operation> {
        Status::InvalidValue.unless(self.kind() == other.kind())?;
        match (self, other) {
            (Operation::Kernel(old), Operation::Kernel(new)) => {
                let launch = cooperating(&new.launch, old.launch.config().cooperative)?;
                let attributes = old.attributes.clone();
                Ok(Operation::Kernel(KernelNode { attributes, ..KernelNode::new(launch) }))
            }
            (Operation::Allocate(_) | Operation::Free(_) | Operation::Conditional(_), _) => {
                Err(Status::InvalidValue.into())
            }
            (_, other) => Ok(other),
        }
    }
}

#[derive(Clone)]
pub struct KernelNode {
    launch: Arc<Launch>,
    /// Where each argument is, within the launch.
    arguments: Arc<[Address]>,
    pub attributes: LaunchAttributes,
}

impl KernelNode {
    pub fn new(launch: Arc<Launch>) -> KernelNode {
        let places = launch.function().kernel().signature().params.iter();
        let start = launch.arguments().as_ptr() as Address;
        let arguments = places.map(|place| start + place.start as Address).collect();
        KernelNode { launch, arguments, attributes: LaunchAttributes::new() }
    }

    pub fn launch(&self) -> &Arc<Launch> {
        &self.launch
    }

    /// The address of each argument. All stay put until the node is changed.
    pub fn arguments(&self) -> &[Address] {
        &self.arguments
    }

    /// Says whether all its blocks must be resident together.
    pub fn set_cooperative(&mut self, cooperative: bool) -> Result {
        let launch = cooperating(&self.launch, cooperative)?;
        *self = KernelNode {
            attributes: std::mem::take(&mut self.attributes),
            ..KernelNode::new(launch)
        };
        Ok(())
    }
}

fn cooperating(launch: &Arc<Launch>, cooperative: bool) -> Result<Arc<Launch>> {
    if launch.config().cooperative == cooperative {
        return Ok(launch.clone());
    }
    let config = LaunchConfig { cooperative, ..*launch.config() };
    Launch::new(launch.function().clone(), config, launch.arguments().to_vec())
}
