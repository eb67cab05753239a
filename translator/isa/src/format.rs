//! The floating-point formats, and the way between their bits and numbers to compute with.
//!
//! Every format but f64 is read as an f32, which loses nothing.

use rouge_ir::{Convert, Scalar};

use crate::bits::{Bits, Float, Like, ones, power_of_two};
use crate::rounding::{Rounding, narrow, redirect};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Format {
    E2m1,
    /// It and `E3m2` have six bits, at the bottom of a byte.
    E2m3,
    E3m2,
    E4m3,
    E5m2,
    F16,
    Bf16,
    /// An f32 whose low 13 bits are zero.
    Tf32,
    F32,
    F64,
}

/// What a GPU gives for every NaN of 16 bits.
pub const HALF_NAN: u64 = 0x7fff;
/// The exponent of an f64 NaN, and the bit that makes it quiet.
const DOUBLE_QUIET_NAN: u64 = 0x7ff8 << 48;

/// `x`, or a zero of its sign where `witness` is nearer to zero than `bound`.
#[inline]
pub fn flush_where(x: Float, witness: Float, bound: f64) -> Float {
    witness.abs().lt(bound).choose(x * 0.0, x)
}

impl Format {
    pub const fn bits(self) -> u64 {
        match self {
            Format::E2m1 => 4,
            Format::E2m3 | Format::E3m2 | Format::E4m3 | Format::E5m2 => 8,
            Format::F16 | Format::Bf16 => 16,
            Format::Tf32 | Format::F32 => 32,
            Format::F64 => 64,
        }
    }

    /// How many bits follow the binary point.
    pub const fn fraction(self) -> u64 {
        match self {
            Format::E2m1 => 1,
            Format::E3m2 | Format::E5m2 => 2,
            Format::E2m3 | Format::E4m3 => 3,
            Format::Bf16 => 7,
            Format::F16 | Format::Tf32 => 10,
            Format::F32 => 23,
            Format::F64 => 52,
        }
    }

    const fn sign_bit(self) -> u64 {
        match self {
            Format::E2m3 | Format::E3m2 => 5,
            _ => self.bits() - 1,
        }
    }

    const fn bias(self) -> u64 {
        match self {
            Format::E2m1 | Format::E2m3 => 1,
            Format::E3m2 => 3,
            Format::E4m3 => 7,
            Format::E5m2 | Format::F16 => 15,
            Format::Bf16 | Format::Tf32 | Format::F32 => 127,
            Format::F64 => 1023,
        }
    }

    /// The bits of 1.0.
    pub const fn one(self) -> u64 {
        self.bias() << self.fraction()
    }

    pub const fn least_normal(self) -> f64 {
        power_of_two(1 - self.bias() as i64)
    }

    /// The greatest finite number. Below E5m2 there is no infinity: the last exponent has numbers.
    pub const fn greatest(self) -> f64 {
        match self {
            Format::E2m1 => 6.0,
            Format::E2m3 => 7.5,
            Format::E3m2 => 28.0,
            Format::E4m3 => 448.0,
            _ => (2.0 - power_of_two(-(self.fraction() as i64))) * power_of_two(self.bias() as i64),
        }
    }

    /// Replaces a number that is subnormal in this format with a zero of its sign.
    #[inline]
    pub fn flush(self, x: Float) -> Float {
        if x.0.facts.flushed { x } else { flush_where(x, x, self.least_normal()) }
    }

    /// The number that `bits` stand for. With `ftz`, a subnormal is read as zero.
    #[inline]
    pub fn read(self, bits: Bits, ftz: bool) -> Float {
        let half = |bits: Bits| Float(bits.convert(Convert::HalfToFloat, Scalar::B32));
        let rebiased = || {
            let (sign, shift) = (self.sign_bit(), 10 - self.fraction());
            let aligned = bits.field(0, sign + 1, true) << shift & (0x8000 | ones(sign) << shift);
            half(aligned) * power_of_two(15 - self.bias() as i64)
        };
        let x = match self {
            Format::E2m1 | Format::E2m3 | Format::E3m2 => rebiased(),
            Format::E4m3 => (bits & 0x7f).eq(0x7f).choose(f64::NAN, rebiased()),
            Format::E5m2 => half(bits << 8),
            Format::F16 => half(bits),
            Format::Bf16 => Float(bits << 16),
            Format::Tf32 | Format::F32 | Format::F64 => Float(bits),
        };
        if ftz { self.flush(x) } else { x }
    }

