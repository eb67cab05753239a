//! The types that instructions name, and how their values sit in registers.

use rouge_ptx::Type;

use super::bits::{Bits, ones};
use super::format::Format;
use crate::ir::Scalar;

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

    pub const fn new(kind: Kind, bits: u64) -> Ty {
        Ty { kind, bits, pair: false }
    }

    /// Reads a type that is written without its dot.
    pub fn parse(name: &str) -> Option<Ty> {
        if name == "pred" {
            return Some(Ty::PRED);
        }
        if let Some(element) = name.strip_suffix("x2") {
            return Ty::parse(element).map(|ty| Ty { pair: true, ..ty });
        }
        if let Some(format) = Format::parse(name) {
            return Some(Ty::new(Kind::Float(format), format.bits()));
        }
        let (kind, bits) = match name.split_at_checked(1)? {
            ("b", bits) => (Kind::Untyped, bits),
            ("u", bits) => (Kind::Unsigned, bits),
            ("s", bits) => (Kind::Signed, bits),
            _ => return None,
        };
        Some(Ty::new(kind, bits.parse().ok()?))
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
