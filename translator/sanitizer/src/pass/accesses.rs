//! The memory that an instruction uses: by itself, or through a routine of the runtime.

use rouge_ir::abi::{SCRATCH_WORD, WARP};
use rouge_ir::intrinsic::{self, Extent, Footprint, Intrinsic};
use rouge_ir::{
    Access, Atomic, Binary, Builder, Cond, Function, InstData, Op, Order, Scalar, Space, Special,
    Value, Values,
};

use super::uses::ValueUses;
use crate::metadata::{Action, Extra, MemoryAccess, Scope};

pub struct Found {
    pub access: MemoryAccess,
    pub address: Value,
    pub extra: Values,
}

impl Found {
    fn new(access: MemoryAccess, address: Value) -> Found {
        Found { access, address, extra: Values::new() }
    }
}

/// An instruction's accesses, whose addresses it emits.
pub fn of(b: &mut Builder, inst: &InstData, uses: &ValueUses) -> Vec<Found> {
    if let Some(access) = inst.op.access() {
        let is_trusted = is_trusted(b.func, inst, access);
        return if is_trusted { Vec::new() } else { direct(b, inst, access, uses) };
    }
    let footprints = b.func.intrinsic(inst.op).map(Intrinsic::footprints).unwrap_or_default();
    let is_used = inst.results.iter().any(|&result| uses.is_used(result));
    footprints.into_iter().map(|it| of_footprint(b, inst, it, is_used)).collect()
}

/// Where an instruction may write: in which space, and from which address.
pub fn write_of(func: &Function, inst: &InstData) -> Option<(Space, Value)> {
    if let Op::Store(access) | Op::Atomic(_, access) = inst.op {
        return (!is_trusted(func, inst, access)).then_some((access.space, inst.args[0]));
    }
    let mut footprints = func.intrinsic(inst.op)?.footprints().into_iter();
    let written = footprints.find(|it| it.action != intrinsic::Action::Read)?;
    Some((Space::Generic, inst.args[written.address]))
}

/// Whether the front end has seen to it that an access is right.
fn is_trusted(func: &Function, inst: &InstData, access: Access) -> bool {
    let address = func.constant(inst.args[0]).map(|base| base as i64 + i64::from(access.offset));
    match access.space {
        Space::Param => true,
        Space::Shared => address == Some(SCRATCH_WORD.into()),
        _ => access.order == Order::Constant,
    }
}

/// A load has one access for each run of elements that are used.
fn direct(b: &mut Builder, inst: &InstData, access: Access, uses: &ValueUses) -> Vec<Found> {
    let mut elements = |action, skipped: usize, count: usize| {
        let [skipped, size] = [skipped, count].map(|it| it as u32 * u32::from(access.bytes));
        let offset = i64::from(access.offset) + i64::from(skipped);
        let whole = inst.results.len().max(count) as u32 * u32::from(access.bytes);
        let access = MemoryAccess {
            align: 1 << (whole | skipped).trailing_zeros().min(5),
            strong: (access.order == Order::Volatile).then_some(Scope::Device),
            ..MemoryAccess::new(access.space, action, size)
        };
        Found::new(access, b.binary_imm(Binary::Add, inst.args[0], offset as u64))
    };
    match inst.op {
        Op::Load(_) => {
            let is_used = |&value: &Value| uses.is_used(value) || access.order == Order::Volatile;
            let (mut skipped, mut all) = (0, Vec::new());
            for run in inst.results.split(|value| !is_used(value)) {
                if let [first, ..] = *run {
                    let mut found = elements(Action::Read, skipped, run.len());
                    found.access.is_copied = run.iter().all(|&value| uses.is_only_stored(value));
                    found.access.strong =
                        found.access.strong.or(uses.is_guess(first).then_some(Scope::Device));
                    all.push(found);
                }
                skipped += run.len() + 1;
            }
            all
        }
        Op::Store(_) => {
            let Found { access: whole, address, .. } =
                elements(Action::Write, 0, inst.args.len() - 1);
            let is_idle = is_stored_over_itself(b, inst, access, address);
            let access = MemoryAccess {
                extra: Extra::Values(access.bytes),
                may_be_idle: is_idle.is_some(),
                ..whole
            };
            vec![Found {
                access,
                address,
                extra: inst.args[1..].iter().copied().chain(is_idle).collect(),
            }]
        }
        Op::Atomic(Atomic::Exchange, _) if !uses.is_used(inst.results[0]) => {
            vec![elements(Action::Write, 0, 1)]
        }
        _ => vec![elements(Action::Update, 0, 1)],
    }
}

/// If a store to shared memory copies what its thread has just loaded from there, whether that goes
/// back to where it came from. Kokkos's reductions have one lane do so, while the others read.
fn is_stored_over_itself(
    b: &mut Builder,
    store: &InstData,
    access: Access,
    address: Value,
) -> Option<Value> {
    let load = b.func.inst_of(store.args[1]).filter(|it| it.results[..] == store.args[1..])?;
    let Op::Load(loaded) = load.op else { return None };
    let last_effect = b.func[b.block].insts.iter().map(|&inst| &b.func[inst]).rfind(|it| {
        it.results == load.results || matches!(it.op, Op::Sync | Op::Warp(_) | Op::Barrier(_))
    });
    let is_alike = (loaded.space, loaded.bytes) == (access.space, access.bytes)
        && access.space != Space::Global;
    let base = last_effect.filter(|it| is_alike && it.results == load.results)?.args[0];
    let source = b.binary_imm(Binary::Add, base, i64::from(loaded.offset) as u64);
    let is_same = b.compare(Cond::Eq, source, address);
    Some(b.resize(is_same, Scalar::B32))
}

/// For a matrix, each of the first lanes answers for one line.
fn of_footprint(b: &mut Builder, inst: &InstData, footprint: Footprint, is_used: bool) -> Found {
    let action = match footprint.action {
        intrinsic::Action::Read => Action::Read,
        intrinsic::Action::Write => Action::Write,
        intrinsic::Action::Exchange if !is_used => Action::Write,
        intrinsic::Action::Exchange | intrinsic::Action::Update => Action::Update,
    };
    let (address, plain) =
        (inst.args[footprint.address], |size| MemoryAccess::new(Space::Generic, action, size));
    let by_lines = |lines: u32, bytes| MemoryAccess {
        lanes: u32::MAX >> (WARP - lines),
        align: plain(bytes).align.min(16),
        ..plain(bytes)
    };
    match footprint.extent {
        Extent::Atomic(size) => {
            Found::new(MemoryAccess { strong: Some(Scope::Device), ..plain(size) }, address)
        }
        Extent::Counted(size) => Found {
            access: MemoryAccess { extra: Extra::Size, ..plain(1) },
            address,
            extra: inst.args[size..=size].into(),
        },
        Extent::Tiles { lines, bytes } => Found::new(by_lines(lines, bytes), address),
        Extent::Strided { lines, bytes, stride, unit_bits } => {
            let stride = b.resize(inst.args[stride], Scalar::B64);
            let stride = b.binary_imm(Binary::Mul, stride, unit_bits.into());
            let stride = b.binary_imm(Binary::ShrU, stride, 3);
            let thread = b.op(Op::Special(Special::ThreadIndex), &[], Scalar::B32);
            let line = b.binary_imm(Binary::And, thread, (lines - 1).into());
            let line = b.resize(line, Scalar::B64);
            let offset = b.binary(Binary::Mul, line, stride);
            Found::new(by_lines(lines, bytes), b.binary(Binary::Add, address, offset))
        }
    }
}