    /// The bits of a number that the format holds exactly. For `sources`, see [`Float::fix_nan`].
    #[inline]
    pub fn write(self, x: Float, sources: &[Float]) -> Bits {
        match self {
            Format::F16 => x.0.convert(Convert::FloatToHalf, Scalar::B32),
            Format::Bf16 => x.fix_nan(sources) >> 16,
            _ => x.fix_nan(sources),
        }
    }

    /// The bits of a number that is rounded to this format, which is narrower than f64. Below
    /// f16 it must be in range, and is rounded to nearest. Without a NaN, the greatest stands in.
    #[inline]
    pub fn round(self, x: Float, rounding: Rounding) -> Bits {
        match self {
            Format::F32 | Format::F64 => narrow(x, rounding).fix_nan(&[]),
            _ if x.is_double() => self.round(narrow(x, Rounding::Odd), rounding),
            Format::E2m1 | Format::E2m3 | Format::E3m2 | Format::E4m3 | Format::E5m2 => {
                x.is_nan().select(Bits::b32(ones(self.sign_bit())), self.to_byte(x))
            }
            Format::F16 => {
                let nearest = self.write(x, &[]);
                redirect(nearest, 16, rounding, || x.abs() - self.read(nearest, false).abs())
            }
            Format::Bf16 => x.is_nan().select(Bits::b32(HALF_NAN), shorten(x.0, 16, rounding)),
            Format::Tf32 => {
                x.is_nan().select(Bits::b32(0x7fff_e000), shorten(x.0, 13, rounding) << 13)
            }
        }
    }

    fn to_byte(self, x: Float) -> Bits {
        let (size, dropped) = (x.abs(), 23 - self.fraction());
        let normal = shorten(size.0, dropped, Rounding::Nearest);
        // Adding this leaves a count of the smallest subnormal in the low bits.
        let anchor = (self.least_normal() * power_of_two(dropped as i64)).like(x);
        let bits = size.lt(self.least_normal()).select(
            (size + anchor).0 - anchor.0,
            normal - ((127 - self.bias()) << self.fraction()),
        );
        bits | x.sign() >> (31 - self.sign_bit())
    }

    /// The quiet f64 NaN with the sign and payload of a NaN in this format.
    pub fn nan_to_double(self, bits: Bits) -> Float {
        let aligned = bits.field(0, self.bits(), true).resize(Scalar::B64, true);
        Float(aligned << (52 - self.fraction()) | DOUBLE_QUIET_NAN)
    }

    /// The quiet NaN in this format with the sign and the top of the payload of an f64 NaN.
    pub fn nan_from_double(self, x: Float) -> Bits {
        let magnitude = ones(self.bits() - 1);
        let payload = (x.0 >> (52 - self.fraction())).low() & magnitude;
        let sign = (x.sign() >> (64 - self.bits())).low();
        sign | payload | (1 << (self.fraction() - 1))
    }
}

/// Drops the low bits of an f32 that is no NaN, and rounds what is left.
#[inline]
fn shorten(bits: Bits, dropped: u64, rounding: Rounding) -> Bits {
    let almost_one = ones(dropped);
    let biased = match rounding {
        Rounding::Nearest => bits + almost_one / 2 + bits.field(dropped, 1, false),
        Rounding::Zero => bits,
        Rounding::Down => bits + (bits.shr_s(31) & almost_one),
        Rounding::Up => bits + (!bits.shr_s(31) & almost_one),
        Rounding::Odd => bits | ((bits & almost_one) + almost_one),
    };
    biased >> dropped
}
