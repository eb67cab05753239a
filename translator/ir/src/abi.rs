//! The contract between compiled code and the runtime.
//!
//! Compiled code is one position-independent function, an [`Entry`], that runs one block. It
//! reaches everything through its [`Context`], and keeps nothing of its own between calls.

use serde::{Deserialize, Serialize};
use strum::{EnumIter, FromRepr};

pub use crate::device_model::WARP;
use crate::{Collective, Routine, RoutineData};

/// The most threads that a block may have.
pub const MAX_THREADS: u32 = 1024;
/// The most lanes that run side by side.
pub const MAX_WIDTH: u32 = 64;
/// How many numbered barriers a block has.
pub const BARRIERS: usize = 16;
/// The threads that do a `wgmma` together. Each such group has a barrier after the program's.
pub const WARPGROUP: u32 = 4 * WARP;
pub const ALL_BARRIERS: usize = BARRIERS + (MAX_THREADS / WARPGROUP) as usize;
/// The size of each window, for telling which one a generic address is in. Local memory's is
/// [`Context::local_stride`].
pub const SHARED_WINDOW: u32 = 256 << 10;
pub const CONST_WINDOW: u32 = 64 << 10;
pub const PARAM_WINDOW: u32 = 32 << 10;

/// The mapped bytes on either side of the shared window. Lanes that are off may read them, and
/// write back what they read, when a neighbour that is on uses the window's first or last bytes.
/// It is under a page, since a masked load that reaches into an untouched page is very slow.
pub const SHARED_SLACK: u32 = 2 << 10;

/// How far before its shared memory a block may reach. A GPU keeps that much for its driver.
pub const SHARED_LEAD: u32 = 1 << 10;

/// The shared address of a word for the front end's own use, past all that a launch can ask for.
pub const SCRATCH_WORD: u32 = SHARED_WINDOW - 64;
/// The size of each area of shared memory that a driver keeps for CUDA's headers.
pub const RESERVED_SIZE: u32 = 512;
/// Their addresses. Cooperative groups wider than a warp meet in the second.
pub const RESERVED_AREAS: [u32; 2] =
    [SCRATCH_WORD - 2 * RESERVED_SIZE, SCRATCH_WORD - RESERVED_SIZE];

/// From the shared window of one block of a cluster to that of the next. An address of
/// `.shared::cluster` is the block's own if it is less, and else is in the window of rank
/// `address / PEER_STRIDE - 1`.
pub const PEER_STRIDE: u32 = 2 * SHARED_WINDOW;
/// The offset from a window of a byte for each thread, and one more for the phase of the cluster's
/// barrier. A thread arrives by setting its own to the next phase.
pub const CLUSTER_ARRIVALS: u32 = PEER_STRIDE / 4 * 3;
pub const CLUSTER_PHASE: u32 = CLUSTER_ARRIVALS + MAX_THREADS;

/// An offset that no launch has, where the address of a block that does not exist leads.
pub const NO_PEER: u32 = SHARED_WINDOW - (16 << 10);

/// The greatest alignment of a slot.
pub const MAX_SLOT_ALIGN: u32 = 4096;

/// Runs a block until it is done, faults or yields, and returns a [`Status`].
pub type Entry = unsafe extern "C" fn(*mut Context) -> u32;

/// One operand of a routine: a zero-extended value for each lane.
pub type Row = [u64; MAX_WIDTH as usize];

