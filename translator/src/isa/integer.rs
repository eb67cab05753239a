//! Integer arithmetic, with its carry chains and dot products.

use super::bits::Bits;
use super::meaning::{Decoded, Meaning};
use super::name::Name;
use super::types::Ty;
use crate::ir::{Binary, Unary};

const INTEGERS: &str = "u16 u32 u64 s16 s32 s64";
const WITH_PAIRS: &str = "u16 u32 u64 s16 s32 s64 u16x2 s16x2";
const WORDS: &str = "u32 s32";

/// Operands of one type, which `function` gets extended and whose result is cut to size.
fn arithmetic<const N: usize>(
    ty: Ty,
    function: impl Fn([Bits; N]) -> Bits + Send + Sync + 'static,
) -> Decoded {
    Ok(Meaning::each(ty, move |args| ty.wrap(function(args.map(|arg| ty.extend(arg))))))
}

/// The operation for a signed type, or the one for an unsigned type.
fn by_sign(ty: Ty, signed: Binary, unsigned: Binary) -> Binary {
    if ty.signed() { signed } else { unsigned }
}

/// `a op b` on s32, limited to its range.
fn saturating(op: Binary, a: Bits, b: Bits) -> Bits {
    let wrapped = a.binary(op, b);
    let opposed = if op == Binary::Add { wrapped ^ b } else { a ^ b };
    let overflows = ((wrapped ^ a) & opposed).lt_s(0);
    overflows.select(a.shr_s(31) ^ 0x7fff_ffff, wrapped)
}

/// `add` and `sub`.
pub fn add(name: &mut Name) -> Decoded {
    if name.flag("cc") {
        return chain(name, true);
    }
    let op = if name.opcode == "add" { Binary::Add } else { Binary::Sub };
    let ty = name.ty(if op == Binary::Add { WITH_PAIRS } else { INTEGERS })?;
    if ty == Ty::S32 && name.flag("sat") {
        return Ok(Meaning::each(ty, move |[a, b]| saturating(op, a, b)));
    }
    Ok(Meaning::each(ty, move |[a, b]| ty.wrap(a.binary(op, b))))
}

/// The part of a product that `mul`, `mad`, `mul24` and `mad24` keep.
#[derive(Clone, Copy, PartialEq)]
enum Product {
    Low,
    High,
    Wide,
    Low24,
    High24,
}

impl Product {
    fn decode(name: &mut Name) -> Result<(Product, Ty), super::Unsupported> {
        let short = name.opcode.ends_with("24");
        Ok(match (name.one_of(if short { "lo hi" } else { "lo hi wide" })?, short) {
            ("lo", true) => (Product::Low24, name.ty(WORDS)?),
            (_, true) => (Product::High24, name.ty(WORDS)?),
            ("lo", _) => (Product::Low, name.ty(INTEGERS)?),
            ("hi", _) => (Product::High, name.ty(INTEGERS)?),
            _ => (Product::Wide, name.ty("u16 u32 s16 s32")?),
        })
    }

    fn result(self, ty: Ty) -> Ty {
        if self == Product::Wide { Ty::new(ty.kind, ty.bits * 2) } else { ty }
    }

    /// The product, which has yet to be cut to size.
    #[inline]
    fn of(self, ty: Ty, a: Bits, b: Bits) -> Bits {
        let widen = |x: Bits| ty.extend(x).resize(self.result(ty).scalar(), ty.signed());
        let short = |x: Bits| x.field(0, 24, ty.signed());
        let high = by_sign(ty, Binary::MulHighS, Binary::MulHighU);
        match self {
            Product::Low => a * b,
            Product::High if ty.bits == 16 => (widen(a) * widen(b)) >> 16,
            Product::High => a.binary(high, b),
            Product::Wide => widen(a) * widen(b),
            Product::Low24 => short(a) * short(b),
            Product::High24 => (a << 8).binary(high, b << 8),
        }
    }
}

/// `mul` and `mul24`.
pub fn mul(name: &mut Name) -> Decoded {
    let (product, ty) = Product::decode(name)?;
    let result = product.result(ty);
    Ok(Meaning::new(result, [ty, ty], move |[a, b]| result.wrap(product.of(ty, a, b))))
}

/// `mad` and `mad24`.
pub fn mad(name: &mut Name) -> Decoded {
    if name.opcode == "mad" && name.flag("cc") {
        return chain(name, true);
    }
    let (product, ty) = Product::decode(name)?;
    let result = product.result(ty);
    let high = matches!(product, Product::High | Product::High24);
    let saturate = high && ty == Ty::S32 && name.flag("sat");
    Ok(Meaning::new(result, [ty, ty, result], move |[a, b, c]| {
        let product = product.of(ty, a, b);
        if saturate { saturating(Binary::Add, product, c) } else { result.wrap(product + c) }
    }))
}

