//! `cvt`, between any two types.

use rouge_ir::intrinsic::Modifier::{self, *};
use rouge_ir::{Convert, Round, Scalar, Unary};
use rouge_ptx::Modifiers;

use crate::bits::{Bits, Float, Like, ones};
use crate::float::{flush_rounded, rectify, saturate};
use crate::format::{Format, HALF_NAN};
use crate::meaning::{Decoded, Meaning};
use crate::reader::Reader;
use crate::rounding::{Rounding, narrow, redirect};
use crate::types::Ty;

const SCALARS: &[Modifier] = &[U8, U16, U32, U64, S8, S16, S32, S64, F16, Bf16, F32, F64];
const RESULTS: &[Modifier] = &[
    U8, U16, U32, U64, S8, S16, S32, S64, F16, Bf16, F32, F64, F16x2, Bf16x2, Tf32, E2m1x2, E2m3x2,
    E3m2x2, E4m3x2, E5m2x2, Ue8m0x2,
];

pub fn cvt(form: &mut Reader) -> Decoded {
    if form.take(Pack) {
        return pack(form);
    }
    let to = form.ty(RESULTS)?;
    if to == Ty::SCALES {
        return to_scales(form);
    }
    let from = form.ty(match (to.format(), to.pair) {
        (Some(Format::Tf32 | Format::E2m1 | Format::E2m3 | Format::E3m2), _) => &[F32],
        (Some(Format::Bf16), true) => &[F32, Ue8m0x2],
        (Some(Format::F16), true) => &[F32, E2m1x2, E2m3x2, E3m2x2, E4m3x2, E5m2x2],
        (_, true) => &[F32, F16x2],
        (_, false) => SCALARS,
    })?;
    match (to.format(), from.format()) {
        _ if from == Ty::SCALES => from_scales(form, to),
        (None, None) => Ok(between_integers(to, from, form.take(Sat))),
        (None, Some(format)) => to_integer(form, to, from, format),
        (Some(format), None) => from_integer(form, to, format, from),
        (Some(Format::Tf32), _) if form.take(Rna) => Ok(to_tf32_away(form, to, from)),
        (Some(to_format), Some(from_format)) => {
            let cast = Cast::decode(form, to_format, from_format, to.pair)?;
            Ok(by_element(to, from, move |a| cast.of(a)))
        }
    }
}

/// A pair is made from a pair, or from two operands, of which the first becomes the high half.
fn by_element(to: Ty, from: Ty, cast: impl Fn(Bits) -> Bits + Send + Sync + 'static) -> Meaning {
    match (to.pair, from.pair) {
        (false, _) => Meaning::new(to, [from], move |[a]| cast(a)),
        (true, false) => Meaning::new(to, [from; 2], move |[a, b]| to.pack(cast(b), cast(a))),
        (true, true) => Meaning::new(to, [from], move |[a]| {
            to.pack(cast(from.element(a, 0)), cast(from.element(a, 1)))
        }),
    }
}

/// The scale that is no number. There is no infinity, and no zero: 0 stands for 2^-127.
const SCALE_NAN: u64 = 0xff;

fn to_scales(form: &mut Reader) -> Decoded {
    let (from, format) = form.float(&[F32, Bf16x2])?;
    let rounds_up = form.require(&[Rz, Rp])? == Rp;
    let greatest = SCALE_NAN - u64::from(form.take(Satfinite));
    Ok(by_element(Ty::SCALES, from, move |a| {
        let size = format.read(a, false).0 & ones(31);
        let above_least = size.min_u(1 << 22).eq(size).select(Bits::b32(0), size);
        let exponent = if rounds_up { above_least + ones(23) } else { size } >> 23;
        Float(size).is_nan().select(Bits::b32(SCALE_NAN), exponent.min_u(greatest))
    }))
}

fn from_scales(form: &mut Reader, to: Ty) -> Decoded {
    form.require(&[Rn])?;
    Ok(by_element(to, Ty::SCALES, |scale| {
        scale.eq(SCALE_NAN).select(Bits::b32(HALF_NAN), (scale << 7).max_s(1 << 6))
    }))
}