/// All that a block can reach. Only `resume` and `ctaid` change within a launch, between calls.
#[repr(C)]
#[derive(Debug)]
pub struct Context {
    /// The [`PARAM_WINDOW`] bytes that start with the kernel's parameters. No other memory that a
    /// kernel can reach lies in that range, and the same holds for the other windows.
    pub params: *const u8,
    /// The [`CONST_WINDOW`] bytes that start with the module's `.const` variables.
    pub constants: *const u8,
    /// The addresses of the module's global variables.
    pub symbols: *const u64,
    /// The [`SHARED_WINDOW`] bytes that start with the block's shared memory.
    pub shared: *mut u8,
    /// `local_stride` bytes for each of [`Layout::capacity`] threads, aligned to
    /// [`MAX_SLOT_ALIGN`].
    pub local: *mut u8,
    /// [`Layout::state_size`] bytes, aligned to 64, which need no initial value.
    pub state: *mut u8,
    /// Runs a routine for the lanes of `mask`, of which lane 0 is the thread `first`.
    ///
    /// `state` starts with [`Row`]s: first the routine's arguments, and then room for its results.
    /// For a collective, the lanes are one warp and the first argument is the member mask.
    pub invoke: unsafe extern "C" fn(context: *mut Context, routine: u32, first: u32, mask: u64),
    /// Lets go the threads whose [`Wait`] is over, and returns a [`Settled`].
    pub settle: unsafe extern "C" fn(context: *mut Context) -> u32,
    /// Tells the checker that the lanes of `mask` are at a site. Lane 0 is the thread `first`.
    ///
    /// The first row has the first operand, as the bits of a [`Spacing`] say. Each later operand
    /// is packed at the start of its own row, in 4 or 8 bytes a lane.
    pub probe:
        unsafe extern "C" fn(context: *mut Context, site: u32, first: u32, mask: u64, spacing: u64),
    /// One for each site of a kernel that is checked. A call of `probe` may change them.
    pub safe_ranges: *const SafeRange,
    /// Always [`fma`].
    pub fma: extern "C" fn(x: u64, y: u64, z: u64) -> u64,
    /// [`Special::Bias`](crate::Special::Bias). The pointers above are host addresses.
    pub bias: u64,
    /// [`Layout::local_size`], plus the stack if there is one. A multiple of 64, and of any
    /// slot's alignment.
    pub local_stride: u32,
    /// Zero to start a block, and one to go on with a block that yielded.
    pub resume: u32,
    pub dynamic_shared_size: u32,
    /// [`Special::SharedLimit`](crate::Special::SharedLimit).
    pub shared_limit: u32,
    pub ctaid: [u32; 3],
    pub nctaid: [u32; 3],
    pub ntid: [u32; 3],
    /// The first thread to run, and the one after the last. Only code that has a [`Layout::part`]
    /// reads them.
    pub part: [u32; 2],
    /// The bytes of output from which on a launch streams it past the caches, or zero for never.
    pub large_output: u64,
    /// The blocks of a cluster, along each axis.
    pub cluster: [u32; 3],
    /// Always [`COEFFICIENTS`](crate::COEFFICIENTS).
    pub coefficients: *const u64,
}

impl Context {
    /// How far a generic address is from the start of its window, if that is one of the cluster's,
    /// and else from the block's own.
    #[inline]
    pub fn shared_offset(&self, address: u64) -> u64 {
        let (offset, stride) =
            (address.wrapping_sub(self.device_address(self.shared)), u64::from(PEER_STRIDE));
        let blocks = u64::from(self.cluster.iter().product::<u32>());
        let is_near = offset.wrapping_add(stride * blocks) < 2 * stride * blocks;
        // Most addresses are settled with no rank, which takes divisions.
        if blocks == 1 || !is_near || offset < SHARED_WINDOW.into() {
            return offset;
        }
        let from_first = offset.wrapping_add(stride * u64::from(self.cluster_rank()));
        let within = from_first % stride;
        if from_first / stride < blocks && within < SHARED_WINDOW.into() { within } else { offset }
    }

    /// The block's place in its cluster.
    pub fn cluster_rank(&self) -> u32 {
        let axes = self.ctaid.iter().zip(self.cluster);
        axes.rfold(0, |rank, (ctaid, size)| rank * size + ctaid % size)
    }

    /// The address that a kernel has for one of the windows.
    #[inline]
    pub fn device_address(&self, window: *const u8) -> u64 {
        (window as u64).wrapping_sub(self.bias)
    }
}

/// Addresses at which an access needs no probe: `slots` aligned ones, from `start`. For an address
/// of 32 bits only the low halves count.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct SafeRange {
    pub start: u64,
    pub slots: u64,
}

/// How a probe's operand is given: by one value for every `1 << shift` lanes, which is that of the
/// first of them. Each of the others has `stride` more than the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spacing {
    pub shift: u32,
    pub stride: i32,
}

impl Spacing {
    pub const EACH_LANE: Spacing = Spacing { shift: 0, stride: 0 };
    pub const UNIFORM: Spacing = Spacing { shift: MAX_WIDTH.ilog2(), stride: 0 };

    pub fn to_bits(self) -> u64 {
        u64::from(self.stride as u32) << 32 | u64::from(self.shift)
    }

    pub fn from_bits(bits: u64) -> Spacing {
        Spacing { shift: bits as u32, stride: (bits >> 32) as i32 }
    }
}

