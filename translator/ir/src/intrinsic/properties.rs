//! All that the passes, the vectoriser and the sanitizer need to know of an intrinsic.

use super::external::{DeviceCall, Library};
use super::footprint::{Action, Extent, Footprint};
use super::kinds::Intrinsic::{self, *};
use super::kinds::{
    Register::{Clock, Timer},
    WideAccess,
};
use crate::{Collective, Op, Routine};

/// Which threads run an intrinsic together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Thread,
    /// The lanes of its member mask, which may reach it at different instructions.
    Members,
    /// A whole warp, which the program promises is at one instruction (`.aligned`).
    Warp,
    Block,
}

/// What an intrinsic does beyond computing its results from its arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effects {
    None,
    /// It reads what no thread of the launch can change.
    ReadsInvariant,
    /// A loop around it may end through time alone.
    ReadsClock,
    /// It may see or change what other threads do.
    Communicates,
    /// The same, and it may free memory.
    Frees,
}

impl Intrinsic {
    pub fn scope(&self) -> Scope {
        match self {
            Compute(_) | Register(_) | External(_) | Copy | Wide(_) | Texture(_) => Scope::Thread,
            CopyRow | Translate => Scope::Thread,
            MatchAny | MatchAll | Redux(_) => Scope::Members,
            Matrix(_) | MatrixBatch(_) => Scope::Warp,
            Barrier(_) => Scope::Block,
        }
    }

    pub fn effects(&self) -> Effects {
        match self {
            Compute(_) | Translate => Effects::None,
            Register(Clock | Timer) => Effects::ReadsClock,
            Register(_) => Effects::ReadsInvariant,
            Texture(instruction) if !instruction.form.writes() => Effects::ReadsInvariant,
            External(external)
                if let Library::Free | Library::Device(DeviceCall::Free) = external.function =>
            {
                Effects::Frees
            }
            Texture(_) | External(_) | Copy | CopyRow | Wide(_) | Barrier(_) => {
                Effects::Communicates
            }
            MatchAny | MatchAll | Redux(_) | Matrix(_) | MatrixBatch(_) => Effects::Communicates,
        }
    }

    /// The memory that it reaches through its arguments, where they tell how much.
    pub fn footprints(&self) -> Vec<Footprint> {
        let copied = |address, action| Footprint { address, action, extent: Extent::Counted(2) };
        match self {
            Copy | CopyRow => vec![copied(1, Action::Read), copied(0, Action::Write)],
            Wide(access) => {
                let action = match access {
                    WideAccess::Load => Action::Read,
                    WideAccess::Store => Action::Write,
                    WideAccess::Exchange => Action::Exchange,
                    WideAccess::CompareExchange => Action::Update,
                };
                vec![Footprint { address: 0, action, extent: Extent::Atomic(16) }]
            }
            Matrix(instruction) => Vec::from_iter(instruction.footprint(|at| at + 1)),
            MatrixBatch(batch) => batch.footprints().collect(),
            Compute(_) | Register(_) | External(_) | Texture(_) | Translate => Vec::new(),
            MatchAny | MatchAll | Redux(_) | Barrier(_) => Vec::new(),
        }
    }

    /// The operation by which a function runs it.
    pub fn op(&self, routine: Routine) -> Op {
        match self.scope() {
            Scope::Thread if self.effects() == Effects::None => Op::Pure(routine),
            Scope::Thread => Op::Effect(routine),
            Scope::Members => Op::Warp(Collective::Routine(routine)),
            Scope::Warp => Op::Warp(Collective::Aligned(routine)),
            Scope::Block => Op::Barrier(routine),
        }
    }
}
