//! Makes the accesses fault that a GPU would stop and a CPU would not: those that are misaligned,
//! and those outside the shared memory of the block, or of another in its cluster.
//!
//! Most need no check of their own. Alignment mostly follows from that of a kernel's arguments, a
//! tile's index is often bounded by the block's shape, and accesses at several offsets from one
//! address share a check. A check may come before or after its access, but no barrier or call lies
//! between them, so it is made only if the access is.

use std::collections::BTreeMap;
use std::ops::Range;

use cranelift_entity::EntitySet;
use rouge_ir::abi::{PEER_STRIDE, RESERVED_AREAS, SCRATCH_WORD, SHARED_LEAD};
use rouge_ir::dominators::Dominators;
use rouge_ir::intrinsic::Register;
use rouge_ir::{
    Binary, Block, Builder, Cond, Function, Inst, Intrinsic, Op, Requirement, Scalar, Space,
    Special, Value,
};
use rustc_hash::FxHashMap;

use crate::analysis::congruence::{Congruences, Residue};
use crate::analysis::range::upper_bound;
use crate::analysis::roots::is_argument;

/// What is known of a block's shared memory before the launch.
#[derive(Clone, Copy, Default)]
pub struct SharedMemory {
    /// The bytes before the dynamic part.
    pub static_size: u32,
    /// Whether the kernel names the [`RESERVED_AREAS`].
    pub uses_reserved: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Check {
    /// The residue, modulo this, is zero.
    Aligned(Residue, u32),
    /// These offsets from an address are in the block's shared memory, or not in that window at
    /// all.
    InBounds(Value, Range<i32>),
}

struct Planner<'f> {
    func: &'f Function,
    dominators: Dominators,
    used: EntitySet<Value>,
    shared: SharedMemory,
    threads: u32,
    /// Whether a generic address can point to shared memory.
    is_shared_exposed: bool,
    congruences: BTreeMap<u32, Congruences>,
    /// The latest block that makes each check.
    made: FxHashMap<Check, Block>,
    /// The checks that come before each instruction.
    plan: FxHashMap<Inst, Vec<Check>>,
}

pub fn run(func: &mut Function, shared: SharedMemory, threads: u32) {
    let blocks = func.reverse_postorder();
    let window = Intrinsic::Register(Register::SharedWindow);
    let has_peers = func.insts_in(&blocks).any(|it| func.intrinsic(it.op) == Some(&window));
    let mut planner = Planner {
        func,
        dominators: Dominators::new(func),
        used: func.used_values(),
        shared,
        threads,
        is_shared_exposed: has_peers
            || func.insts_in(&blocks).any(|it| it.op == Op::ToGeneric(Space::Shared)),
        congruences: BTreeMap::new(),
        made: FxHashMap::default(),
        plan: FxHashMap::default(),
    };
    let may_wait = |&inst: &Inst| func[inst].op.has_effect() && func[inst].op.access().is_none();
    for &block in &blocks {
        func[block].insts.split(may_wait).for_each(|insts| planner.plan(block, insts));
    }
    let mut plan = planner.plan;
    for block in blocks {
        let mut b = Builder::new(func, block);
        for inst in std::mem::take(&mut b.func[block].insts) {
            b.line = b.func[inst].line;
            emit(&mut b, plan.remove(&inst).unwrap_or_default(), shared, has_peers);
            b.place(inst);
        }
    }
}

impl Planner<'_> {
    /// Plans for instructions that run all or not at all.
    fn plan(&mut self, block: Block, insts: &[Inst]) {
        let mut bounds = BTreeMap::<Value, (Inst, Range<i32>)>::new();
        let (mut of_arguments, mut last) = (Vec::new(), None);
        for &inst in insts {
            let data = &self.func[inst];
            let extent = data.extent(|value| self.used.contains(value));
            let Some((access, extent)) = data.op.access().zip(extent) else { continue };
            if access.space == Space::Param {
                continue;
            }
            let address = data.args[0];
            if let Some(check @ Check::Aligned(Residue { base, .. }, _)) =
                self.alignment(address, &extent)
                && self.is_new(&check, block)
            {
                if base.is_some_and(|base| is_argument(self.func, base)) {
                    of_arguments.push(check);
                    last = Some(inst);
                } else {
                    self.plan.entry(inst).or_default().push(check);
                }
            }
            if self.may_overrun(access.space, address, &extent) {
                let (_, all) = bounds.entry(address).or_insert((inst, extent.clone()));
                *all = all.start.min(extent.start)..all.end.max(extent.end);
            }
        }
        last.inspect(|&last| self.plan.entry(last).or_default().extend(of_arguments));
        for (address, (first, extent)) in bounds {
            let check = Check::InBounds(address, extent);
            if self.is_new(&check, block) {
                self.plan.entry(first).or_default().push(check);
            }
        }
    }

    fn alignment(&mut self, address: Value, extent: &Range<i32>) -> Option<Check> {
        let align = Some(1 << extent.len().trailing_zeros()).filter(|&align| align > 1)?;
        let find = || Congruences::new(self.func, &self.dominators.rpo, align);
        let residue =
            self.congruences.entry(align).or_insert_with(find).residue(address, extent.start);
        (residue != Residue::ZERO).then_some(Check::Aligned(residue, align))
    }

    fn may_overrun(&self, space: Space, address: Value, extent: &Range<i32>) -> bool {
        let end =
            || i64::from(upper_bound(self.func, address, self.threads)) + i64::from(extent.end);
        match space {
            Space::Shared if self.func.constant(address) == Some(SCRATCH_WORD.into()) => false,
            Space::Shared => extent.start < 0 || end() > self.shared.static_size.into(),
            _ => space == Space::Generic && self.is_shared_exposed,
        }
    }

    /// Whether a thread can get to `block` without making a check. If so, `block` makes it.
    fn is_new(&mut self, check: &Check, block: Block) -> bool {
        let is_made = self.made.get(check).is_some_and(|&it| self.dominators.dominates(it, block));
        if !is_made {
            self.made.insert(check.clone(), block);
        }
        !is_made
    }
}

