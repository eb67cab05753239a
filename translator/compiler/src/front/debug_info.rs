//! What the front end does differently for a kernel that the sanitizer will instrument.
//!
//! It keeps, as a [`Hint`], the modifiers that make no difference to running an instruction here.
//! It tells apart the copies of an inlined line, so that a report can name the callers.
//! And it puts redzones between the shared variables, so that an overflow of one misses the others.

use std::ops::Range;

use rouge_ir::abi::RESERVED_AREAS;
use rouge_ir::{Asynchrony, DeviceModel, Hint};
use rouge_ptx::{Instruction, RegisterId, Variable};
use serde::{Deserialize, Serialize};

use super::syntax::literal;

/// The most room between two shared variables.
const MAX_ZONE: u32 = 17 << 10;
/// What a variable is aligned to if there is room. Code that swizzles addresses may count on it.
const GENEROUS_ALIGN: u32 = 1024;

/// What ties a kernel's IR to its source.
#[derive(Clone, Debug, Default)]
pub struct DebugInfo {
    /// What the lines of its instructions stand for, from line 1.
    pub origins: Vec<Origin>,
    /// The shared variables, in ascending order.
    pub shared: Vec<SharedVariable>,
    /// Where dynamic shared memory starts.
    pub dynamic_shared: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SharedVariable {
    pub name: String,
    pub range: Range<u32>,
}

/// A line of PTX, in one copy of its function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub line: u32,
    /// The origin of the call that this copy is inlined at, or zero.
    pub call: u32,
}

/// What a variable counts, for the check of [accumulators](super::accumulators).
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Counter {
    Committed,
    Completed,
    /// The group of a frame's register.
    Group(usize, RegisterId),
}

/// The hint that an instruction needs, if any. `has_fence` is true of a kernel with a fence.
pub fn hint(instruction: &Instruction, has_fence: bool) -> Option<Hint> {
    let has = |words: &[&str]| instruction.modifiers().any(|word| words.contains(&word));
    let (within_block, system) = (has(&["cta", "cluster"]), has(&["sys"]));
    let hint = match instruction.opcode() {
        "fence" | "membar" => {
            let releases = !has(&["proxy", "mbarrier_init", "acquire"]);
            Hint { releases, within_block, system, ..Hint::default() }
        }
        "ld" | "st" | "atom" | "red" => {
            // Before PTX had memory orders, code used a fence and accesses that skip L1.
            let strong = has_fence && has(&["cg", "wt"]);
            let releases = has(&["release", "acq_rel"]);
            Hint { releases, within_block, strong, system, ..Hint::default() }
        }
        "barrier" => Hint { unaligned: !has(&["aligned"]), ..Hint::default() },
        "cp" => Hint { asynchrony: asynchrony(instruction), ..Hint::default() },
        _ => Hint::default(),
    };
    (hint != Hint::default()).then_some(hint)
}

/// Bulk groups hold only copies out of shared memory, which are not followed.
fn asynchrony(copy: &Instruction) -> Asynchrony {
    let has = |word| copy.modifiers().any(|it| it == word);
    match () {
        _ if has("mbarrier::complete_tx::bytes") => Asynchrony::Copy,
        _ if has("bulk") => Asynchrony::None,
        _ if has("commit_group") => Asynchrony::Commit,
        _ if has("wait_all") => Asynchrony::WaitAll,
        _ if has("wait_group") => Asynchrony::Wait(groups_left(copy)),
        _ => Asynchrony::Copy,
    }
}

/// How many groups a `wait_group` does not wait for.
pub fn groups_left(wait: &Instruction) -> u8 {
    wait.operands.first().and_then(literal).unwrap_or(0).clamp(0, u8::MAX.into()) as u8
}

/// Gives new offsets to shared variables that take `size` bytes, and to the dynamic part after
/// them.
pub fn add_redzones<'a>(
    model: &DeviceModel,
    variables: impl ExactSizeIterator<Item = (&'a Variable, &'a mut u32)>,
    size: u32,
    dynamic_align: u32,
) -> DebugInfo {
    let spare = RESERVED_AREAS[0] - size.max(model.shared_per_sm);
    let zone = (spare / (variables.len() as u32 + 2)).min(MAX_ZONE);
    let mut shift = 0;
    // A variable moves by a multiple of its alignment, and by no less than the one before it.
    let mut moved = |offset: u32, align: u32| {
        let generous = align.max(if zone > 2 * GENEROUS_ALIGN { GENEROUS_ALIGN } else { 1 });
        let start = ((offset + shift + zone) / generous * generous)
            .max((offset + shift).next_multiple_of(align));
        shift = start - offset;
        start
    };
    let mut shared = Vec::new();
    for (variable, offset) in variables {
        *offset = moved(*offset, variable.align as u32);
        let range = *offset..*offset + variable.size as u32;
        shared.push(SharedVariable { name: variable.name.clone(), range });
    }
    DebugInfo { shared, dynamic_shared: moved(size, dynamic_align), origins: Vec::new() }
}
