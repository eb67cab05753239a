//! Puts a word together again that was taken apart, as when a kernel reads it byte by byte.

use rouge_ir::{Binary, Convert, Function, Op, Scalar, Type, Value};

use super::numbering::Numbering;

/// How many instructions of a field are looked at.
const DEPTH: u32 = 6;

/// `source << shift & mask`, where the source is extended with zeros, and a negative shift goes
/// right.
#[derive(Clone, Copy)]
struct Field {
    source: Value,
    shift: i64,
    mask: u64,
}

impl Field {
    fn of(func: &Function, value: Value, depth: u32) -> Field {
        let scalar = func.ty(value).scalar;
        let inner = |value| Field::of(func, value, depth - 1);
        let field = match (func.expr(value), func.immediate(value)) {
            _ if depth == 0 => None,
            (_, Some((Binary::And, x, mask))) => Some(inner(x).masked(mask)),
            (_, Some((Binary::Shl, x, by))) if by < scalar.bits().into() => {
                Some(inner(x).shifted(by as i64))
            }
            (_, Some((Binary::ShrU, x, by))) if by < scalar.bits().into() => {
                Some(inner(x).shifted(-(by as i64)))
            }
            (Some((Op::Convert(Convert::ZeroExtend), &[x])), _) => Some(inner(x)),
            _ => None,
        };
        field.unwrap_or(Field { source: value, shift: 0, mask: u64::MAX }).masked(scalar.ones())
    }

    fn masked(self, mask: u64) -> Field {
        Field { mask: self.mask & mask, ..self }
    }

    fn shifted(self, by: i64) -> Field {
        let mask = if by < 0 { self.mask >> -by } else { self.mask << by };
        Field { shift: self.shift + by, mask, ..self }
    }

    fn join(self, other: Field) -> Option<Field> {
        let is_alike = (self.source, self.shift) == (other.source, other.shift);
        is_alike.then_some(Field { mask: self.mask | other.mask, ..self })
    }

    fn make(self, n: &mut Numbering, ty: Type) -> Value {
        let mut value = self.source;
        if n.func.ty(value) != ty {
            value = n.make(Op::Convert(Convert::ZeroExtend), &[value], ty);
        }
        let shift = if self.shift < 0 { Binary::ShrU } else { Binary::Shl };
        let value = n.binary_imm(shift, value, self.shift.unsigned_abs());
        n.binary_imm(Binary::And, value, self.mask)
    }
}

/// `x | y`, if they are fields of one word that have moved alike, or if one is `rest | field`.
pub fn join(n: &mut Numbering, x: Value, y: Value, ty: Type) -> Option<Value> {
    let both = |x, y| Field::of(n.func, x, DEPTH).join(Field::of(n.func, y, DEPTH));
    if ty.scalar == Scalar::Pred {
        return None;
    }
    if let Some(field) = both(x, y) {
        return Some(field.make(n, ty));
    }
    let (rest, field) = [(x, y), (y, x)].into_iter().find_map(|(pair, other)| {
        let (Op::Binary(Binary::Or), &[a, b]) = n.func.expr(pair)? else { return None };
        [(a, b), (b, a)].into_iter().find_map(|(rest, one)| Some((rest, both(one, other)?)))
    })?;
    let field = field.make(n, ty);
    Some(n.binary(Binary::Or, rest, field))
}
