//! The operations. [`eval`](super::eval) gives the arithmetic its exact meaning.

use serde::{Deserialize, Serialize};
use strum::EnumIter;

use crate::{Routine, Scalar, Slot, Table, Var};

/// What an instruction does. Each variant's comment starts with `(arguments) -> results`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    // Arithmetic, at both levels and lane by lane. None of it can trap.
    /// `() -> x`: these bits, in every lane.
    Const(u64),
    /// `() -> x`: a register that was never written. Any bits will do.
    Undef,
    /// `(x) -> y`, of one type.
    Unary(Unary),
    /// `(x, y) -> z`, all of one type.
    Binary(Binary),
    /// `(x, y) -> pred`.
    Compare(Cond),
    /// `(x) -> y`, between the sizes that the two types give.
    Convert(Convert),
    /// `(x, y, z) -> x * y + z`, rounded once.
    Fma,
    /// `(pred, x, y) -> x or y`. The predicate has as many lanes as the result.
    Select,
    /// `(x, sources..) -> y`: `x`, but with a GPU's choice of NaN.
    ///
    /// Float arithmetic may give *any* NaN, so its result may be looked at as bits only after this.
    /// In 32 bits there are no sources, and the NaN is `7fffffff`. In 64 bits it is the first NaN
    /// among the sources, quieted, or else `fff8000000000000`.
    FixNan,
    /// `(b32) -> b64`: that row of [`COEFFICIENTS`](crate::COEFFICIENTS), or the last.
    Coefficients,

    // Memory, at both levels.
    /// `(address) -> x..`: one result for each element of a `.v2` or `.v4`, zero-extended.
    /// In lane IR there is one result, whose lanes come from consecutive elements.
    Load(Access),
    /// `(address, x..) -> ()`: the reverse of a load, with truncation.
    Store(Access),
    /// `(address, x) -> old`, or `(address, expected, new) -> old`. Scalar, sequentially
    /// consistent.
    Atomic(Atomic, Access),
    /// `() -> ()`: orders this thread's accesses as other blocks and the host see them.
    Fence,

    // Thread IR only.
    /// `() -> ()`: orders this thread's accesses as its own block sees them. One worker runs a
    /// whole block, so it costs nothing, but a loop with one may be waiting for another thread.
    BlockFence,
    /// `() -> x`: reads a variable. SSA construction removes these.
    Get(Var),
    /// `(x) -> ()`: writes a variable.
    Set(Var),
    /// `() -> b32`, except for [`Special::Bias`].
    Special(Special),
    /// `() -> b64`: the address of the module's global variable with this index.
    Symbol(u32),
    /// `() -> b32`: a slot's address in [`Space::Local`].
    Slot(Slot),
    /// `(b32) -> b64`: the generic address of an address in this window.
    ToGeneric(Space),
    /// `(b64) -> b32`: the reverse.
    FromGeneric(Space),
    /// `(b64) -> pred`: whether a generic address lies in this window.
    InSpace(Space),
    /// `(x..) -> y..`: an intrinsic that only computes.
    Pure(Routine),
    /// `(x..) -> y..`: any other intrinsic of one thread, such as `vprintf`.
    Effect(Routine),
    /// `(member mask, x..) -> y..`: waits for the mask's lanes that have not exited.
    Warp(Collective),
    /// `() -> b32`: the lanes of this warp that are here together.
    ActiveMask,
    /// `() -> ()`: waits for every thread of the block that has not exited.
    Sync,
    /// `(x..) -> y..`: a barrier with a count, which the runtime keeps.
    Barrier(Routine),
    /// `() -> ()`: the block's other threads that are on their way here catch up, before any goes
    /// on.
    /// Unlike a barrier it waits for none that is held elsewhere, and the sanitizer ignores it.
    Cut,
    /// `() -> ()`: stands for an inlined call, across which ptxas fuses no product. The pass
    /// `contract` removes it.
    ContractionBarrier,
    /// `(x, bound) -> ()`: the block faults unless `x < bound`, unsigned. All threads have one
    /// bound.
    Require(Requirement),
    /// `() -> ()`: what the checker must know of the instruction on its line. It becomes probes.
    Hint(Hint),
    /// `(x..) -> ()`: tells the checker that the thread is here. It changes nothing.
    Probe(Probe),

    // Lane IR only. A mask is a vector of predicates; memory is not touched for a lane that is off.
    /// `(scalar) -> vector`.
    Splat,
    /// `() -> vector`: a constant for each lane.
    Lanes(Table),
    /// `(x..) -> y`: the table picks each lane from the arguments, laid end to end.
    /// The arguments have one type, and they and the result may have any number of lanes, or one.
    /// Of a mask, only an aligned run of four or more lanes may be picked.
    Shuffle(Table),
    /// `(vector, b32 indices) -> vector`: lane `i` is `vector[indices[i]]`. Indices are in range.
    Permute,
    /// `(mask) -> pred`: whether any lane is on.
    Any,
    /// `(mask) -> b64`: lane `i` as bit `i`.
    MaskToBits,
    /// `(b64) -> mask`: the reverse. Spare bits are ignored.
    BitsToMask,
    /// `(address, mask) -> vector`: a load. A lane that is off gets any bits.
    MaskedLoad(Access),
    /// `(address, vector, mask) -> ()`.
    MaskedStore(Access),
    /// `(base, indices, mask) -> vector`: each lane loads from its own address.
    Gather(Access, Index),
    /// `(address) -> ()`: a hint that a cache line will be wanted. It never faults.
    Prefetch(Access),
    /// `(function address, scalar..) -> scalar?`: calls a C function, which may touch any memory.
    Call,
    /// `(context) -> b32`: runs the part of the function with this index, and gives its status.
    CallPart(u32),
}