/// A fused multiply-add on the bits of f64, for a CPU that has no instruction for it.
pub extern "C" fn fma(x: u64, y: u64, z: u64) -> u64 {
    f64::from_bits(x).mul_add(f64::from_bits(y), f64::from_bits(z)).to_bits()
}

/// Why a block stopped.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, EnumIter, FromRepr)]
pub enum Status {
    Done,
    /// Every thread that can run is polling. Let others run, and then resume the block.
    Yielded,
    /// Threads wait for each other, and none can run.
    Deadlock,
    /// A thread ran `trap`, or a routine recorded a fault.
    Trap,
    StackOverflow,
    /// A thread called through a pointer that is no function of that type.
    BadCall,
    /// An access failed a [`Requirement`](crate::Requirement).
    Misaligned,
    OutOfBounds,
}

/// What [`Context::settle`] found.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Settled {
    NoneWaiting,
    Released,
    /// Threads wait, and none of them can go on yet.
    Stuck,
}

/// The resume point of a thread that has exited.
pub const EXITED: u32 = (1 << 29) - 1;
/// Set in the resume point of a thread at a plain barrier, which compiled code releases itself.
pub const HELD: u32 = 1 << 30;
/// Set in the resume point of a thread at a [`Wait`].
pub const WAITING: u32 = 1 << 31;

/// What compiled code needs of the runtime. Offsets are into [`Context::state`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    /// The block's threads, rounded up to a multiple of [`MAX_WIDTH`].
    pub capacity: u32,
    pub state_size: u32,
    /// The bytes of each thread's slots. A multiple of 64, and of any slot's alignment.
    pub local_size: u32,
    /// Whether each thread needs a stack after its slots.
    pub stack: bool,
    /// Whether it may yield, or otherwise wait for another block.
    pub polls: bool,
    /// If a block's warps have nothing in common, several workers may each run a multiple of this
    /// many threads.
    pub part: Option<u32>,
    /// Whether it must run with the processor flushing subnormals.
    pub flushes: bool,
    /// What the numbers passed to [`Context::invoke`] mean.
    pub routines: Vec<RoutineData>,
    pub waits: Vec<Wait>,
    /// The offset of a `u32` for each thread: the region that it runs next, or [`EXITED`].
    pub resume_points: u32,
    /// The offset of a set of the regions that have threads to run, as bits in `u64`s.
    pub ready: u32,
    /// The offset of the operands of waits, as a `u64` at `[operand * capacity + thread]`.
    pub exchange: u32,
    /// Whether it calls [`Context::probe`], and so needs a sanitizer.
    pub has_probes: bool,
    /// Whether it may access an address that is computed from no parameter and no symbol.
    pub loads_pointers: bool,
    /// The arguments whose values would make for better code.
    pub worth_knowing: Vec<Wanted>,
}

/// A whole number among a kernel's parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Argument {
    pub offset: u32,
    pub bytes: u8,
}

/// An argument that is worth knowing, in the launches that use it. Others may leave it unset, as
/// with the sizes of dimensions that a tensor does not have.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wanted {
    pub argument: Argument,
    /// Other arguments, each with a bit for each small value of it that leaves this one unused.
    pub unless: Vec<(Argument, u32)>,
}

impl Wanted {
    /// Its value in a launch, if that may use it.
    pub fn value(&self, arguments: &[u8]) -> Option<u64> {
        let rules_out = |&(flag, values): &(Argument, u32)| {
            flag.value(arguments).is_some_and(|value| value < 32 && values >> value & 1 == 1)
        };
        self.argument.value(arguments).filter(|_| !self.unless.iter().any(rules_out))
    }
}

impl Argument {
    /// Its value in a launch, zero-extended.
    pub fn value(self, arguments: &[u8]) -> Option<u64> {
        let bytes = arguments.get(self.offset as usize..)?.get(..self.bytes.into())?;
        Some(bytes.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte)))
    }
}

/// A collective or counted barrier at which threads may arrive apart.
///
/// A thread leaves its arguments in the exchange, and sets its resume point to `region | WAITING`.
/// To let it go, the runtime writes its results over them, clears `WAITING`, and marks `region` as
/// ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wait {
    pub region: u32,
    pub kind: WaitKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum WaitKind {
    Warp(Collective),
    Barrier(Routine),
}
