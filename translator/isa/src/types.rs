//! The types that instructions name, and how their values sit in registers.

use rouge_ir::Scalar;
use rouge_ir::intrinsic::Modifier;
use rouge_ptx::Type;

use crate::bits::{Bits, ones};
use crate::format::Format;

/// One element, or two that are packed with the first in the low half.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ty {
    pub kind: Kind,
    /// The size of one element.
    pub bits: u64,
    pub pair: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Untyped,
    Unsigned,
    Signed,
    Float(Format),
}

impl Ty {
    pub const PRED: Ty = Ty::new(Kind::Untyped, 1);
    pub const U32: Ty = Ty::new(Kind::Unsigned, 32);
    pub const S32: Ty = Ty::new(Kind::Signed, 32);
    /// `ue8m0x2`: two powers of two, each an f32's exponent.
    pub const SCALES: Ty = Ty { kind: Kind::Untyped, bits: 8, pair: true };

    pub const fn new(kind: Kind, bits: u64) -> Ty {
        Ty { kind, bits, pair: false }
    }

    /// The type that a modifier names, if it names one.
    pub fn of(modifier: Modifier) -> Option<Ty> {
        use Modifier::*;
        let float = |format: Format| Ty::new(Kind::Float(format), format.bits());
        let pair = |ty| Ty { pair: true, ..ty };
        let among = |kind, types: &[Modifier], least: u64| {
            types.iter().position(|&ty| ty == modifier).map(|at| Ty::new(kind, least << at))
        };
        Some(match modifier {
            Pred => Ty::PRED,
            F16 => float(Format::F16),
            Bf16 => float(Format::Bf16),
            Tf32 => float(Format::Tf32),
            F32 => float(Format::F32),
            F64 => float(Format::F64),
            F16x2 => pair(float(Format::F16)),
            Bf16x2 => pair(float(Format::Bf16)),
            F32x2 => pair(float(Format::F32)),
            E2m1x2 => pair(float(Format::E2m1)),
            E2m3x2 => pair(float(Format::E2m3)),
            E3m2x2 => pair(float(Format::E3m2)),
            Ue8m0x2 => Ty::SCALES,
            E4m3x2 => pair(float(Format::E4m3)),
            E5m2x2 => pair(float(Format::E5m2)),
            U16x2 => pair(Ty::new(Kind::Unsigned, 16)),
            S16x2 => pair(Ty::new(Kind::Signed, 16)),
            _ => among(Kind::Untyped, &[B16, B32, B64], 16)
                .or(among(Kind::Unsigned, &[U2, U4, U8, U16, U32, U64], 2))
                .or(among(Kind::Signed, &[S2, S4, S8, S16, S32, S64], 2))?,
        })
    }

    pub fn signed(self) -> bool {
        self.kind == Kind::Signed
    }

    pub fn format(self) -> Option<Format> {
        match self.kind {
            Kind::Float(format) => Some(format),
            _ => None,
        }
    }

    /// The size of the whole.
    pub fn size(self) -> u64 {
        self.bits << u32::from(self.pair)
    }

    /// What holds one element.
    pub fn scalar(self) -> Scalar {
        if self.bits == 64 { Scalar::B64 } else { Scalar::B32 }
    }

    /// The register type by which an operand of this type is read or written.
    pub fn register(self) -> Type {
        use Type::*;
        let by_size = |types: [Type; 4]| types[(self.size() / 8).ilog2() as usize];
        match (self.kind, self.pair) {
            _ if self == Ty::PRED => Pred,
            (Kind::Unsigned, false) => by_size([U8, U16, U32, U64]),
            (Kind::Signed, false) => by_size([S8, S16, S32, S64]),
            (Kind::Float(Format::F16), false) => F16,
            (Kind::Float(Format::F16), true) => F16x2,
            (Kind::Float(Format::Bf16), false) => Bf16,
            (Kind::Float(Format::Bf16), true) => Bf16x2,
            (Kind::Float(Format::F32), false) => F32,
            (Kind::Float(Format::F64), false) => F64,
            _ => by_size([B8, B16, B32, B64]),
        }
    }

    /// An element, extended by its sign or by zeros to fill what holds it.
    #[inline]
    pub fn extend(self, x: Bits) -> Bits {
        if self.signed() { x.field(0, self.bits, true) } else { x }
    }

    /// Cuts an integer to one element, which is how it sits in a register.
    #[inline]
    pub fn wrap(self, x: Bits) -> Bits {
        if self.bits < 32 && self != Ty::PRED { x & ones(self.bits) } else { x }
    }

    /// The least and the greatest integer.
    pub fn range(self) -> (i128, i128) {
        let count = 1 << self.bits;
        if self.signed() { (-count / 2, count / 2 - 1) } else { (0, count - 1) }
    }

    /// Limits a signed integer, whose size exceeds this type's, to this type's range.
    #[inline]
    pub fn clamp(self, x: Bits) -> Bits {
        let (least, greatest) = self.range();
        x.max_s(least as u64).min_s(greatest as u64)
    }

    /// One element of a pair.
    #[inline]
    pub fn element(self, x: Bits, index: u64) -> Bits {
        x.field(index * self.bits, self.bits, false).low()
    }

    /// The pair of two elements.
    #[inline]
    pub fn pack(self, low: Bits, high: Bits) -> Bits {
        let whole = if self.size() == 64 { Scalar::B64 } else { Scalar::B32 };
        low.resize(whole, false) | high.resize(whole, false) << self.bits
    }
}