impl Op {
    /// Whether the results depend on the arguments alone, so that it may be merged or moved.
    pub fn is_pure(self) -> bool {
        match self {
            Op::Load(access) => access.order == Order::Constant,
            Op::Get(_) | Op::ActiveMask | Op::MaskedLoad(_) | Op::Gather(..) => false,
            _ => !self.has_effect(),
        }
    }

    /// Whether it must be kept when its results are unused.
    pub fn has_effect(self) -> bool {
        use Op::*;
        match self {
            Load(access) => access.order == Order::Volatile,
            Store(_) | MaskedStore(_) | Atomic(..) | Fence | Prefetch(_) => true,
            Set(_) | Effect(_) | Warp(_) | Sync | Barrier(_) | Call | CallPart(_) => true,
            Cut | ContractionBarrier | Require(_) | Hint(_) | Probe(_) | BlockFence => true,
            _ => false,
        }
    }

    /// Whether it is arithmetic on its arguments, which means the same in any number of lanes.
    pub fn is_lanewise(self) -> bool {
        use Op::*;
        matches!(self, Unary(_) | Binary(_) | Compare(_) | Convert(_) | Fma | Select | FixNan)
            || self == Coefficients
    }

    /// Whether it computes with its arguments as floats, so that every NaN is the same to it.
    pub fn reads_floats(self) -> bool {
        use Binary::*;
        use Cond::*;
        use Convert::*;
        use Unary::*;
        matches!(
            self,
            Op::Fma
                | Op::Unary(FNeg | FAbs | FSqrt | FFence | FRound(_))
                | Op::Binary(FAdd | FSub | FMul | FDiv | FMin | FMax)
                | Op::Compare(FEq | FLt | FLe | FUnordered)
                | Op::Convert(FloatToSigned | FloatToUnsigned | FloatResize | FloatToHalf)
        )
    }

    /// The routine that it runs, if it runs one.
    pub fn routine(self) -> Option<Routine> {
        match self {
            Op::Pure(it) | Op::Effect(it) | Op::Barrier(it) => Some(it),
            Op::Warp(Collective::Routine(it) | Collective::Aligned(it)) => Some(it),
            _ => None,
        }
    }

    /// How it reaches memory, if it does.
    pub fn access(mut self) -> Option<Access> {
        self.access_mut().copied()
    }

    pub fn access_mut(&mut self) -> Option<&mut Access> {
        match self {
            Op::Load(it) | Op::Store(it) | Op::Atomic(_, it) | Op::Prefetch(it) => Some(it),
            Op::MaskedLoad(it) | Op::MaskedStore(it) => Some(it),
            Op::Gather(it, _) => Some(it),
            _ => None,
        }
    }
}

