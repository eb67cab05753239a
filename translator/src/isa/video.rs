//! The video instructions: integer arithmetic on parts of words.
//!
//! The scalar ones pick a byte, a half or the whole of each operand, and compute in 64 bits. The
//! SIMD ones, whose opcodes end in 2 or 4, work on every half or byte.

use super::Unsupported;
use super::bits::{Bits, ones};
use super::bitwise::limit;
use super::compare::Test;
use super::meaning::{Decoded, Meaning};
use super::name::Name;
use super::types::{Kind, Ty};
use crate::ir::{Scalar, Unary};

const WORDS: &str = "u32 s32";

/// What is done to two parts, once they are extended.
#[derive(Clone, Copy)]
enum Operation {
    Plain(fn(Bits, Bits) -> Bits),
    Shift { left: bool, limit: fn(Bits) -> Bits },
    Set(Test),
}

impl Operation {
    /// Reads the operation, and the types of the result and of the two operands.
    fn decode(name: &mut Name) -> Result<(Operation, [Ty; 3]), Unsupported> {
        let opcode = name.opcode.trim_end_matches(['2', '4']);
        let result = if opcode == "vset" { Ty::U32 } else { name.ty(WORDS)? };
        let shifts = matches!(opcode, "vshl" | "vshr");
        let types = [result, name.ty(WORDS)?, name.ty(if shifts { "u32" } else { WORDS })?];
        let operation = match opcode {
            "vadd" => Operation::Plain(|a, b| a + b),
            "vsub" => Operation::Plain(|a, b| a - b),
            "vabsdiff" => Operation::Plain(|a, b| (a - b).unary(Unary::Abs)),
            "vmin" => Operation::Plain(Bits::min_s),
            "vmax" => Operation::Plain(Bits::max_s),
            // A half rounds away from zero.
            "vavrg" => Operation::Plain(|a, b| (a + b + (a + b).shr_s(31) + 1).shr_s(1)),
            "vset" => {
                let bits = if name.opcode == opcode { 64 } else { 32 };
                Operation::Set(Test::decode(name, Ty::new(Kind::Signed, bits))?)
            }
            _ => Operation::Shift { left: opcode == "vshl", limit: limit(name)? },
        };
        Ok((operation, types))
    }

    fn of(self, a: Bits, b: Bits) -> Bits {
        match self {
            Operation::Plain(function) => function(a, b),
            Operation::Shift { left, limit } => {
                let amount = limit(b.low()).resize(a.ty, false);
                if left { (a << amount).field(0, 34, true) } else { a.shr_s(amount) }
            }
            Operation::Set(test) => test.of(a, b).as_int(a.ty),
        }
    }

    fn take_sat(self, name: &mut Name) -> bool {
        !matches!(self, Operation::Set(_)) && name.flag("sat")
    }
}

/// A byte, a half or the whole of a word, with its type.
#[derive(Clone, Copy)]
struct Part {
    ty: Ty,
    start: u64,
}

impl Part {
    /// Reads the selector of a scalar instruction's operand.
    fn decode(name: &Name, operand: usize, ty: Ty) -> Result<Part, Unsupported> {
        let (bits, index) = match selector(name, operand).as_bytes() {
            [] => (32, 0),
            [b'b', digit @ b'0'..=b'3'] => (8, digit - b'0'),
            [b'h', digit @ b'0'..=b'1'] => (16, digit - b'0'),
            _ => return Err(bad_selector(name, operand)),
        };
        Ok(Part { ty: Ty::new(ty.kind, bits), start: bits * u64::from(index) })
    }

    fn read(self, word: Bits) -> Bits {
        word.field(self.start, self.ty.bits, self.ty.signed())
    }

    fn read_wide(self, word: Bits) -> Bits {
        self.read(word).resize(Scalar::B64, self.ty.signed())
    }

    /// `word`, with this part replaced.
    fn write(self, x: Bits, word: Bits) -> Bits {
        (x << self.start).merge(ones(self.ty.bits) << self.start, word)
    }
}

fn selector<'a>(name: &Name<'a>, operand: usize) -> &'a str {
    name.notes.get(operand).map_or("", |note| note.selector)
}

fn bad_selector(name: &Name, operand: usize) -> Unsupported {
    name.refuse(&format!("operand {} cannot take `.{}`", operand + 1, selector(name, operand)))
}

