//! Integer arithmetic, with its carry chains and dot products.

use rouge_ir::intrinsic::Modifier::{self, *};
use rouge_ir::intrinsic::Opcode;
use rouge_ir::{Binary, Unary};

use crate::bits::Bits;
use crate::meaning::{Decoded, Meaning};
use crate::reader::Reader;
use crate::types::Ty;

const INTEGERS: &[Modifier] = &[U16, U32, U64, S16, S32, S64];
const WITH_PAIRS: &[Modifier] = &[U16, U32, U64, S16, S32, S64, U16x2, S16x2];
const WORDS: &[Modifier] = &[U32, S32];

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
pub fn add(form: &mut Reader) -> Decoded {
    if form.take(Cc) {
        return chain(form, true);
    }
    let op = if form.opcode == Opcode::Add { Binary::Add } else { Binary::Sub };
    let ty = form.ty(if op == Binary::Add { WITH_PAIRS } else { INTEGERS })?;
    if ty == Ty::S32 && form.take(Sat) {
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
    fn decode(form: &mut Reader) -> Result<(Product, Ty), String> {
        let short = matches!(form.opcode, Opcode::Mul24 | Opcode::Mad24);
        Ok(match (form.require(if short { &[Lo, Hi] } else { &[Lo, Hi, Wide] })?, short) {
            (Lo, true) => (Product::Low24, form.ty(WORDS)?),
            (_, true) => (Product::High24, form.ty(WORDS)?),
            (Lo, _) => (Product::Low, form.ty(INTEGERS)?),
            (Hi, _) => (Product::High, form.ty(INTEGERS)?),
            _ => (Product::Wide, form.ty(&[U16, U32, S16, S32])?),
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
pub fn mul(form: &mut Reader) -> Decoded {
    let (product, ty) = Product::decode(form)?;
    let result = product.result(ty);
    Ok(Meaning::new(result, [ty, ty], move |[a, b]| result.wrap(product.of(ty, a, b))))
}

/// `mad` and `mad24`.
pub fn mad(form: &mut Reader) -> Decoded {
    if form.opcode == Opcode::Mad && form.take(Cc) {
        return chain(form, true);
    }
    let (product, ty) = Product::decode(form)?;
    let result = product.result(ty);
    let high = matches!(product, Product::High | Product::High24);
    let saturate = high && ty == Ty::S32 && form.take(Sat);
    Ok(Meaning::new(result, [ty, ty, result], move |[a, b, c]| {
        let product = product.of(ty, a, b);
        if saturate { saturating(Binary::Add, product, c) } else { result.wrap(product + c) }
    }))
}

/// `addc`, `subc` and `madc`.
pub fn with_carry(form: &mut Reader) -> Decoded {
    let carry_out = form.take(Cc);
    chain(form, carry_out)
}

/// A link of a carry chain. A GPU subtracts by adding the complement, so after a subtraction its
/// flag means that there was *no* borrow. That shows when a chain mixes the two.
fn chain(form: &mut Reader, carry_out: bool) -> Decoded {
    let carry_in = matches!(form.opcode, Opcode::Addc | Opcode::Subc | Opcode::Madc);
    let subtract = matches!(form.opcode, Opcode::Sub | Opcode::Subc);
    let product = match form.opcode {
        Opcode::Mad | Opcode::Madc => {
            Some(if form.require(&[Lo, Hi])? == Lo { Product::Low } else { Product::High })
        }
        _ => None,
    };
    let ty = form.ty(&[U32, S32, U64, S64])?;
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
pub fn divide(form: &mut Reader) -> Decoded {
    let ty = form.ty(INTEGERS)?;
    let op = match form.opcode {
        Opcode::Div => by_sign(ty, Binary::DivS, Binary::DivU),
        _ => by_sign(ty, Binary::RemS, Binary::RemU),
    };
    arithmetic(ty, move |[a, b]| a.binary(op, b))
}

/// `abs` and `neg`.
pub fn sign(form: &mut Reader) -> Decoded {
    let ty = form.ty(&[S16, S32, S64])?;
    match form.opcode {
        Opcode::Abs => arithmetic(ty, |[a]| a.unary(Unary::Abs)),
        _ => Ok(Meaning::each(ty, move |[a]| ty.wrap(-a))),
    }
}

/// `min` and `max`.
pub fn extremum(form: &mut Reader) -> Decoded {
    let ty = form.ty(WITH_PAIRS)?;
    let op = match form.opcode {
        Opcode::Min => by_sign(ty, Binary::MinS, Binary::MinU),
        _ => by_sign(ty, Binary::MaxS, Binary::MaxU),
    };
    let relu = ty.signed() && ty.size() == 32 && form.take(Relu);
    arithmetic(ty, move |[a, b]| if relu { a.binary(op, b).max_s(0) } else { a.binary(op, b) })
}

/// `sad`: `|a - b| + c`.
pub fn sad(form: &mut Reader) -> Decoded {
    let ty = form.ty(INTEGERS)?;
    let min = by_sign(ty, Binary::MinS, Binary::MinU);
    let max = by_sign(ty, Binary::MaxS, Binary::MaxU);
    arithmetic(ty, move |[a, b, c]| a.binary(max, b) - a.binary(min, b) + c)
}

/// `dp4a` and `dp2a`: the dot product of the bytes or halves of `a` with bytes of `b`, plus `c`.
pub fn dot(form: &mut Reader) -> Decoded {
    let (count, first) = match form.opcode {
        Opcode::Dp4a => (4, 0),
        _ => (2, if form.require(&[Lo, Hi])? == Lo { 0 } else { 2 }),
    };
    let (a_ty, b_ty) = (form.ty(WORDS)?, form.ty(WORDS)?);
    let sum_ty = if a_ty.signed() { a_ty } else { b_ty };
    let size = 32 / count;
    Ok(Meaning::new(sum_ty, [a_ty, b_ty, sum_ty], move |[a, b, c]| {
        match (count, a_ty.signed(), b_ty.signed()) {
            (4, true, true) => c + a.binary(Binary::DotS, b),
            (4, false, true) => c + a.binary(Binary::DotUS, b),
            (4, true, false) => c + b.binary(Binary::DotUS, a),
            (_, a_signed, b_signed) => (0..count).fold(c, |sum, i| {
                sum + a.field(i * size, size, a_signed) * b.field((first + i) * 8, 8, b_signed)
            }),
        }
    }))
}

/// How `atom.inc` and `atom.dec` count round from zero to a limit.
pub fn count(form: &mut Reader, up: bool) -> Decoded {
    Ok(Meaning::each(form.ty(&[U32])?, move |[old, limit]| {
        if up { old.lt_u(limit).select(old + 1, 0) } else { (old - 1).min_u(limit) }
    }))
}