/// Floats are IEEE 754 of the value's size, rounded to nearest even, with subnormals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, EnumIter)]
pub enum Unary {
    /// Also on predicates.
    Not,
    Abs,
    Popcount,
    /// Gives the size in bits for zero.
    LeadingZeros,
    /// Gives the size in bits for zero.
    TrailingZeros,
    BitReverse,
    FNeg,
    FAbs,
    FSqrt,
    /// Gives its argument, about which a back end may then assume nothing.
    FFence,
    /// Rounds to a whole number.
    #[strum(disabled)]
    FRound(Round),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, EnumIter)]
pub enum Round {
    Nearest,
    Zero,
    Down,
    Up,
}

/// Integers wrap. `And`, `Or` and `Xor` also work on predicates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, EnumIter)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    MulHighS,
    MulHighU,
    /// Every division and remainder by zero gives all ones, and `MIN / -1` is `MIN`.
    DivS,
    DivU,
    RemS,
    RemU,
    MinS,
    MinU,
    MaxS,
    MaxU,
    And,
    Or,
    Xor,
    /// Every shift and rotation takes its amount modulo the size in bits.
    Shl,
    ShrS,
    ShrU,
    RotateLeft,
    /// The sum of the four products of two words' bytes, all signed.
    DotS,
    /// The same, with the first word's bytes unsigned.
    DotUS,
    FAdd,
    FSub,
    FMul,
    FDiv,
    /// `FMin` and `FMax` ignore a single NaN, and put -0 below +0.
    FMin,
    FMax,
}

impl Binary {
    pub fn commutes(self) -> bool {
        use Binary::*;
        matches!(self, Add | Mul | MulHighS | MulHighU | And | Or | Xor)
            || matches!(self, MinS | MinU | MaxS | MaxU | FAdd | FMul | FMin | FMax)
    }
}

/// A comparison. For "greater", swap the arguments; for "or unordered", negate the opposite.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, EnumIter)]
pub enum Cond {
    Eq,
    Ne,
    LtS,
    LeS,
    LtU,
    LeU,
    /// `FEq`, `FLt` and `FLe` are false of a NaN.
    FEq,
    FLt,
    FLe,
    /// Either argument is a NaN.
    FUnordered,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, EnumIter)]
pub enum Convert {
    /// From 32 bits to 64.
    ZeroExtend,
    /// From 32 bits to 64.
    SignExtend,
    /// From 64 bits to 32.
    Truncate,
    SignedToFloat,
    UnsignedToFloat,
    /// Rounds toward zero and saturates; a NaN gives zero.
    FloatToSigned,
    /// Rounds toward zero and saturates; a NaN gives zero.
    FloatToUnsigned,
    /// From f32 to f64, or back.
    FloatResize,
    /// From the f16 in the low half of 32 bits to f32.
    HalfToFloat,
    /// From f32 to an f16, zero-extended. A NaN gives `7fff`.
    FloatToHalf,
}

/// Where an address points.
///
/// In thread IR, a generic or global address is a [device address](Special::Bias) of 64 bits. The
/// other spaces are *windows*, whose addresses are offsets of 32 bits. In lane IR every address
/// that is accessed is a host address, and the space only says what it may alias: different spaces
/// do not, except for `Generic`, which may be any but `State`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, EnumIter)]
pub enum Space {
    Generic,
    Global,
    Shared,
    /// The thread's own slots and stack.
    Local,
    /// The module's `.const` variables.
    Const,
    /// The kernel's parameters.
    Param,
    /// Lane IR's own memory: the context, the scratch rows, and what lives across regions.
    State,
}

impl Space {
    pub fn is_window(self) -> bool {
        !matches!(self, Space::Generic | Space::Global)
    }

    /// The type of an address in thread IR.
    pub fn address(self) -> Scalar {
        if self.is_window() { Scalar::B32 } else { Scalar::B64 }
    }
}

/// A use of memory. In lane IR, only an atomic or volatile access is known to be aligned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    pub space: Space,
    /// The size of one element: 1, 2 or 4 for a `B32`, and 8 for a `B64`.
    pub bytes: u8,
    /// Added to the address.
    pub offset: i32,
    pub order: Order,
}

impl Access {
    pub const fn plain(space: Space, bytes: u8, offset: i32) -> Access {
        Access { space, bytes, offset, order: Order::Plain }
    }

    /// The access that is `n` elements further on.
    pub fn element(self, n: i64) -> Access {
        Access { offset: self.offset.wrapping_add((n * i64::from(self.bytes)) as i32), ..self }
    }

