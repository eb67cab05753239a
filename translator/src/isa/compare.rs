//! Comparisons and selections.

use super::Unsupported;
use super::bits::{Bits, Float, Like};
use super::bitwise::boolean;
use super::format::Format;
use super::meaning::{Decoded, Meaning};
use super::name::Name;
use super::types::{Kind, Ty};
use crate::ir::{Binary, Cond};

const PLAIN: &str = "b16 b32 b64 u16 u32 u64 s16 s32 s64 f32 f64";
const COMPARABLE: &str = "b16 b32 b64 u16 u32 u64 s16 s32 s64 f32 f64 f16 f16x2 bf16 bf16x2";

#[derive(Clone, Copy)]
enum Relation {
    Equal,
    /// Less or greater.
    Differs,
    Less,
    AtMost,
    Greater,
    AtLeast,
    Unordered,
}

/// A comparison of two elements.
#[derive(Clone, Copy)]
pub struct Test {
    ty: Ty,
    relation: Relation,
    negated: bool,
    ftz: bool,
}

impl Test {
    /// Reads the comparison, and `.ftz`, for operands of a type.
    pub fn decode(name: &mut Name, ty: Ty) -> Result<Test, Unsupported> {
        use Relation::*;
        let word = name.one_of(match ty.kind {
            Kind::Untyped => "eq ne",
            Kind::Signed => "eq ne lt le gt ge",
            Kind::Unsigned => "eq ne lt le gt ge lo ls hi hs",
            Kind::Float(_) => "eq ne lt le gt ge equ neu ltu leu gtu geu num nan",
        })?;
        // "Or unordered" is the negation of the opposite relation.
        let relation = match word {
            "eq" | "neu" => Equal,
            "ne" | "equ" => Differs,
            "lt" | "lo" | "geu" => Less,
            "le" | "ls" | "gtu" => AtMost,
            "gt" | "hi" | "leu" => Greater,
            "ge" | "hs" | "ltu" => AtLeast,
            _ => Unordered,
        };
        let negated = word.ends_with('u') || word == "num";
        let ftz = ty.format().is_some_and(|format| format.take_ftz(name));
        Ok(Test { ty, relation, negated, ftz })
    }

    #[inline]
    pub fn of(self, a: Bits, b: Bits) -> Bits {
        let [a, b] = [a, b].map(|x| match (self.ty.format(), self.relation) {
            (Some(format), Relation::Unordered) => format.read(x, false).0,
            (Some(format), _) => format.read(x, self.ftz).0,
            (None, Relation::Equal | Relation::Differs) => x,
            (None, _) => self.ty.extend(x),
        });
        let (equal, less, at_most) = match self.ty.kind {
            Kind::Float(_) => (Cond::FEq, Cond::FLt, Cond::FLe),
            Kind::Signed => (Cond::Eq, Cond::LtS, Cond::LeS),
            _ => (Cond::Eq, Cond::LtU, Cond::LeU),
        };
        let holds = match self.relation {
            Relation::Equal => a.compare(equal, b),
            Relation::Differs if equal == Cond::Eq => a.ne(b),
            Relation::Differs => a.compare(less, b) | b.compare(less, a),
            Relation::Less => a.compare(less, b),
            Relation::AtMost => a.compare(at_most, b),
            Relation::Greater => b.compare(less, a),
            Relation::AtLeast => b.compare(at_most, a),
            Relation::Unordered => a.compare(Cond::FUnordered, b),
        };
        if self.negated { !holds } else { holds }
    }

    /// The outcome for each element of a pair, or else the outcome and its opposite; each joined
    /// with the third argument.
    #[inline]
    fn outcomes(self, join: Option<Binary>, args: &[Bits]) -> [Bits; 2] {
        let outcomes = if self.ty.pair {
            [0, 1].map(|i| self.of(self.ty.element(args[0], i), self.ty.element(args[1], i)))
        } else {
            let holds = self.of(args[0], args[1]);
            [holds, !holds]
        };
        join.map_or(outcomes, |op| outcomes.map(|outcome| outcome.binary(op, args[2])))
    }
}

fn sources(ty: Ty, join: Option<Binary>) -> Vec<Ty> {
    [ty, ty].into_iter().chain(join.map(|_| Ty::PRED)).collect()
}

pub fn setp(name: &mut Name) -> Decoded {
    let ty = name.ty(COMPARABLE)?;
    let (test, join) = (Test::decode(name, ty)?, name.take(boolean));
    Ok(Meaning::general(&[Ty::PRED; 2], &sources(ty, join), move |args| test.outcomes(join, args)))
}

/// `set`: one for a float and all ones for an integer where the comparison holds, and else zero.
pub fn set(name: &mut Name) -> Decoded {
    let result = name.ty("u16 s16 u32 s32 f32 f16 f16x2 bf16 bf16x2")?;
    let ty = name.ty(match (result.format(), result.pair) {
        (None, _) if result.bits == 16 => "f16 bf16",
        (None, _) => COMPARABLE,
        (Some(Format::F32), _) => PLAIN,
        (Some(Format::F16), true) => "f16x2",
        (_, true) => "bf16x2",
        (_, false) => "b16 b32 b64 u16 u32 u64 s16 s32 s64 f32 f64 f16 bf16",
    })?;
    let (test, join) = (Test::decode(name, ty)?, name.take(boolean));
    let all_ones = if ty.pair || result.bits == 16 { 0xffff } else { u64::MAX };
    let truth = result.format().map_or(all_ones, Format::one);
    Ok(Meaning::general(&[result], &sources(ty, join), move |args| {
        let [low, high] = test.outcomes(join, args).map(|holds| holds.select(Bits::b32(truth), 0));
        [if ty.pair { ty.pack(low, high) } else { low }; 2]
    }))
}

pub fn selp(name: &mut Name) -> Decoded {
    let ty = name.ty(PLAIN)?;
    Ok(Meaning::new(ty, [ty, ty, Ty::PRED], |[a, b, choice]| choice.select(a, b)))
}

/// `slct`: `a` if `c` is at least zero, and else `b`.
pub fn slct(name: &mut Name) -> Decoded {
    let (ty, sign_ty) = (name.ty(PLAIN)?, name.ty("s32 f32")?);
    let ftz = sign_ty.format().is_some_and(|format| format.take_ftz(name));
    let test = Test { ty: sign_ty, relation: Relation::AtLeast, negated: false, ftz };
    Ok(Meaning::new(ty, [ty, ty, sign_ty], move |[a, b, c]| test.of(c, 0.like(c)).select(a, b)))
}

/// `testp`. Zero counts as normal.
pub fn testp(name: &mut Name) -> Decoded {
    let class = name.one_of("finite infinite number notanumber normal subnormal")?;
    let (ty, format) = name.float("f32 f64")?;
    let subnormal = |size: Float, least: f64| size.gt(0.0) & size.lt(least);
    let test: fn(Float, Bits) -> Bits = match class {
        "finite" => |size, _| size.lt(f64::INFINITY),
        "infinite" => |size, _| size.eq(f64::INFINITY),
        "number" => |size, _| !size.is_nan(),
        "notanumber" => |size, _| size.is_nan(),
        "normal" => |size, subnormal| size.lt(f64::INFINITY) & !subnormal,
        _ => |_, subnormal| subnormal,
    };
    Ok(Meaning::new(Ty::PRED, [ty], move |[a]| {
        let size = Float(a).abs();
        test(size, subnormal(size, format.least_normal()))
    }))
}
