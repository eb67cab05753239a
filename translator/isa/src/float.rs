//! Floating-point arithmetic that IEEE 754 defines, with a GPU's NaNs and modifiers.
//!
//! Halves are computed as f32s and then rounded. For a sum or a product that gives the same bits
//! as rounding once. For an fma it does so because the f32 is rounded to odd.

use std::array;

use rouge_ir::intrinsic::Modifier::{self, *};
use rouge_ir::intrinsic::Opcode;
use rouge_ptx::Modifiers;

use crate::bits::{Bits, Float, Like, power_of_two};
use crate::format::{Format, flush_where};
use crate::meaning::{Decoded, Meaning};
use crate::reader::Reader;
use crate::rounding::{self, Rounding};
use crate::types::Ty;

const FLOATS: &[Modifier] = &[F16, F16x2, Bf16, Bf16x2, F32, F64];
const WITH_F32_PAIR: &[Modifier] = &[F16, F16x2, Bf16, Bf16x2, F32, F32x2, F64];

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
    /// In sm_100's mixed precision, the type of every source but the last.
    half: Option<Ty>,
    rounding: Rounding,
    ftz: bool,
    sat: bool,
    relu: bool,
}

impl Mode {
    fn decode(form: &mut Reader, types: &[Modifier]) -> Result<(Ty, Mode), String> {
        let (ty, format) = form.float(types)?;
        let roundings: &[Modifier] = if ty.bits == 16 { &[Rn] } else { &[Rn, Rz, Rm, Rp] };
        let rounding = match form.opcode {
            Opcode::Add | Opcode::Sub | Opcode::Mul | Opcode::Mad => form.take_any(roundings),
            _ => Some(form.require(roundings)?),
        };
        let can_saturate = matches!(format, Format::F16 | Format::F32)
            && matches!(
                form.opcode,
                Opcode::Add | Opcode::Sub | Opcode::Mul | Opcode::Mad | Opcode::Fma
            );
        let sat = can_saturate && ty.size() < 64 && form.take(Sat);
        let can_mix = format == Format::F32
            && !ty.pair
            && matches!(form.opcode, Opcode::Add | Opcode::Sub | Opcode::Fma);
        let half = can_mix.then(|| form.take_any(&[F16, Bf16])).flatten().and_then(Ty::of);
        let mode = Mode {
            format,
            half,
            rounding: rounding.and_then(Rounding::parse).unwrap_or(Rounding::Nearest),
            ftz: half.is_none() && form.take_ftz(format),
            sat,
            relu: form.opcode == Opcode::Fma && ty.bits == 16 && !sat && form.take(Relu),
        };
        Ok((ty, mode))
    }

    /// [`Meaning::each`], but sources of mixed precision are widened first.
    fn each<const N: usize>(
        self,
        ty: Ty,
        function: impl Fn([Bits; N]) -> Bits + Send + Sync + 'static,
    ) -> Meaning {
        let Some(half) = self.half else { return Meaning::each(ty, function) };
        let sources = array::from_fn(|at| if at + 1 < N { half } else { ty });
        let widen = |ty: Ty, x| ty.format().expect("it is a float").read(x, false).0;
        Meaning::new(ty, sources, move |args: [Bits; N]| {
            function(array::from_fn(|at| widen(sources[at], args[at])))
        })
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
pub fn add(form: &mut Reader) -> Decoded {
    let subtract = form.opcode == Opcode::Sub;
    let (ty, mode) = Mode::decode(form, WITH_F32_PAIR)?;
    Ok(mode.each(ty, move |args| {
        let [a, b] = mode.read(args);
        let sum = match mode.rounding {
            Rounding::Nearest if subtract => a - b,
            rounding => rounding::add(a, if subtract { -b } else { b }, rounding),
        };
        // A sum that is subnormal is exact.
        mode.write(if mode.ftz { mode.format.flush(sum) } else { sum }, &[b, a])
    }))
}

pub fn mul(form: &mut Reader) -> Decoded {
    let (ty, mode) = Mode::decode(form, WITH_F32_PAIR)?;
    Ok(Meaning::each(ty, move |args| {
        let [a, b] = mode.read(args);
        let mul = |b| rounding::mul(a, b, mode.rounding);
        mode.write(mode.flush(mul(b), || mul(b + b)), &[b, a])
    }))
}

/// `fma`, and `mad`, which is the same.
pub fn fma(form: &mut Reader) -> Decoded {
    let (ty, mode) =
        Mode::decode(form, if form.opcode == Opcode::Mad { &[F32, F64] } else { WITH_F32_PAIR })?;
    let oob = ty.bits == 16 && !mode.ftz && form.take(Oob);
    let plain_down = ty.bits == 32 && mode.rounding == Rounding::Down && !mode.sat;
    Ok(mode.each(ty, move |args| {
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
pub fn div(form: &mut Reader) -> Decoded {
    let (ty, mode) = Mode::decode(form, &[F32, F64])?;
    let quotient = move |[a, b]: [Float; 2]| {
        let quotient = rounding::div(a, b, mode.rounding);
        mode.write(if mode.ftz { flush_quotient(quotient, a, b) } else { quotient }, &[a, b])
    };
    Ok(match form.opcode {
        Opcode::Div => Meaning::each(ty, move |args| quotient(mode.read(args))),
        _ => Meaning::each(ty, move |[x]| quotient(mode.read([1.0.like(Float(x)).0, x]))),
    })
}

pub fn sqrt(form: &mut Reader) -> Decoded {
    let (ty, mode) = Mode::decode(form, &[F32, F64])?;
    Ok(Meaning::each(ty, move |args| {
        let [a] = mode.read(args);
        mode.write(rounding::sqrt(a, mode.rounding), &[a])
    }))
}

/// `abs` and `neg`. To a GPU these are arithmetic, which does not change a NaN's sign.
pub fn sign(form: &mut Reader) -> Decoded {
    let negate = form.opcode == Opcode::Neg;
    let (ty, format) = form.float(FLOATS)?;
    let ftz = form.take_ftz(format);
    Ok(Meaning::each(ty, move |[a]| {
        let a = format.read(a, ftz);
        format.write(if negate { -a } else { a.abs() }, &[a])
    }))
}

/// `copysign`: the second operand with the sign of the first.
pub fn copysign(form: &mut Reader) -> Decoded {
    let ty = form.ty(&[F32, F64])?;
    Ok(Meaning::each(ty, move |[sign, size]| sign.merge(1 << (ty.bits - 1), size)))
}

/// `min` and `max`, of two operands or of three.
pub fn extremum(form: &mut Reader) -> Decoded {
    let pick = if form.opcode == Opcode::Min { Float::min } else { Float::max };
    let of_three = form.selectors.len() == 4;
    let (ty, format) = form.float(if of_three { &[F32] } else { FLOATS })?;
    let ftz = form.take_ftz(format);
    let keep_nan = format != Format::F64 && form.take(PropagateNan);
    let xorsign = format != Format::F64 && !of_three && form.take(Xorsign);
    let abs = (xorsign || of_three) && form.take(Abs);
    if xorsign && !abs {
        return Err(Modifiers::lacks(&[Abs]));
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
pub fn atomic_add(form: &mut Reader, global: bool) -> Decoded {
    let (ty, format) = form.float(FLOATS)?;
    let ftz = global && format == Format::F32;
    let mode =
        Mode { format, half: None, rounding: Rounding::Nearest, ftz, sat: false, relu: false };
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