fn between_integers(to: Ty, from: Ty, sat: bool) -> Meaning {
    let ((least, greatest), (from_least, from_greatest)) = (to.range(), from.range());
    Meaning::new(to, [from], move |[a]| {
        let mut x = from.extend(a);
        if sat && least > from_least {
            x = x.max_s(least as u64);
        }
        if sat && greatest < from_greatest {
            x = if from.signed() { x.min_s(greatest as u64) } else { x.min_u(greatest as u64) };
        }
        to.wrap(x.resize(to.scalar(), from.signed()))
    })
}

/// `cvt.pack`: two integers, each limited to the type, shifted into the bottom of a third.
fn pack(form: &mut Reader) -> Decoded {
    form.require(&[Sat])?;
    let (to, from) = (form.ty(&[U16, S16, U8, S8, U4, S4, U2, S2])?, form.ty(&[S32])?);
    let pair = move |a, b| {
        let [high, low] = [a, b].map(|x| to.wrap(to.clamp(x)));
        high << to.bits | low
    };
    if to.bits == 16 {
        return Ok(Meaning::new(Ty::U32, [from; 2], move |[a, b]| pair(a, b)));
    }
    let sources = [from, from, form.ty(&[B32])?];
    Ok(Meaning::new(Ty::U32, sources, move |[a, b, c]| c << (2 * to.bits) | pair(a, b)))
}

/// Always saturates. A NaN gives zero, or the top bit alone if either type has 64 bits.
fn to_integer(form: &mut Reader, to: Ty, from: Ty, format: Format) -> Decoded {
    let round = form
        .take_with(Rounding::parse_whole)
        .ok_or_else(|| Modifiers::lacks(&[Rni, Rzi, Rmi, Rpi]))?;
    let ftz = format == Format::F32 && form.take(Ftz);
    let ftz = ftz && matches!(round, Round::Down | Round::Up);
    form.take(Sat);
    let op =
        if to.signed() || to.bits < 32 { Convert::FloatToSigned } else { Convert::FloatToUnsigned };
    Ok(Meaning::new(to, [from], move |[a]| {
        let x = format.read(a, ftz);
        let whole = if round == Round::Zero { x } else { x.round(round) };
        let bits = whole.0.convert(op, to.scalar());
        let bits = if to.bits < 32 { to.wrap(to.clamp(bits)) } else { bits };
        if to.bits == 64 || from.bits == 64 {
            x.is_nan().select((1 << (to.bits - 1)).like(bits), bits)
        } else {
            bits
        }
    }))
}

fn from_integer(form: &mut Reader, to: Ty, format: Format, from: Ty) -> Decoded {
    let rounding =
        form.take_with(Rounding::parse).ok_or_else(|| Modifiers::lacks(&[Rn, Rz, Rm, Rp]))?;
    if format == Format::F32 {
        form.take(Ftz);
    }
    let sat = format != Format::Bf16 && form.take(Sat);
    Ok(Meaning::new(to, [from], move |[a]| {
        let first = match format {
            // What an f32 cannot hold exactly is beyond the range of f16.
            Format::F16 => Rounding::Nearest,
            Format::Bf16 => Rounding::Odd,
            _ => rounding,
        };
        let x = integer_to_float(from.extend(a), from, to.scalar(), first);
        let x = if sat { saturate(x) } else { x };
        if to.bits == 16 { format.round(x, rounding) } else { x.0 }
    }))
}

/// Rounds an integer to an f32 or an f64.
fn integer_to_float(x: Bits, from: Ty, to: Scalar, rounding: Rounding) -> Float {
    let signed = from.signed() || from.bits < 32;
    let op = if signed { Convert::SignedToFloat } else { Convert::UnsignedToFloat };
    let digits = if to == Scalar::B64 { 53 } else { 24 };
    if rounding == Rounding::Nearest || from.bits <= digits {
        return Float(x.convert(op, to));
    }
    let size = if signed { x.unary(Unary::Abs) } else { x };
    let spare = (from.bits - digits).like(x);
    let lost =
        size & (ones(from.bits - digits).like(x) >> size.unary(Unary::LeadingZeros).min_u(spare));
    let toward_zero = if signed { x.lt_s(0).select(x + lost, x - lost) } else { x - lost };
    let excess = || Float(lost.convert(Convert::SignedToFloat, to));
    Float(redirect(toward_zero.convert(op, to), to.bits().into(), rounding, excess))
}

