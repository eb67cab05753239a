//! Floating-point arithmetic that IEEE 754 defines, with a GPU's NaNs and modifiers.
//!
//! Halves are computed as f32s and then rounded. For a sum or a product that gives the same bits
//! as rounding once. For an fma it does so because the f32 is rounded to odd.

use super::Unsupported;
use super::bits::{Bits, Float, Like};
use super::format::{Format, flush_where, power_of_two};
use super::meaning::{Decoded, Meaning};
use super::name::Name;
use super::rounding::{self, Rounding};
use super::types::Ty;

const FLOATS: &str = "f16 f16x2 bf16 bf16x2 f32 f64";
const WITH_F32_PAIR: &str = "f16 f16x2 bf16 bf16x2 f32 f32x2 f64";

/// The NaN that a tensor copy reads beyond its bounds, which `fma.oob` takes for no number at all.
const OUT_OF_BOUNDS: u64 = 0x7ff7;

/// `.sat`: limits a number to between +0 and 1. A NaN becomes +0.
#[inline]
pub fn saturate(x: Float) -> Float {
    let x = x.gt(0.0).choose(x, 0.0.like(x));
    x.lt(1.0).choose(x, 1.0.like(x))
}

/// `.relu`: replaces what is not positive with +0. A NaN stays.
#[inline]
pub fn rectify(x: Float) -> Float {
    x.le(0.0).choose(0.0, x)
}

/// `.ftz` on an f32 result. A GPU rounds as if the exponent had no bounds before it asks whether
/// the result is subnormal, so this looks at `twice`: the result of operands that make it double.
#[inline]
pub fn flush_rounded(result: Float, twice: Float) -> Float {
    flush_where(result, twice, 2.0 * Format::F32.least_normal())
}

/// The same for `a / b`, which is never near enough to the least normal number to round up to it.
#[inline]
pub fn flush_quotient(quotient: Float, a: Float, b: Float) -> Float {
    (a.abs() * power_of_two(126)).lt(b.abs()).choose(quotient * 0.0, quotient)
}

/// The modifiers of an arithmetic instruction.
#[derive(Clone, Copy)]
struct Mode {
    format: Format,
    rounding: Rounding,
    ftz: bool,
    sat: bool,
    relu: bool,
}

impl Mode {
    fn decode(name: &mut Name, types: &str) -> Result<(Ty, Mode), Unsupported> {
        let (ty, format) = name.float(types)?;
        let roundings = if ty.bits == 16 { "rn" } else { "rn rz rm rp" };
        let rounding = match name.opcode {
            "add" | "sub" | "mul" | "mad" => name.optional(roundings),
            _ => Some(name.one_of(roundings)?),
        };
        let can_saturate = matches!(format, Format::F16 | Format::F32)
            && matches!(name.opcode, "add" | "sub" | "mul" | "mad" | "fma");
        let sat = can_saturate && ty.size() < 64 && name.flag("sat");
        let mode = Mode {
            format,
            rounding: rounding.and_then(Rounding::parse).unwrap_or(Rounding::Nearest),
            ftz: format.take_ftz(name),
            sat,
            relu: name.opcode == "fma" && ty.bits == 16 && !sat && name.flag("relu"),
        };
        Ok((ty, mode))
    }

    #[inline]
    fn read<const N: usize>(self, args: [Bits; N]) -> [Float; N] {
        args.map(|arg| self.format.read(arg, self.ftz))
    }

    /// Applies `.ftz` to a result, as [`flush_rounded`] does.
    #[inline]
    fn flush(self, result: Float, twice: impl FnOnce() -> Float) -> Float {
        // An f16 has yet to be rounded. From here upward it would round to a normal number.
        const F16_BOUND: f64 = Format::F16.least_normal() * (1.0 - power_of_two(-12));
        match self.format {
            _ if !self.ftz => result,
            Format::F16 => flush_where(result, result, F16_BOUND),
            _ => flush_rounded(result, twice()),
        }
    }

    /// The bits of a result. An f64 NaN comes from the first of `sources` that is one.
    #[inline]
    fn write(self, x: Float, sources: &[Float]) -> Bits {
        let x = if self.relu { rectify(x) } else { x };
        match self.format {
            Format::F32 if self.sat => saturate(x).0,
            Format::F32 | Format::F64 => x.fix_nan(sources),
            half => half.round(if self.sat { saturate(x) } else { x }, Rounding::Nearest),
        }
    }

    fn fma(self, a: Float, b: Float, c: Float) -> Float {
        if self.format >= Format::F32 {
            return rounding::fma(a, b, c, self.rounding);
        }
        // Before sm_90, a bf16 sum or product is written as an fma with one or zero.
        let is_one = |x: Float| x.known().is_some_and(|x| x.abs() == 1.0);
        if is_one(a) || is_one(b) || c.known() == Some(0.0) {
            return a.fma(b, c);
        }
        rounding::fma_to_odd(a, b, c)
    }
}

/// `add` and `sub`.
pub fn add(name: &mut Name) -> Decoded {
    let subtract = name.opcode == "sub";
    let (ty, mode) = Mode::decode(name, WITH_F32_PAIR)?;
    Ok(Meaning::each(ty, move |args| {
        let [a, b] = mode.read(args);
        let sum = match mode.rounding {
            Rounding::Nearest if subtract => a - b,
            rounding => rounding::add(a, if subtract { -b } else { b }, rounding),
        };
        // A sum that is subnormal is exact.
        mode.write(if mode.ftz { mode.format.flush(sum) } else { sum }, &[b, a])
    }))
}

