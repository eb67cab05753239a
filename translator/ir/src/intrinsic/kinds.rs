//! The intrinsics, their operands and their names.

use std::fmt;

use crate::Binary;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

use super::external::External;
use super::form::Form;
use super::{matrix, texture};
use crate::Scalar;

/// Each variant's comment starts with `(arguments) -> results`. Addresses are generic.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Intrinsic {
    /// `(sources.., carry?) -> results.., carry?`: an instruction that only computes.
    Compute(Form),
    /// `() -> x`: a special register that only the device knows.
    Register(Register),
    /// `(words..) -> words.., failed`: a function that the driver provides. Each parameter and
    /// result is one value for every 8 bytes.
    External(External),
    /// `(to, from, bytes) -> ()`.
    Copy,
    /// `(to, from, bytes, flips, rounds) -> ()`: a row of a tensor copy. Each line goes to its
    /// offset xor `flips`, and each word may be rounded to `tf32`.
    CopyRow,
    /// `(address) -> bias`: what to add to this one address, where not all have the same bias.
    Translate,
    /// An indivisible access to 16 bytes, which travel as two halves.
    Wide(WideAccess),
    /// `(handle, ..) -> x.., failed`: as its [`texture::Form`] says.
    Texture(texture::Instruction),
    /// `(mask, x) -> b32`: the lanes that have the same `x`.
    MatchAny,
    /// `(mask, x) -> b32`: the mask if all its lanes have the same `x`, and else zero.
    MatchAll,
    /// `(mask, b32) -> b32`.
    Redux(Redux),
    /// `(mask, sources..) -> registers..`: as its [operands](matrix::Instruction::operands) say.
    Matrix(Box<matrix::Instruction>),
    /// `(mask, sources..) -> registers..`.
    MatrixBatch(matrix::Batch),
    /// `(id, count, pred?) -> x?`: a barrier with a thread count, which is zero for the whole
    /// block.
    Barrier(BarrierAction),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString)]
pub enum Register {
    /// Cycles, which on a CPU are nanoseconds.
    #[strum(to_string = "%clock64")]
    Clock,
    #[strum(to_string = "%globaltimer")]
    Timer,
    /// It alone has an argument: its number.
    #[strum(to_string = "%envreg")]
    Env,
    #[strum(to_string = "%gridid")]
    GridId,
    #[strum(to_string = "%current_graph_exec")]
    CurrentGraph,
    #[strum(to_string = "%smid")]
    SmId,
    #[strum(to_string = "%nsmid")]
    SmCount,
    #[strum(to_string = "%cluster_nctaid.x")]
    ClusterWidth,
    #[strum(to_string = "%cluster_nctaid.y")]
    ClusterHeight,
    #[strum(to_string = "%cluster_nctaid.z")]
    ClusterDepth,
    #[strum(to_string = "%cluster_ctarank")]
    ClusterRank,
    /// The generic address of the block's shared window, in a form that no pass sees through.
    #[strum(to_string = "%shared_window")]
    SharedWindow,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString)]
pub enum WideAccess {
    /// `(address) -> x`.
    #[strum(to_string = "ld.b128")]
    Load,
    /// `(address, x) -> ()`.
    #[strum(to_string = "st.b128")]
    Store,
    /// `(address, x) -> old`.
    #[strum(to_string = "atom.exch.b128")]
    Exchange,
    /// `(address, expected, new) -> old`.
    #[strum(to_string = "atom.cas.b128")]
    CompareExchange,
}

/// How `redux.sync` combines its lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString)]
pub enum Redux {
    #[strum(to_string = "add.u32")]
    AddU,
    #[strum(to_string = "add.s32")]
    AddS,
    #[strum(to_string = "min.u32")]
    MinU,
    #[strum(to_string = "min.s32")]
    MinS,
    #[strum(to_string = "max.u32")]
    MaxU,
    #[strum(to_string = "max.s32")]
    MaxS,
    #[strum(to_string = "and.b32")]
    And,
    #[strum(to_string = "or.b32")]
    Or,
    #[strum(to_string = "xor.b32")]
    Xor,
}

impl Redux {
    pub fn operation(self) -> Binary {
        match self {
            Redux::AddU | Redux::AddS => Binary::Add,
            Redux::MinU => Binary::MinU,
            Redux::MaxU => Binary::MaxU,
            Redux::MinS => Binary::MinS,
            Redux::MaxS => Binary::MaxS,
            Redux::And => Binary::And,
            Redux::Or => Binary::Or,
            Redux::Xor => Binary::Xor,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum BarrierAction {
    Sync,
    /// Arrives, and does not wait.
    Arrive,
    /// The reductions, over each thread's predicate.
    Popc,
    And,
    Or,
}

/// Its name in PTX, as messages and profiles show it. A batch goes by its first instruction.
impl fmt::Display for Intrinsic {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Intrinsic::Compute(form) => form.fmt(f),
            Intrinsic::Register(register) => register.fmt(f),
            Intrinsic::External(external) => external.symbol.fmt(f),
            Intrinsic::Copy => f.write_str("cp.bytes"),
            Intrinsic::CopyRow => f.write_str("cp.row"),
            Intrinsic::Translate => f.write_str("address translation"),
            Intrinsic::Wide(access) => access.fmt(f),
            Intrinsic::Texture(instruction) => instruction.mnemonic.fmt(f),
            Intrinsic::MatchAny => f.write_str("match.any"),
            Intrinsic::MatchAll => f.write_str("match.all"),
            Intrinsic::Redux(redux) => write!(f, "redux.{redux}"),
            Intrinsic::Matrix(instruction) => instruction.mnemonic.fmt(f),
            Intrinsic::MatrixBatch(batch) => {
                batch.steps.first().map_or(Ok(()), |step| step.instruction.mnemonic.fmt(f))
            }
            Intrinsic::Barrier(action) => write!(f, "barrier.{action}"),
        }
    }
}

/// An intrinsic as a function uses it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RoutineData {
    pub intrinsic: Intrinsic,
    pub args: Vec<Scalar>,
    pub results: Vec<Scalar>,
}

impl RoutineData {
    /// Its form, if it only computes.
    pub fn form(&self) -> Option<&Form> {
        if let Intrinsic::Compute(form) = &self.intrinsic { Some(form) } else { None }
    }
}