/// `cvt.rna.tf32.f32`, which a GPU does with integers: infinities and NaNs only lose their low
/// bits.
fn to_tf32_away(form: &mut Reader, to: Ty, from: Ty) -> Meaning {
    const UNIT: u64 = 1 << 13;
    let satfinite = form.take(Satfinite);
    let finite = |bits| Float(bits).abs().lt(f64::INFINITY);
    Meaning::new(to, [from], move |[a]| {
        let bits = finite(a).select(a + UNIT / 2, a) & !(UNIT - 1);
        if satfinite { finite(bits).select(bits, bits - UNIT) } else { bits }
    })
}

/// A conversion from one float to another.
#[derive(Clone, Copy)]
struct Cast {
    to: Format,
    from: Format,
    rounding: Rounding,
    /// How it rounds to a whole number, if it does.
    whole: Option<Round>,
    ftz: bool,
    sat: bool,
    relu: bool,
    satfinite: bool,
}

impl Cast {
    fn decode(form: &mut Reader, to: Format, from: Format, pair: bool) -> Result<Cast, String> {
        let is_tiny = to.min(from) < Format::F16;
        let may_limit = is_tiny || (from == Format::F32 && to < from);
        let relu = may_limit && form.take(Relu);
        let satfinite = may_limit && to < from && form.take(Satfinite);
        if to < Format::F16 && !satfinite {
            return Err(Modifiers::lacks(&[Satfinite]));
        }
        let general = !(relu || satfinite || pair || to == Format::Tf32);
        let rounding = match general {
            _ if is_tiny => Some(form.require(&[Rn])?),
            false => Some(form.require(&[Rn, Rz])?),
            true if to.bits() < from.bits() => Some(form.require(&[Rn, Rz, Rm, Rp])?),
            true if to != from && (to == Format::Bf16 || from == Format::Bf16) => {
                form.take_any(&[Rn, Rz, Rm, Rp])
            }
            true => None,
        };
        Ok(Cast {
            to,
            from,
            rounding: rounding.and_then(Rounding::parse).unwrap_or(Rounding::Nearest),
            whole: if to == from { form.take_with(Rounding::parse_whole) } else { None },
            ftz: general && (to == Format::F32 || from == Format::F32) && form.take(Ftz),
            sat: general && to != Format::Bf16 && from != Format::Bf16 && form.take(Sat),
            relu,
            satfinite,
        })
    }

    #[inline]
    fn of(self, a: Bits) -> Bits {
        let Cast { to, from, ftz, sat, .. } = self;
        // A subnormal f16 is a normal f32, and a GPU flushes nothing on the way to f16.
        let x =
            from.read(a, ftz && matches!(from, Format::F32 | Format::Bf16) && to != Format::F16);
        let moves_bits =
            (to == from && to >= Format::F32) || (to, from) == (Format::F32, Format::Bf16);
        if moves_bits && self.whole.is_none() && !ftz && !sat {
            return x.0;
        }
        let y = self.limit(self.whole.map_or(x, |round| x.round(round)));
        match (to, from) {
            (Format::F64, _) if sat => y.widen().0,
            (Format::F64, Format::F64) => y.fix_nan(&[x]),
            (Format::F64, _) => {
                let nan = from.nan_to_double(if ftz { u64::MAX.like(a) >> 1 } else { a });
                y.widen().fix_nan(&[Float(x.is_nan().select(nan.0, 0u64.like(nan.0)))])
            }
            (_, Format::F64) if sat => self.round_double(y),
            (_, Format::F64) => x.is_nan().select(to.nan_from_double(x), self.round_double(y)),
            (Format::F32, _) if sat => y.0,
            _ if to == from => to.write(y, &[]),
            _ => to.round(y, self.rounding),
        }
    }

    /// Applies `.sat`, `.relu` and `.satfinite`, whose bounds every rounding keeps.
    #[inline]
    fn limit(self, x: Float) -> Float {
        let x = if self.sat { saturate(x) } else { x };
        let x = if self.relu { rectify(x) } else { x };
        if self.satfinite { x.clamp(-self.to.greatest(), self.to.greatest()) } else { x }
    }

    /// Rounds an f64, and may give any NaN.
    #[inline]
    fn round_double(self, x: Float) -> Bits {
        let single = |x| narrow(x, self.rounding);
        match self.to {
            Format::F32 if self.ftz => flush_rounded(single(x), single(x + x)).0,
            Format::F32 => single(x).0,
            half => half.round(x, self.rounding),
        }
    }
}
