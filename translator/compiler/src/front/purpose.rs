//! What a kernel is translated for, and the tables that say what its probes then mean.

use rouge_ir::Space;
use rouge_ptx::{FunctionId, RegisterId, Symbol, VariableId};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Run,
    /// With the sanitizer's redzones and debug information, for the vectoriser alone.
    Check,
    /// With a probe for each thing that is [`Counted`], for strands of whole warps.
    Count,
    /// With a probe for each [`Event`] that the program's [`Watchlist`] asks for, for the
    /// interpreter.
    Debug,
}

/// What a probe stands for. That of an access has the address as its operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counted {
    /// Its line of PTX.
    pub line: u32,
    pub operation: Operation,
    pub space: Space,
    /// The bytes for each lane.
    pub size: u32,
    /// The lanes that give an address, if it moves matrices.
    pub rows: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Operation {
    Load,
    Store,
    Atomic,
    Branch,
    /// The branch of the site before it is taken.
    Taken,
}

/// What a debugger wants to hear of.
#[derive(Debug, Default)]
pub struct Watchlist {
    /// Any other function runs unseen.
    pub functions: FxHashMap<FunctionId, Watched>,
    pub variables: Vec<VariableId>,
}

#[derive(Debug, Default)]
pub struct Watched {
    /// The debugger's number for it.
    pub number: u32,
    /// The indices of the statements that start its steps, in ascending order.
    pub steps: Vec<usize>,
    /// The first step after those that only store its parameters.
    pub first_step: usize,
    pub values: Vec<Watch>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Watch {
    Register(RegisterId),
    /// The generic address of a variable or a parameter.
    Address(Symbol),
}

/// What a probe tells a debugger. Its site is a number for this.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// The function with this number starts.
    Enter(u32),
    /// The step with this index comes next.
    Step(u32),
    /// The operand is the function's value with this index.
    Value(u32),
    /// The operand is the generic address of the variable with this index.
    Variable(u32),
    /// The function ends. The operand is its result, if that is one word.
    Leave,
    Exit,
    /// `brkpt`
    Break,
}

impl Event {
    fn all(index: u32) -> [Event; 7] {
        use Event::*;
        [Enter(index), Step(index), Value(index), Variable(index), Leave, Exit, Break]
    }

    pub fn site(self) -> u32 {
        use Event::*;
        let index = if let Enter(it) | Step(it) | Value(it) | Variable(it) = self { it } else { 0 };
        index * 8 + Event::all(index).iter().take_while(|&&it| it != self).count() as u32
    }

    pub fn at(site: u32) -> Event {
        Event::all(site / 8)[site as usize % 8]
    }
}
