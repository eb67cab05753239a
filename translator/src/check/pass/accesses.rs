//! The memory that an instruction uses: by itself, or through a routine of the runtime.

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

/// An instruction's accesses, whose addresses it emits. `is_used` is said of its results.
pub fn of(b: &mut Builder, inst: &InstData, is_used: bool) -> Vec<Found> {
    if let Some(access) = inst.op.access() {
        return Vec::from_iter(direct(b, inst, access, is_used));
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
    match name {
        names::COPY => vec![bytes(Action::Read, inst.args[1]), bytes(Action::Write, inst.args[0])],
        names::LOAD_128 => strong(Action::Read, 16),
        names::EXCHANGE_128 if !is_used => strong(Action::Write, 16),
        names::EXCHANGE_128 | names::COMPARE_EXCHANGE_128 => strong(Action::Update, 16),
        names::MBARRIER_INIT => {
            vec![Found::new(Use::new(Space::Generic, Action::Write, 8), inst.args[0])]
        }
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
        names::EXCHANGE_128 | names::COMPARE_EXCHANGE_128 => inst.args[0],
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

fn direct(b: &mut Builder, inst: &InstData, access: Access, is_used: bool) -> Option<Found> {
    if is_trusted(b.func, inst, access) {
        return None;
    }
    let (action, count) = match inst.op {
        Op::Load(_) => (Action::Read, inst.results.len()),
        Op::Store(_) => (Action::Write, inst.args.len() - 1),
        Op::Atomic(Atomic::Exchange, _) if !is_used => (Action::Write, 1),
        _ => (Action::Update, 1),
    };
    let address = b.binary_imm(Binary::Add, inst.args[0], i64::from(access.offset) as u64);
    let mut found =
        Found::new(Use::new(access.space, action, u32::from(access.bytes) * count as u32), address);
    found.access.strong = (access.order == Order::Volatile).then_some(Scope::Device);
    if let Op::Store(_) = inst.op {
        (found.access.extra, found.extra) = (Extra::Values(access.bytes), inst.args[1..].into());
    }
    Some(found)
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
