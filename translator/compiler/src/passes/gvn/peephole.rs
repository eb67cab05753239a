//! Algebraic rules for one pure instruction, at either level. Constants are on the right.

use rouge_ir::{Binary, Cond, Convert, Function, Op, Scalar, Type, Unary, Value, Values, eval};
use smallvec::SmallVec;

use super::numbering::{Numbering, splatted};
use super::{addresses, fields, linear, ramps};
use crate::analysis::range::possible_bits;

/// A simpler value that is equal to `op(args)`.
pub fn simplify(n: &mut Numbering, op: Op, args: &[Value], ty: Type) -> Option<Value> {
    if op.is_lanewise()
        && let Some(value) = fold(n, op, args, ty).or_else(|| narrow_splats(n, op, args, ty))
    {
        return Some(value);
    }
    match (op, args) {
        (Op::Binary(op), &[x, y]) => match n.func.constant(y) {
            Some(bits) => with_constant(n, op, x, bits, ty),
            None => binary(n, op, x, y, ty),
        },
        (Op::Unary(Unary::Not), &[x]) => n.func.expr(x).filter(|it| it.0 == op).map(|it| it.1[0]),
        (Op::Compare(cond), &[x, y]) => compare(n, cond, x, y, ty),
        (Op::Select, &[pred, x, y]) => select(n, pred, x, y, ty),
        (Op::Convert(Convert::Truncate), &[x]) => truncate(n, x, ty, DEPTH),
        (Op::FromGeneric(space), &[x]) => addresses::in_window(n, x)
            .and_then(|(found, offset)| (found == space).then_some(offset)),
        (Op::InSpace(space), &[x]) => match n.func.expr(x)? {
            (Op::ToGeneric(found), _) => Some(n.constant(ty, (found == space).into())),
            _ => None,
        },
        (Op::Splat, &[x]) => n.func.constant(x).map(|bits| n.constant(ty, bits)),
        (Op::Shuffle(table), _) => shuffle(n, &n.func.tables[table].clone(), args, ty),
        (Op::Permute, &[x, indices]) => {
            // In code that never runs, they may be out of range.
            let picks = n.func.lanes(indices)?.into_iter().map(|it| it % u64::from(ty.lanes));
            let table = n.func.table(picks.collect());
            Some(n.make(Op::Shuffle(table), &[x], ty))
        }
        (Op::Any, &[mask]) => n
            .func
            .lanes(mask)
            .map(|lanes| n.constant(ty, lanes.contains(&1).into()))
            .or_else(|| ramps::any(n, mask)),
        (Op::MaskToBits, &[mask]) => n
            .func
            .lanes(mask)
            .map(|lanes| n.constant(ty, lanes.iter().rfold(0, |bits, lane| bits << 1 | lane))),
        _ => None,
    }
}

/// How far the rules look into an expression.
const DEPTH: u32 = 6;

fn from_lanes(n: &mut Numbering, lanes: Vec<u64>, ty: Type) -> Value {
    if lanes.iter().all(|&lane| lane == lanes[0]) {
        return n.constant(ty, lanes[0]);
    }
    let table = n.func.table(lanes);
    n.make(Op::Lanes(table), &[], ty)
}

fn fold(n: &mut Numbering, op: Op, args: &[Value], ty: Type) -> Option<Value> {
    let is_known =
        |&arg: &Value| matches!(n.func.expr(arg), Some((Op::Const(_) | Op::Lanes(_), _)));
    if !args.iter().all(is_known) {
        return None;
    }
    let columns: Vec<_> = args.iter().filter_map(|&arg| n.func.lanes(arg)).collect();
    let from = n.func.ty(args[0]).scalar;
    let lanes = (0..ty.lanes.into()).map(|lane: usize| {
        let args: SmallVec<[u64; 4]> = columns.iter().map(|column| column[lane]).collect();
        let result = eval::lanewise(op, from, ty.scalar, &args);
        (from != Scalar::B32 || !depends_on_flushing(op, &args, result)).then_some(result)
    });
    Some(from_lanes(n, lanes.collect::<Option<_>>()?, ty))
}

/// Whether an operation on 32 bits may give another result if the processor flushes subnormals.
fn depends_on_flushing(op: Op, args: &[u64], result: u64) -> bool {
    let is_tiny = |&bits: &u64| (1..=0x80_0000).contains(&(bits & 0x7fff_ffff));
    let rounds = matches!(op, Op::Binary(_) | Op::Fma);
    op.reads_floats() && (args.iter().any(is_tiny) || (rounds && is_tiny(&result)))
}