    /// The access to each element of a `.v2` or `.v4`.
    pub fn elements(self, count: usize) -> impl Iterator<Item = Access> {
        (0..count as i64).map(move |n| self.element(n))
    }

    /// The type of one element.
    pub const fn scalar(self) -> Scalar {
        if self.bytes == 8 { Scalar::B64 } else { Scalar::B32 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, EnumIter)]
pub enum Order {
    /// A load that cannot fault, of memory that does not change while a block runs.
    Constant,
    Plain,
    /// Talks to other threads (`.volatile`, `.relaxed`, `.acquire`, `.release`, `.mmio`): it
    /// happens exactly once, a load acquires and a store releases. Always scalar in lane IR.
    Volatile,
    /// In lane IR, a store of aligned cache lines that passes the caches by. Other threads are only
    /// sure to see it after this one's next atomic operation, such as ends every launch.
    Streaming,
}

/// How a gather makes an address: `base + extend(index) * scale + offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Index {
    /// In an instruction, 1, 2, 4 or 8.
    pub scale: u8,
    /// How an index of 32 bits is extended.
    pub signed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Atomic {
    /// Stores `old op x`, for `Add`, `And`, `Or`, `Xor` and the integer minima and maxima.
    Apply(Binary),
    Exchange,
    CompareExchange,
    /// Thread IR only: stores the result of a pure routine of `(old, x)`. Floats are added
    /// differently in shared memory, which a generic address may turn out to point to.
    Combine {
        global: Routine,
        shared: Routine,
    },
}

/// Something about the launch. An axis is 0, 1 or 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Special {
    /// The thread's place in its block, with x running fastest. Warps are runs of 32.
    ThreadIndex,
    Tid(u8),
    Ntid(u8),
    Ctaid(u8),
    Nctaid(u8),
    DynamicSharedSize,
    /// Where the block's shared memory ends.
    SharedLimit,
    /// The `B64` that turns a device address into the host address of its bytes.
    Bias,
    /// The local address after the slots, where the stack starts. It is aligned to 64 bytes.
    StackBase,
    /// The local address where the stack, which grows upward, must end.
    StackLimit,
}

/// What a GPU requires of an access, and a CPU does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, EnumIter)]
pub enum Requirement {
    Aligned,
    InBounds,
}

/// What the lanes of a warp do together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Collective {
    /// `(mask) -> ()`.
    Sync,
    /// `(mask, b32 x, b32 lane) -> b32`: `x` of that lane, which is below 32; zero if that lane is
    /// not here too. It need not be in the mask.
    Shuffle,
    /// `(mask, pred) -> b32`: a bit for each lane of the mask whose predicate is true.
    Ballot,
    /// `(mask, x..) -> y..`: one that the runtime computes, such as `redux` or `match`.
    Routine(Routine),
    /// As `Routine`, but `.aligned`: the program promises that the whole warp is here together.
    Aligned(Routine),
}

/// Modifiers that make no difference to running an instruction, since one worker runs a block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Hint {
    /// It orders the thread's earlier accesses before its later ones.
    pub releases: bool,
    /// Its scope is the block.
    pub within_block: bool,
    /// It talks to other threads, though it has no memory order.
    pub strong: bool,
    /// It is a barrier that threads may reach at different instructions.
    pub unaligned: bool,
    /// Its scope takes in the host.
    pub system: bool,
    pub asynchrony: Asynchrony,
}

/// What an instruction has to do with work that a GPU finishes later, and that here is done at
/// once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Asynchrony {
    #[default]
    None,
    /// It starts a copy, or ties the thread's copies to the mbarrier that it updates, or both.
    Copy,
    /// It closes a group of the thread's copies.
    Commit,
    /// It waits for all but this many of those groups.
    Wait(u8),
    /// It waits for all the thread's copies.
    WaitAll,
    /// It uses an accumulator that no wait has completed.
    Early,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Probe {
    /// Its number in the sanitizer's table of sites.
    pub site: u32,
    pub skip: Skip,
}

/// When a strand need not call a probe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Skip {
    Never,
    /// If the first operand has this alignment, and is in the site's
    /// [`SafeRange`](crate::abi::SafeRange).
    InSafeRange(u8),
    /// Unless it is the block's first.
    AfterFirst,
}
