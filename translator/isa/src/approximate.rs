//! The approximate instructions: quick ones, from the processor's division and square root and from
//! [`polynomials`]; and [exact](rouge_ir::intrinsic::Form::is_exact) ones, by [`interpolation`].

use rouge_ir::Round;
use rouge_ir::intrinsic::Modifier::*;
use rouge_ir::intrinsic::Opcode;
use rouge_ptx::Modifiers;

use crate::bits::{Bits, Float, Like, power_of_two};
use crate::float::flush_quotient;
use crate::format::Format;
use crate::meaning::{Decoded, Meaning};
use crate::reader::Reader;
use crate::{interpolation, polynomials};

/// `ex2`, `lg2`, `sin`, `cos` and `tanh`.
pub fn transcendental(form: &mut Reader) -> Decoded {
    form.require(&[Approx])?;
    let has_halves = matches!(form.opcode, Opcode::Ex2 | Opcode::Tanh);
    let (ty, format) =
        form.float(if has_halves { &[F32, F16, F16x2, Bf16, Bf16x2] } else { &[F32] })?;
    let ftz = match (form.opcode, format) {
        (Opcode::Tanh, _) => false,
        // Flushing an f32 is faster, and changes no result that is rounded to an f16.
        (_, Format::F16) => true,
        (_, Format::Bf16) => form.require(&[Ftz]).map(|_| true)?,
        _ => form.take(Ftz),
    };
    let function: fn(Float, bool) -> Float = match (form.opcode, form.is_exact) {
        (Opcode::Ex2, false) => polynomials::exp2,
        (Opcode::Ex2, true) => interpolation::exp2,
        (Opcode::Lg2, false) => polynomials::log2,
        (Opcode::Lg2, true) => interpolation::log2,
        (Opcode::Sin, false) => |x, _| polynomials::sin(x),
        (Opcode::Sin, true) => |x, _| interpolation::sin(x),
        (Opcode::Cos, false) => |x, _| polynomials::cos(x),
        (Opcode::Cos, true) => |x, _| interpolation::cos(x),
        (_, false) => |x, _| polynomials::tanh(x),
        (_, true) => |x, _| interpolation::tanh(x),
    };
    Ok(Meaning::each(ty, move |[a]| {
        let result = function(format.read(a, false), ftz);
        // A GPU cuts off the bits that a half has no room for.
        format.write(if format == Format::F16 { cut_to_half(result) } else { result }, &[])
    }))
}

fn cut_to_half(x: Float) -> Float {
    let subnormal = (x * power_of_two(24)).round(Round::Zero) * power_of_two(-24);
    x.abs().lt(Format::F16.least_normal()).choose(subnormal, Float(x.fix_nan(&[]) & !0x1fff))
}

/// `rcp.approx`, `sqrt.approx` and `rsqrt.approx`.
pub fn root_or_reciprocal(form: &mut Reader) -> Decoded {
    form.require(&[Approx])?;
    let (ty, format) =
        form.float(if form.opcode == Opcode::Sqrt { &[F32] } else { &[F32, F64] })?;
    let reciprocal = form.opcode == Opcode::Rcp;
    let ftz = form.take(Ftz);
    let function: fn(Float, bool) -> Float = match (form.opcode, form.is_exact) {
        (Opcode::Rcp, false) => |x, _| x.recip(),
        (Opcode::Rcp, true) => interpolation::reciprocal,
        (Opcode::Sqrt, false) => |x, _| x.sqrt(),
        (Opcode::Sqrt, true) => interpolation::root,
        (_, false) => |x, _| x.sqrt().recip(),
        (_, true) => interpolation::reciprocal_root,
    };
    let flushed = move |a| {
        let result = function(format.read(a, ftz), ftz);
        if ftz && reciprocal { format.flush(result) } else { result }
    };
    match format {
        Format::F64 if ftz => Ok(Meaning::each(ty, move |[a]| on_high_word(a, flushed))),
        Format::F64 if reciprocal => Err(Modifiers::lacks(&[Ftz])),
        _ => Ok(Meaning::each(ty, move |[a]| flushed(a).fix_nan(&[Float(a)]))),
    }
}

/// The rough f64 forms read and write only the high 32 bits.
fn on_high_word(a: Bits, function: impl Fn(Bits) -> Float) -> Bits {
    const HIGH: u64 = u64::MAX << 32;
    let result = function(a & HIGH);
    result.is_nan().select((u64::MAX >> 1).like(a), result.0) & HIGH
}

/// `div.approx` and `div.full`. The first multiplies by a reciprocal that is never subnormal, so to
/// it a divisor above 2^126 is as good as infinite. The compiler makes an exact one of `rcp` and
/// `mul`.
pub fn div(form: &mut Reader) -> Decoded {
    let full = form.require(&[Approx, Full])? == Full;
    let (ty, format) = form.float(&[F32])?;
    let ftz = form.take(Ftz);
    Ok(Meaning::each(ty, move |args| {
        let [a, b] = args.map(|arg| format.read(arg, ftz));
        let b = if full { b } else { b.abs().gt(power_of_two(126)).choose(b * f64::INFINITY, b) };
        (if ftz { flush_quotient(a / b, a, b) } else { a / b }).fix_nan(&[])
    }))
}