/// Arithmetic on splats is a splat of scalar arithmetic.
fn narrow_splats(n: &mut Numbering, op: Op, args: &[Value], ty: Type) -> Option<Value> {
    let is_splat = |&arg: &Value| matches!(n.func.expr(arg), Some((Op::Const(_) | Op::Splat, _)));
    if !ty.is_vector() || !args.iter().all(is_splat) {
        return None;
    }
    let scalars: Values = args.iter().filter_map(|&arg| splatted(n, arg)).collect();
    let scalar = n.make(op, &scalars, ty.by(1));
    Some(n.make(Op::Splat, &[scalar], ty))
}

fn with_constant(n: &mut Numbering, op: Binary, x: Value, bits: u64, ty: Type) -> Option<Value> {
    use Binary::*;
    let (ones, size) = (ty.scalar.ones(), u64::from(ty.scalar.bits()));
    let log = u64::from(bits.trailing_zeros());
    let inner = n.func.immediate(x);
    Some(match (op, bits) {
        (Add | Sub | Or | Xor | Shl | ShrS | ShrU | RotateLeft, 0) | (Mul | DivS | DivU, 1) => x,
        (Mul | And, 0) => n.constant(ty, 0),
        (Or, _) if bits == ones => n.constant(ty, ones),
        (Xor, _) if bits == ones => n.make(Op::Unary(Unary::Not), &[x], ty),
        (Shl | ShrS | ShrU | RotateLeft, _) if bits >= size => n.binary_imm(op, x, bits % size),
        (Sub, _) => n.binary_imm(Add, x, bits.wrapping_neg()),
        (Mul, _) if bits.is_power_of_two() => n.binary_imm(Shl, x, log),
        (DivU, _) if bits.is_power_of_two() => n.binary_imm(ShrU, x, log),
        (RemU, _) if bits.is_power_of_two() => n.binary_imm(And, x, bits - 1),
        (And, _) if possible_bits(n.func, x) & !bits == 0 => x,
        (And, _) if possible_bits(n.func, x) & bits == 0 => n.constant(ty, 0),
        (MulHighU, _) if bits.is_power_of_two() && log > 0 => n.binary_imm(ShrU, x, size - log),
        (MulHighU, 0 | 1) => n.constant(ty, 0),
        (MinU, _) if possible_bits(n.func, x) <= bits => x,
        (ShrU, _) if possible_bits(n.func, x) >> bits == 0 => n.constant(ty, 0),
        (ShrS, _) if is_non_negative(n.func, x) => n.binary_imm(ShrU, x, bits),
        (DivS, _) if bits <= ones >> 1 && is_non_negative(n.func, x) => n.binary_imm(DivU, x, bits),
        (RemS, _) if bits <= ones >> 1 && is_non_negative(n.func, x) => n.binary_imm(RemU, x, bits),
        _ => match (op, inner) {
            (Add | Mul | And | Or | Xor, Some((same, x, first))) if same == op => {
                n.binary_imm(op, x, eval::binary(op, ty.scalar, first, bits))
            }
            (Shl | ShrU, Some((same, x, first))) if same == op && first + bits < size => {
                n.binary_imm(op, x, first + bits)
            }
            (ShrU, Some((Shl, x, first))) if first == bits => n.binary_imm(And, x, ones >> bits),
            (ShrU | And, _) => return unpack(n, op, x, bits),
            _ => return None,
        },
    })
}

/// Takes one field of `a | b`, where the other side has no bits in it.
fn unpack(n: &mut Numbering, op: Binary, packed: Value, bits: u64) -> Option<Value> {
    let (Op::Binary(Binary::Or), &[a, b]) = n.func.expr(packed)? else { return None };
    let scalar = n.func.ty(packed).scalar;
    let vanishes = |side| eval::binary(op, scalar, possible_bits(n.func, side), bits) == 0;
    let (field, _) = [(a, b), (b, a)].into_iter().find(|&(_, other)| vanishes(other))?;
    Some(n.binary_imm(op, field, bits))
}

fn binary(n: &mut Numbering, op: Binary, x: Value, y: Value, ty: Type) -> Option<Value> {
    use Binary::*;
    match (op, n.func.immediate(x), n.func.immediate(y)) {
        (And | Or | MinS | MinU | MaxS | MaxU, ..) if x == y => Some(x),
        (Sub | Xor, ..) if x == y => Some(n.constant(ty, 0)),
        (Or | Xor | Add, Some((Shl, a, left)), Some((ShrU, b, right)))
        | (Or | Xor | Add, Some((ShrU, b, right)), Some((Shl, a, left)))
            if a == b && left + right == ty.scalar.bits().into() =>
        {
            Some(n.binary_imm(RotateLeft, a, left))
        }
        (Sub, _, Some((And, whole, bits))) if whole == x => {
            Some(n.binary_imm(And, x, !bits & ty.scalar.ones()))
        }
        (Or, ..) => fields::join(n, x, y, ty),
        (Add, ..) if ty == Type::B32 => linear::simplify(n, x, y),
        _ => None,
    }
}