/// `vadd`, `vsub`, `vabsdiff`, `vmin`, `vmax`, `vshl`, `vshr` and `vset`.
pub fn scalar(name: &mut Name) -> Decoded {
    let (operation, types) = Operation::decode(name)?;
    let [to, left, right] = [0, 1, 2].map(|operand| Part::decode(name, operand, types[operand]));
    let (to, left, right) = (to?, left?, right?);
    let sat = operation.take_sat(name);
    let first = move |a, b| {
        let x = operation.of(left.read_wide(a), right.read_wide(b));
        if sat { to.ty.clamp(x) } else { x }
    };
    let [result, a_ty, b_ty] = types;
    if to.ty.bits < 32 {
        let merge = move |[a, b, c]: [Bits; 3]| to.write(first(a, b).low(), c);
        return Ok(Meaning::new(result, [a_ty, b_ty, result], merge));
    }
    let second: fn(Bits, Bits) -> Bits = match name.optional("add min max") {
        Some("add") => |x, c| x + c,
        Some("min") => Bits::min_s,
        Some(_) => Bits::max_s,
        None => return Ok(Meaning::new(result, [a_ty, b_ty], move |[a, b]| first(a, b).low())),
    };
    Ok(Meaning::new(result, [a_ty, b_ty, result], move |[a, b, c]| {
        second(first(a, b), to.read_wide(c)).low()
    }))
}

/// `vmad`: `(±a * b ± c) >> scale`, where `.po` adds one.
pub fn vmad(name: &mut Name) -> Decoded {
    let types = [name.ty(WORDS)?, name.ty(WORDS)?, name.ty(WORDS)?];
    let (left, right) = (Part::decode(name, 1, types[1])?, Part::decode(name, 2, types[2])?);
    let negated = |operand: usize| name.notes.get(operand).is_some_and(|note| note.negated);
    let (negate_product, negate_addend) = (negated(1) != negated(2), negated(3));
    if negate_product && negate_addend {
        return Err(name.refuse("it cannot negate both the product and the addend"));
    }
    let plus_one = !negate_product && !negate_addend && name.flag("po");
    let sat = name.flag("sat");
    let scale = name.optional("shr7 shr15").map_or(0, |word| if word == "shr7" { 7 } else { 15 });
    let signed = left.ty.signed() || right.ty.signed() || negate_product || negate_addend;
    let total = if signed { Ty::S32 } else { Ty::U32 };
    Ok(Meaning::new(types[0], [types[1], types[2], total], move |[a, b, c]| {
        let (product, c) = (left.read_wide(a) * right.read_wide(b), c.resize(Scalar::B64, signed));
        let product = if negate_product { -product } else { product };
        let sum = if negate_addend { product - c } else { product + c + u64::from(plus_one) };
        let scaled = if signed { sum.shr_s(scale) } else { sum >> scale };
        match (sat, signed) {
            (false, _) => scaled.low(),
            (true, true) => total.clamp(scaled).low(),
            (true, false) => scaled.min_u(ones(32)).low(),
        }
    }))
}

/// Reads the digits of a SIMD instruction's selector or mask, from the lowest part upward.
fn digits(name: &Name, operand: usize, count: u64) -> Result<Vec<u64>, Unsupported> {
    let text = selector(name, operand);
    if text.is_empty() {
        let first = if operand == 2 { count } else { 0 };
        return Ok((first..first + count).collect());
    }
    let digits = text.strip_prefix(if count == 2 { 'h' } else { 'b' }).and_then(|digits| {
        digits.chars().rev().map(|digit| digit.to_digit(8).map(u64::from)).collect()
    });
    let valid = |digits: &Vec<u64>| match operand {
        0 => digits.is_sorted_by(|a, b| a < b) && digits.last().is_some_and(|&last| last < count),
        _ => digits.len() as u64 == count && digits.iter().all(|&digit| digit < 2 * count),
    };
    digits.filter(valid).ok_or_else(|| bad_selector(name, operand))
}

/// The SIMD instructions. The parts that the mask names are merged into `c`, or added to it.
pub fn simd(name: &mut Name) -> Decoded {
    let count = if name.opcode.ends_with('2') { 2 } else { 4 };
    let (operation, types) = Operation::decode(name)?;
    let (mask, left, right) =
        (digits(name, 0, count)?, digits(name, 1, count)?, digits(name, 2, count)?);
    let accumulate = name.flag("add");
    let sat = !accumulate && operation.take_sat(name);
    let bits = 32 / count;
    let part =
        move |ty: Ty, index: u64| Part { ty: Ty::new(ty.kind, bits), start: index % count * bits };
    let [result, a_ty, b_ty] = types;
    Ok(Meaning::new(result, [a_ty, b_ty, result], move |[a, b, c]| {
        let read = |ty, index| part(ty, index).read(if index < count { a } else { b });
        mask.iter().fold(c, |word, &i| {
            let x = operation.of(read(a_ty, left[i as usize]), read(b_ty, right[i as usize]));
            let to = part(result, i);
            if accumulate { word + x } else { to.write(if sat { to.ty.clamp(x) } else { x }, word) }
        })
    }))
}