pub fn mul(name: &mut Name) -> Decoded {
    let (ty, mode) = Mode::decode(name, WITH_F32_PAIR)?;
    Ok(Meaning::each(ty, move |args| {
        let [a, b] = mode.read(args);
        let mul = |b| rounding::mul(a, b, mode.rounding);
        mode.write(mode.flush(mul(b), || mul(b + b)), &[b, a])
    }))
}

/// `fma`, and `mad`, which is the same.
pub fn fma(name: &mut Name) -> Decoded {
    let (ty, mode) =
        Mode::decode(name, if name.opcode == "mad" { "f32 f64" } else { WITH_F32_PAIR })?;
    let oob = ty.bits == 16 && !mode.ftz && name.flag("oob");
    let plain_down = ty.bits == 32 && mode.rounding == Rounding::Down && !mode.sat;
    Ok(Meaning::each(ty, move |args| {
        let [a, b, c] = mode.read(args);
        if plain_down && let Some(sum) = rounding::fma_down_near_addend(a, b, c) {
            return sum.0;
        }
        let sum = mode.flush(mode.fma(a, b, c), || mode.fma(a, b + b, c + c));
        let bits = mode.write(sum, &[b, c, a]);
        let absent = |arg: Bits| (arg & 0x7fff).eq(OUT_OF_BOUNDS);
        if oob { (absent(args[0]) | absent(args[1])).select(Bits::b32(0), bits) } else { bits }
    }))
}

/// `div` and `rcp`, when they are not approximate.
pub fn div(name: &mut Name) -> Decoded {
    let (ty, mode) = Mode::decode(name, "f32 f64")?;
    let quotient = move |[a, b]: [Float; 2]| {
        let quotient = rounding::div(a, b, mode.rounding);
        mode.write(if mode.ftz { flush_quotient(quotient, a, b) } else { quotient }, &[a, b])
    };
    Ok(match name.opcode {
        "div" => Meaning::each(ty, move |args| quotient(mode.read(args))),
        _ => Meaning::each(ty, move |[x]| quotient(mode.read([1.0.like(Float(x)).0, x]))),
    })
}

pub fn sqrt(name: &mut Name) -> Decoded {
    let (ty, mode) = Mode::decode(name, "f32 f64")?;
    Ok(Meaning::each(ty, move |args| {
        let [a] = mode.read(args);
        mode.write(rounding::sqrt(a, mode.rounding), &[a])
    }))
}

/// `abs` and `neg`. To a GPU these are arithmetic, which does not change a NaN's sign.
pub fn sign(name: &mut Name) -> Decoded {
    let negate = name.opcode == "neg";
    let (ty, format) = name.float(FLOATS)?;
    let ftz = format.take_ftz(name);
    Ok(Meaning::each(ty, move |[a]| {
        let a = format.read(a, ftz);
        format.write(if negate { -a } else { a.abs() }, &[a])
    }))
}

/// `copysign`: the second operand with the sign of the first.
pub fn copysign(name: &mut Name) -> Decoded {
    let ty = name.ty("f32 f64")?;
    Ok(Meaning::each(ty, move |[sign, size]| sign.merge(1 << (ty.bits - 1), size)))
}

/// `min` and `max`, of two operands or of three.
pub fn extremum(name: &mut Name) -> Decoded {
    let pick = if name.opcode == "min" { Float::min } else { Float::max };
    let of_three = name.notes.len() == 4;
    let (ty, format) = name.float(if of_three { "f32" } else { FLOATS })?;
    let ftz = format.take_ftz(name);
    let keep_nan = format != Format::F64 && name.flag("NaN");
    let xorsign = format != Format::F64 && !of_three && name.flag("xorsign");
    let abs = (xorsign || of_three) && name.flag("abs");
    if xorsign && !abs {
        return Err(name.lacks("abs"));
    }
    let read = move |arg| if abs { format.read(arg, ftz).abs() } else { format.read(arg, ftz) };
    let better = move |a: Float, b: Float| {
        if keep_nan { a.unordered(b).choose(f64::NAN, pick(a, b)) } else { pick(a, b) }
    };
    if of_three {
        return Ok(Meaning::each(ty, move |[a, b, c]| {
            format.write(better(better(read(a), read(b)), read(c)), &[])
        }));
    }
    Ok(Meaning::each(ty, move |[a, b]| {
        let best = better(read(a), read(b));
        let sign = || Float((a ^ b) << (32 - ty.bits)).sign();
        format.write(if xorsign { Float(best.0 | sign()) } else { best }, &[Float(b), Float(a)])
    }))
}

/// How `atom.add` adds floats. Global memory has its own adder, which flushes f32 subnormals and
/// passes an f64 NaN on untouched. In shared memory it is an ordinary `add`.
pub fn atomic_add(name: &mut Name, global: bool) -> Decoded {
    let (ty, format) = name.float(FLOATS)?;
    let ftz = global && format == Format::F32;
    let mode = Mode { format, rounding: Rounding::Nearest, ftz, sat: false, relu: false };
    Ok(Meaning::each(ty, move |args| {
        let [old, x] = mode.read(args);
        let sum = mode.write(if ftz { format.flush(old + x) } else { old + x }, &[old, x]);
        if global && format == Format::F64 {
            x.is_nan().select(x.0, old.is_nan().select(old.0, sum))
        } else {
            sum
        }
    }))
}