fn compare(n: &mut Numbering, cond: Cond, x: Value, y: Value, ty: Type) -> Option<Value> {
    let bits = n.func.constant(y)?;
    let scalar = n.func.ty(x).scalar;
    let holds = |x| eval::compare(cond, scalar, x, bits);
    // A predicate that was made a number, and is now tested.
    if let Some((Op::Select, &[pred, a, b])) = n.func.expr(x)
        && let (Some(a), Some(b)) = (n.func.constant(a), n.func.constant(b))
    {
        let [a, b] = [a, b].map(|side| n.constant(ty, holds(side).into()));
        return Some(n.make(Op::Select, &[pred, a, b], ty));
    }
    let always = matches!(cond, Cond::LtU | Cond::LeU) && holds(possible_bits(n.func, x));
    always.then(|| n.constant(ty, 1))
}

fn select(n: &mut Numbering, pred: Value, x: Value, y: Value, ty: Type) -> Option<Value> {
    let op = |value| n.func.expr(value).map(|(op, _)| op);
    let not = |n: &mut Numbering| n.make(Op::Unary(Unary::Not), &[pred], ty);
    match (op(pred), op(x), op(y)) {
        _ if x == y => Some(x),
        (Some(Op::Const(0)), ..) | (_, Some(Op::Undef), _) => Some(y),
        (Some(Op::Const(_)), ..) | (.., Some(Op::Undef)) => Some(x),
        (Some(Op::Unary(Unary::Not)), ..) => {
            Some(n.make(Op::Select, &[n.func.expr(pred)?.1[0], y, x], ty))
        }
        _ if ty.scalar != Scalar::Pred => None,
        (.., Some(Op::Const(0))) => Some(n.binary(Binary::And, pred, x)),
        (_, Some(Op::Const(1)), _) => Some(n.binary(Binary::Or, pred, y)),
        (_, Some(Op::Const(0)), _) => Some(not(n)).map(|not| n.binary(Binary::And, not, y)),
        (.., Some(Op::Const(1))) => Some(not(n)).map(|not| n.binary(Binary::Or, not, x)),
        _ => None,
    }
}

/// The low half of `x`, computed in 32 bits, if that gets rid of an extension.
fn truncate(n: &mut Numbering, x: Value, ty: Type, depth: u32) -> Option<Value> {
    use Binary::*;
    let low = |n: &mut Numbering, side| truncate(n, side, ty, depth.checked_sub(1)?);
    match n.func.expr(x)? {
        (Op::Const(bits), _) => Some(n.constant(ty, bits)),
        (Op::Convert(Convert::ZeroExtend | Convert::SignExtend), &[narrow]) => Some(narrow),
        (Op::Binary(Shl), &[a, amount]) => match n.func.constant(amount)? {
            32.. => Some(n.constant(ty, 0)),
            amount => low(n, a).map(|a| n.binary_imm(Shl, a, amount)),
        },
        (Op::Binary(op @ (Add | Sub | Mul | And | Or | Xor)), &[a, b]) => {
            let (a, b) = (low(n, a)?, low(n, b)?);
            Some(n.binary(op, a, b))
        }
        _ => None,
    }
}

fn shuffle(n: &mut Numbering, picks: &[u64], args: &[Value], ty: Type) -> Option<Value> {
    let lanes = u64::from(n.func.ty(args[0]).lanes);
    let source = picks[0] / lanes;
    if picks.iter().any(|pick| pick / lanes != source) {
        let all: Option<Vec<_>> = args.iter().map(|&arg| n.func.lanes(arg)).collect();
        let all = all?.concat();
        return Some(from_lanes(n, picks.iter().map(|&pick| all[pick as usize]).collect(), ty));
    }
    let x = args[source as usize];
    let picks = picks.iter().map(|pick| pick % lanes);
    if picks.clone().eq(0..lanes) {
        Some(x)
    } else if lanes == 1 {
        Some(n.make(Op::Splat, &[x], ty))
    } else if let Some(scalar) = splatted(n, x) {
        Some(if ty.is_vector() { n.make(Op::Splat, &[scalar], ty) } else { scalar })
    } else if let Some(all) = n.func.lanes(x) {
        Some(from_lanes(n, picks.map(|pick| all[pick as usize]).collect(), ty))
    } else if let Some((Op::Shuffle(inner), sources)) = n.func.expr(x) {
        let sources = Values::from(sources);
        let table = n.func.table(picks.map(|pick| n.func.tables[inner][pick as usize]).collect());
        Some(n.make(Op::Shuffle(table), &sources, ty))
    } else {
        None
    }
}

/// Whether `value` is not negative.
fn is_non_negative(func: &Function, value: Value) -> bool {
    possible_bits(func, value) <= func.ty(value).scalar.ones() >> 1
}
