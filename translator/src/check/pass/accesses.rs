//! The memory that an instruction uses: by itself, or through a routine of the runtime.

use super::fates::Fates;
use super::routine_name;
use crate::abi::WARP;
use crate::check::survey::{Action, Extra, Scope, Use};
use crate::front::SCRATCH_WORD;
use crate::ir::{Access, Atomic, Binary, Builder, Function, InstData, Op, Order, Scalar, Space};
use crate::ir::{Special, Value, Values};
use crate::runtime::matrix::{Footprint, Matrix};
use crate::runtime::names;

pub struct Found {
    pub access: Use,
    pub address: Value,
    pub extra: Values,
}

impl Found {
    fn new(access: Use, address: Value) -> Found {
        Found { access, address, extra: Values::new() }
    }
}

/// An instruction's accesses, whose addresses it emits.
pub fn of(b: &mut Builder, inst: &InstData, fates: &Fates) -> Vec<Found> {
    if let Some(access) = inst.op.access() {
        let is_trusted = is_trusted(b.func, inst, access);
        return if is_trusted { Vec::new() } else { direct(b, inst, access, fates) };
    }
    let Some(name) = routine_name(b.func, inst) else { return Vec::new() };
    if let Some(footprint) = footprint(name) {
        return vec![of_matrix(b, inst, footprint)];
    }
    let strong = |action, size| {
        let access = Use { strong: Some(Scope::Device), ..Use::new(Space::Generic, action, size) };
        vec![Found::new(access, inst.args[0])]
    };
    let bytes = |action, address| Found {
        access: Use { extra: Extra::Size, ..Use::new(Space::Generic, action, 1) },
        address,
        extra: inst.args[2..].into(),
    };
    let is_used = inst.results.iter().any(|&result| fates.is_used(result));
    match name {
        names::COPY => vec![bytes(Action::Read, inst.args[1]), bytes(Action::Write, inst.args[0])],
        names::LOAD_128 => strong(Action::Read, 16),
        names::STORE_128 => strong(Action::Write, 16),
        names::EXCHANGE_128 if !is_used => strong(Action::Write, 16),
        names::EXCHANGE_128 | names::COMPARE_EXCHANGE_128 => strong(Action::Update, 16),
        // Several threads may set one up alike.
        names::MBARRIER_INIT => strong(Action::Write, 8),
        names::MBARRIER_UPDATE => strong(Action::Update, 8),
        _ => Vec::new(),
    }
}

/// Where an instruction may write: in which space, and from which address.
pub fn write_of(func: &Function, inst: &InstData) -> Option<(Space, Value)> {
    if let Op::Store(access) | Op::Atomic(_, access) = inst.op {
        return (!is_trusted(func, inst, access)).then_some((access.space, inst.args[0]));
    }
    let address = match routine_name(func, inst)? {
        names::COPY | names::MBARRIER_INIT | names::MBARRIER_UPDATE => inst.args[0],
        names::STORE_128 | names::EXCHANGE_128 | names::COMPARE_EXCHANGE_128 => inst.args[0],
        name => footprint(name).filter(|footprint| footprint.writes).map(|_| inst.args[1])?,
    };
    Some((Space::Generic, address))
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
fn direct(b: &mut Builder, inst: &InstData, access: Access, fates: &Fates) -> Vec<Found> {
    let mut elements = |action, skipped: usize, count: usize| {
        let [skipped, size] = [skipped, count].map(|it| it as u32 * u32::from(access.bytes));
        let offset = i64::from(access.offset) + i64::from(skipped);
        let whole = inst.results.len().max(count) as u32 * u32::from(access.bytes);
        let access = Use {
            align: 1 << (whole | skipped).trailing_zeros().min(5),
            strong: (access.order == Order::Volatile).then_some(Scope::Device),
            ..Use::new(access.space, action, size)
        };
        Found::new(access, b.binary_imm(Binary::Add, inst.args[0], offset as u64))
    };
    match inst.op {
        Op::Load(_) => {
            let is_used = |&value: &Value| fates.is_used(value) || access.order == Order::Volatile;
            let (mut skipped, mut all) = (0, Vec::new());
            for run in inst.results.split(|value| !is_used(value)) {
                if let [first, ..] = *run {
                    let mut found = elements(Action::Read, skipped, run.len());
                    found.access.is_copied = run.iter().all(|&value| fates.is_only_stored(value));
                    found.access.strong =
                        found.access.strong.or(fates.is_guess(first).then_some(Scope::Device));
                    all.push(found);
                }
                skipped += run.len() + 1;
            }
            all
        }
        Op::Store(_) => {
            let Found { access: whole, address, .. } =
                elements(Action::Write, 0, inst.args.len() - 1);
            let access = Use { extra: Extra::Values(access.bytes), ..whole };
            vec![Found { access, address, extra: inst.args[1..].into() }]
        }
        Op::Atomic(Atomic::Exchange, _) if !fates.is_used(inst.results[0]) => {
            vec![elements(Action::Write, 0, 1)]
        }
        _ => vec![elements(Action::Update, 0, 1)],
    }
}

fn footprint(name: &str) -> Option<Footprint> {
    Matrix::parse(name)?.ok()?.footprint()
}

/// Has each of the first lanes answer for one line of a matrix.
fn of_matrix(b: &mut Builder, inst: &InstData, footprint: Footprint) -> Found {
    let Footprint { writes, lines, bytes, stride_bits } = footprint;
    let mut address = inst.args[1];
    if let Some(bits) = stride_bits {
        let stride = b.resize(inst.args[inst.args.len() - 1], Scalar::B64);
        let stride = b.binary_imm(Binary::Mul, stride, bits.into());
        let stride = b.binary_imm(Binary::ShrU, stride, 3);
        let thread = b.op(Op::Special(Special::ThreadIndex), &[], Scalar::B32);
        let line = b.binary_imm(Binary::And, thread, (lines - 1).into());
        let line = b.resize(line, Scalar::B64);
        let offset = b.binary(Binary::Mul, line, stride);
        address = b.binary(Binary::Add, address, offset);
    }
    let whole = Use::new(Space::Generic, if writes { Action::Write } else { Action::Read }, bytes);
    let lanes = u32::MAX >> (WARP - lines);
    Found::new(Use { lanes, align: whole.align.min(16), ..whole }, address)
}