/// `addc`, `subc` and `madc`.
pub fn with_carry(name: &mut Name) -> Decoded {
    let carry_out = name.flag("cc");
    chain(name, carry_out)
}

/// A link of a carry chain. A GPU subtracts by adding the complement, so after a subtraction its
/// flag means that there was *no* borrow. That shows when a chain mixes the two.
fn chain(name: &mut Name, carry_out: bool) -> Decoded {
    let carry_in = name.opcode.ends_with('c');
    let subtract = name.opcode.starts_with("sub");
    let product = match name.opcode {
        "mad" | "madc" => {
            Some(if name.one_of("lo hi")? == "lo" { Product::Low } else { Product::High })
        }
        _ => None,
    };
    let ty = name.ty("u32 s32 u64 s64")?;
    let count = if product.is_some() { 3 } else { 2 };
    let mut meaning = Meaning::general(&[ty], &[ty; 3][..count], move |args| {
        let a = product.map_or(args[0], |product| product.of(ty, args[0], args[1]));
        let b = args[count - 1];
        let (partial, carry) = if subtract { (a - b, a.lt_u(b)) } else { (a + b, (a + b).lt_u(a)) };
        let (total, carry) = match args.get(count) {
            None => (partial, carry),
            Some(&flag) if subtract => {
                (flag.select(partial, partial - 1), carry | (!flag & partial.eq(0)))
            }
            Some(&flag) => (partial + flag.as_int(a.ty), carry | (flag & partial.eq(u64::MAX))),
        };
        [total, if subtract { !carry } else { carry }]
    });
    (meaning.signature.carry_in, meaning.signature.carry_out) = (carry_in, carry_out);
    Ok(meaning)
}

/// `div` and `rem`. Division by zero gives all ones, as in the IR.
pub fn divide(name: &mut Name) -> Decoded {
    let ty = name.ty(INTEGERS)?;
    let op = match name.opcode {
        "div" => by_sign(ty, Binary::DivS, Binary::DivU),
        _ => by_sign(ty, Binary::RemS, Binary::RemU),
    };
    arithmetic(ty, move |[a, b]| a.binary(op, b))
}

/// `abs` and `neg`.
pub fn sign(name: &mut Name) -> Decoded {
    let ty = name.ty("s16 s32 s64")?;
    match name.opcode {
        "abs" => arithmetic(ty, |[a]| a.unary(Unary::Abs)),
        _ => Ok(Meaning::each(ty, move |[a]| ty.wrap(-a))),
    }
}

/// `min` and `max`.
pub fn extremum(name: &mut Name) -> Decoded {
    let ty = name.ty(WITH_PAIRS)?;
    let op = match name.opcode {
        "min" => by_sign(ty, Binary::MinS, Binary::MinU),
        _ => by_sign(ty, Binary::MaxS, Binary::MaxU),
    };
    let relu = ty.signed() && ty.size() == 32 && name.flag("relu");
    arithmetic(ty, move |[a, b]| if relu { a.binary(op, b).max_s(0) } else { a.binary(op, b) })
}

/// `sad`: `|a - b| + c`.
pub fn sad(name: &mut Name) -> Decoded {
    let ty = name.ty(INTEGERS)?;
    let min = by_sign(ty, Binary::MinS, Binary::MinU);
    let max = by_sign(ty, Binary::MaxS, Binary::MaxU);
    arithmetic(ty, move |[a, b, c]| a.binary(max, b) - a.binary(min, b) + c)
}

/// `dp4a` and `dp2a`: the dot product of the bytes or halves of `a` with bytes of `b`, plus `c`.
pub fn dot(name: &mut Name) -> Decoded {
    let (count, first) = match name.opcode {
        "dp4a" => (4, 0),
        _ => (2, if name.one_of("lo hi")? == "lo" { 0 } else { 2 }),
    };
    let (a_ty, b_ty) = (name.ty(WORDS)?, name.ty(WORDS)?);
    let sum_ty = if a_ty.signed() { a_ty } else { b_ty };
    let size = 32 / count;
    Ok(Meaning::new(sum_ty, [a_ty, b_ty, sum_ty], move |[a, b, c]| {
        (0..count).fold(c, |sum, i| {
            sum + a.field(i * size, size, a_ty.signed())
                * b.field((first + i) * 8, 8, b_ty.signed())
        })
    }))
}

/// How `atom.inc` and `atom.dec` count round from zero to a limit.
pub fn count(name: &mut Name) -> Decoded {
    let up = name.opcode == "inc";
    Ok(Meaning::each(name.ty("u32")?, move |[old, limit]| {
        if up { old.lt_u(limit).select(old + 1, 0) } else { (old - 1).min_u(limit) }
    }))
}
