//! Tests of *ramps*: vectors that hold every number from one to another, as a thread's index does.
//! Whether any lane passes a bound depends on one end alone, so a bounds check needs no vector.

use rouge_ir::{Binary, Cond, Op, Scalar, Type, Unary, Value};

use super::numbering::{Numbering, splatted};

/// How far to look into a mask, or into a sum.
const DEPTH: u32 = 4;

/// Whether any lane of `mask` is on, if scalars can tell.
pub fn any(n: &mut Numbering, mask: Value) -> Option<Value> {
    any_is(n, mask, true, DEPTH)
}

fn any_is(n: &mut Numbering, mask: Value, wanted: bool, depth: u32) -> Option<Value> {
    let (op, args) = n.func.expr(mask)?;
    match (op, args, depth.checked_sub(1)?) {
        (Op::Unary(Unary::Not), &[x], depth) => any_is(n, x, !wanted, depth),
        (Op::Splat, &[x], _) => Some(if wanted { x } else { not(n, x) }),
        (Op::Binary(op @ (Binary::Or | Binary::And)), &[x, y], depth)
            if wanted == (op == Binary::Or) =>
        {
            let (x, y) = (any_is(n, x, wanted, depth)?, any_is(n, y, wanted, depth)?);
            Some(n.binary(Binary::Or, x, y))
        }
        (Op::Compare(cond @ (Cond::LtS | Cond::LeS | Cond::LtU | Cond::LeU)), &[x, y], _) => {
            let signed = matches!(cond, Cond::LtS | Cond::LeS);
            splatted(n, x).or_else(|| splatted(n, y))?;
            let ends = [end(n, x, !wanted, signed)?, end(n, y, wanted, signed)?];
            let holds = n.make(Op::Compare(cond), &ends, Type::PRED);
            Some(if wanted { holds } else { not(n, holds) })
        }
        _ => None,
    }
}

fn not(n: &mut Numbering, pred: Value) -> Value {
    n.make(Op::Unary(Unary::Not), &[pred], Type::PRED)
}

/// The greatest lane, or else the least. A ramp that wraps holds both extremes of its type.
fn end(n: &mut Numbering, vector: Value, is_greatest: bool, signed: bool) -> Option<Value> {
    if let Some(scalar) = splatted(n, vector) {
        return Some(scalar);
    }
    let (first, reach) = ramp(n, vector, DEPTH)?;
    let scalar = n.func.ty(first).scalar;
    let most = scalar.ones() >> u32::from(signed);
    if is_greatest {
        let first =
            n.binary_imm(if signed { Binary::MinS } else { Binary::MinU }, first, most - reach);
        return Some(n.binary_imm(Binary::Add, first, reach));
    }
    let [last_whole, least] = [most - reach, !most].map(|bits| n.constant(scalar.into(), bits));
    let cond = if signed { Cond::LeS } else { Cond::LeU };
    let is_whole = n.make(Op::Compare(cond), &[first, last_whole], Scalar::Pred.into());
    Some(n.make(Op::Select, &[is_whole, first, least], scalar.into()))
}

/// A ramp's first number, and how far its last is from that.
fn ramp(n: &mut Numbering, vector: Value, depth: u32) -> Option<(Value, u64)> {
    if let Some(mut lanes) = n.func.lanes(vector) {
        lanes.sort_unstable();
        lanes.dedup();
        let reach = lanes[lanes.len() - 1] - lanes[0];
        let first = n.constant(n.func.ty(vector).by(1), lanes[0]);
        return (reach == lanes.len() as u64 - 1).then_some((first, reach));
    }
    let (Op::Binary(Binary::Add), &[x, y]) = n.func.expr(vector)? else { return None };
    let (rest, term) = splatted(n, y).map(|y| (x, y)).or_else(|| Some((y, splatted(n, x)?)))?;
    let (first, reach) = ramp(n, rest, depth.checked_sub(1)?)?;
    Some((n.binary(Binary::Add, first, term), reach))
}