fn emit(b: &mut Builder, checks: Vec<Check>, shared: SharedMemory, has_peers: bool) {
    let mut excess = None;
    for check in checks {
        match check {
            Check::Aligned(Residue { base, offset }, align) => {
                let base = base.unwrap_or_else(|| b.constant(Scalar::B32, 0));
                let low = b.resize(base, Scalar::B32);
                let low = b.binary_imm(Binary::Add, low, offset.into());
                let low = b.binary_imm(Binary::And, low, (align - 1).into());
                excess = Some(excess.map_or(low, |others| b.binary(Binary::Or, others, low)));
            }
            Check::InBounds(address, extent)
                if has_peers && b.ty(address).scalar == Scalar::B64 =>
            {
                let first = b.binary_imm(Binary::Add, address, i64::from(extent.start) as u64);
                let own = as_own(b, first);
                require_in_bounds(b, own, 0..extent.len() as i32, shared)
            }
            Check::InBounds(address, extent) => require_in_bounds(b, address, extent, shared),
        }
    }
    if let Some(excess) = excess {
        let one = b.constant(Scalar::B32, 1);
        b.effect(Op::Require(Requirement::Aligned), &[excess, one]);
    }
}

/// Moves a generic address in any window of the cluster to the same place in the block's own.
fn as_own(b: &mut Builder, address: Value) -> Value {
    use Register::{ClusterDepth, ClusterHeight, ClusterRank, ClusterWidth};
    let block = std::mem::replace(&mut b.block, Function::ENTRY);
    let [rank, x, y, z] = [ClusterRank, ClusterWidth, ClusterHeight, ClusterDepth]
        .map(|it| b.invoke(Intrinsic::Register(it), &[], &[Scalar::B32])[0]);
    let (plane, zero) = (b.binary(Binary::Mul, x, y), b.constant(Scalar::B32, 0));
    let [before, all] = [rank, b.binary(Binary::Mul, plane, z)].map(|blocks| {
        let bytes = b.binary_imm(Binary::Mul, blocks, PEER_STRIDE.into());
        b.resize(bytes, Scalar::B64)
    });
    let window = b.op(Op::ToGeneric(Space::Shared), &[zero], Scalar::B64);
    let first = b.binary(Binary::Sub, window, before);
    b.block = block;
    let offset = b.binary(Binary::Sub, address, first);
    let (is_in_cluster, within) = (
        b.compare(Cond::LtU, offset, all),
        b.binary_imm(Binary::And, offset, (PEER_STRIDE - 1).into()),
    );
    let own = b.binary(Binary::Add, window, within);
    b.select(is_in_cluster, own, address)
}

/// The offsets that are allowed run from `lowest` up to the limit. From the reserved areas, they
/// wrap round through all that lies outside the window.
fn require_in_bounds(
    b: &mut Builder,
    mut address: Value,
    extent: Range<i32>,
    shared: SharedMemory,
) {
    let scalar = b.ty(address).scalar;
    let mut lowest =
        if shared.uses_reserved { RESERVED_AREAS[0].into() } else { -i64::from(SHARED_LEAD) };
    if scalar == Scalar::B64 {
        let zero = b.constant(Scalar::B32, 0);
        let window = b.op(Op::ToGeneric(Space::Shared), &[zero], scalar);
        (address, lowest) = (b.binary(Binary::Sub, address, window), RESERVED_AREAS[0].into());
    }
    let distance = b.binary_imm(Binary::Add, address, (i64::from(extent.start) - lowest) as u64);
    // Made in the entry block, it stays one scalar however threads diverge.
    let block = std::mem::replace(&mut b.block, Function::ENTRY);
    let limit = b.op(Op::Special(Special::SharedLimit), &[], Scalar::B32);
    let limit = b.resize(limit, scalar);
    let (room, last) = (b.binary_imm(Binary::Sub, limit, lowest as u64), extent.len() as u64 - 1);
    let room = b.binary_imm(Binary::MaxU, room, last);
    let bound = b.binary_imm(Binary::Sub, room, last);
    b.block = block;
    b.effect(Op::Require(Requirement::InBounds), &[distance, bound]);
}
