//! The values that meanings are written in: [`Bits`], and [`Float`] for the same bits as a number.
//!
//! A value is either known or [traced](super::trace). An operation on known values is carried out
//! at once, and any other is recorded as IR. So one function both evaluates an instruction and
//! lowers it, and the parts that depend on immediates alone cost nothing in compiled code.

use std::{array, ops};

use rouge_ir::intrinsic::Facts;
use rouge_ir::{Binary, Cond, Convert, Op, Round, Scalar, Unary, eval};

use crate::trace::{self, Operand};

/// A predicate, or 32 or 64 bits. Integer operators wrap, and shifts take their amount modulo the
/// size.
#[derive(Clone, Copy, Debug)]
pub struct Bits {
    /// The bits, zero-extended, or else the index of a step in the trace.
    word: u64,
    traced: bool,
    pub ty: Scalar,
    pub facts: Facts,
}

/// An f32 or an f64. Its operators round to nearest, and may give any NaN.
#[derive(Clone, Copy, Debug)]
pub struct Float(pub Bits);

/// An operand that is a value, or a literal that takes the size of the other operand.
pub trait Like<T> {
    fn like(self, other: T) -> T;
}

impl Like<Bits> for Bits {
    #[inline]
    fn like(self, _: Bits) -> Bits {
        self
    }
}

impl Like<Bits> for u64 {
    #[inline]
    fn like(self, other: Bits) -> Bits {
        Bits::new(other.ty, self)
    }
}

impl Like<Float> for Float {
    #[inline]
    fn like(self, _: Float) -> Float {
        self
    }
}

impl Like<Float> for f64 {
    #[inline]
    fn like(self, other: Float) -> Float {
        let bits = if other.is_double() { self.to_bits() } else { (self as f32).to_bits().into() };
        Float(Bits::new(other.0.ty, bits))
    }
}

/// Defines methods of two operands of one type, each of which is one operation of the IR.
macro_rules! methods {
    ($ty:ident -> $result:ident, $apply:ident: $($name:ident = $op:expr),*) => {$(
        #[inline]
        pub fn $name(self, other: impl Like<$ty>) -> $result {
            self.$apply($op, other.like(self))
        }
    )*};
}

/// The same for operators.
macro_rules! operators {
    ($ty:ident: $($operator:ident $name:ident = $op:ident),*) => {$(
        impl<T: Like<$ty>> ops::$operator<T> for $ty {
            type Output = $ty;

            #[inline]
            fn $name(self, other: T) -> $ty {
                self.binary(Binary::$op, other.like(self))
            }
        }
    )*};
}

operators!(Bits: Add add = Add, Sub sub = Sub, Mul mul = Mul, Shl shl = Shl, Shr shr = ShrU);
operators!(Bits: BitAnd bitand = And, BitOr bitor = Or, BitXor bitxor = Xor);
operators!(Float: Add add = FAdd, Sub sub = FSub, Mul mul = FMul, Div div = FDiv);

impl ops::Not for Bits {
    type Output = Bits;

    #[inline]
    fn not(self) -> Bits {
        self.unary(Unary::Not)
    }
}

impl ops::Neg for Bits {
    type Output = Bits;

    #[inline]
    fn neg(self) -> Bits {
        0.like(self) - self
    }
}

impl ops::Neg for Float {
    type Output = Float;

    #[inline]
    fn neg(self) -> Float {
        Float(self.0.unary(Unary::FNeg))
    }
}

impl From<Operand> for Bits {
    fn from(operand: Operand) -> Bits {
        match operand {
            Operand::Known(ty, bits) => Bits::new(ty, bits),
            Operand::Step(ty, step) => Bits { word: step as u64, traced: true, ..Bits::new(ty, 0) },
        }
    }
}

impl From<Bits> for Operand {
    fn from(Bits { word, traced, ty, .. }: Bits) -> Operand {
        if traced { Operand::Step(ty, word as usize) } else { Operand::Known(ty, word) }
    }
}

impl Bits {
    /// A known value, cut to its type's size.
    #[inline]
    pub fn new(ty: Scalar, bits: u64) -> Bits {
        Bits { word: bits & ty.ones(), traced: false, ty, facts: Facts::default() }
    }

    #[inline]
    pub fn b32(bits: u64) -> Bits {
        Bits::new(Scalar::B32, bits)
    }

    #[inline]
    pub fn known(self) -> Option<u64> {
        (!self.traced).then_some(self.word)
    }

    pub fn step(self) -> Option<usize> {
        self.traced.then_some(self.word as usize)
    }

    #[cold]
    fn record(op: Op, ty: Scalar, args: &[Bits]) -> Bits {
        trace::operation(op, ty, args.iter().map(|&arg| arg.into()).collect()).into()
    }

    #[inline(always)]
    fn apply<const N: usize>(op: Op, ty: Scalar, args: [Bits; N]) -> Bits {
        if args.iter().any(|arg| arg.traced) {
            return Bits::record(op, ty, &args);
        }
        let words: [u64; N] = array::from_fn(|i| args[i].word);
        Bits::new(ty, eval::lanewise(op, args[0].ty, ty, &words))
    }

    /// A function that the IR cannot express. A form that needs one has no expansion.
    pub fn opaque<const N: usize>(args: [Bits; N], f: impl FnOnce([u64; N]) -> u64) -> Bits {
        if args.iter().any(|arg| arg.traced) {
            return trace::opaque(args[0].ty).into();
        }
        Bits::new(args[0].ty, f(args.map(|arg| arg.word)))
    }

    #[inline(always)]
    pub fn unary(self, op: Unary) -> Bits {
        Bits::apply(Op::Unary(op), self.ty, [self])
    }

    #[inline(always)]
    pub fn binary(self, op: Binary, other: Bits) -> Bits {
        debug_assert_eq!(self.ty, other.ty);
        Bits::apply(Op::Binary(op), self.ty, [self, other])
    }

    #[inline(always)]
    pub fn compare(self, cond: Cond, other: Bits) -> Bits {
        debug_assert_eq!(self.ty, other.ty);
        Bits::apply(Op::Compare(cond), Scalar::Pred, [self, other])
    }

    #[inline(always)]
    pub fn convert(self, op: Convert, to: Scalar) -> Bits {
        Bits::apply(Op::Convert(op), to, [self])
    }

    /// That row of the table of quadratics.
    pub fn coefficients(self) -> Bits {
        Bits::apply(Op::Coefficients, Scalar::B64, [self])
    }

    methods!(Bits -> Bits, binary: shr_s = Binary::ShrS, rotate_left = Binary::RotateLeft);
    methods!(Bits -> Bits, binary: min_s = Binary::MinS, max_s = Binary::MaxS, min_u = Binary::MinU);
    methods!(Bits -> Bits, compare: eq = Cond::Eq, ne = Cond::Ne, lt_s = Cond::LtS, lt_u = Cond::LtU);

    /// `then` where this predicate is true, and `otherwise` elsewhere.
    #[inline]
    pub fn select(self, then: Bits, otherwise: impl Like<Bits>) -> Bits {
        let otherwise = otherwise.like(then);
        match self.known() {
            Some(0) => otherwise,
            Some(_) => then,
            None => Bits::record(Op::Select, then.ty, &[self, then, otherwise]),
        }
    }

    /// [`Bits::select`] for floats.
    #[inline]
    pub fn choose(self, then: impl Like<Float>, otherwise: Float) -> Float {
        Float(self.select(then.like(otherwise).0, otherwise.0))
    }

    /// This predicate as 1 or 0.
    #[inline]
    pub fn as_int(self, ty: Scalar) -> Bits {
        self.select(Bits::new(ty, 1), 0)
    }

    /// Truncates or extends to another size.
    #[inline]
    pub fn resize(self, to: Scalar, signed: bool) -> Bits {
        match to {
            _ if to == self.ty => self,
            Scalar::B64 if signed => self.convert(Convert::SignExtend, to),
            Scalar::B64 => self.convert(Convert::ZeroExtend, to),
            _ => self.convert(Convert::Truncate, to),
        }
    }

    /// The low 32 bits.
    #[inline]
    pub fn low(self) -> Bits {
        self.resize(Scalar::B32, false)
    }

    /// The size in bits.
    #[inline]
    pub fn size(self) -> u64 {
        self.ty.bits().into()
    }

    /// The `len` bits from `start` upward, extended.
    #[inline]
    pub fn field(self, start: u64, len: u64, signed: bool) -> Bits {
        let above = self.size() - start - len;
        match (start, above) {
            (0, 0) => self,
            (_, 0) if signed => self.shr_s(start),
            (_, 0) => self >> start,
            _ if signed => (self << above).shr_s(above + start),
            (0, _) => self & ones(len),
            _ => (self >> start) & ones(len),
        }
    }

    /// The bits of `self` where `mask` is set, and those of `other` elsewhere.
    #[inline]
    pub fn merge(self, mask: impl Like<Bits>, other: Bits) -> Bits {
        let mask = mask.like(self);
        (self & mask) | (other & !mask)
    }
}

/// A mask of the low `len` bits, from 1 to 64.
#[inline]
pub const fn ones(len: u64) -> u64 {
    u64::MAX >> (64 - len)
}

/// Two to a power in the range of normal f64s.
pub const fn power_of_two(exponent: i64) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

impl Float {
    #[inline]
    pub fn is_double(self) -> bool {
        self.0.ty == Scalar::B64
    }

    /// The number, if it is known.
    #[inline]
    pub fn known(self) -> Option<f64> {
        self.widen().0.known().map(f64::from_bits)
    }

    #[inline(always)]
    fn binary(self, op: Binary, other: Float) -> Float {
        Float(self.0.binary(op, other.0))
    }

    #[inline(always)]
    fn compare(self, cond: Cond, other: Float) -> Bits {
        self.0.compare(cond, other.0)
    }

    methods!(Float -> Float, binary: min = Binary::FMin, max = Binary::FMax);
    methods!(Float -> Bits, compare: eq = Cond::FEq, lt = Cond::FLt, le = Cond::FLe);
    methods!(Float -> Bits, compare: unordered = Cond::FUnordered);

    #[inline]
    pub fn gt(self, other: impl Like<Float>) -> Bits {
        other.like(self).lt(self)
    }

    #[inline]
    pub fn is_nan(self) -> Bits {
        self.unordered(self)
    }

    #[inline]
    pub fn abs(self) -> Float {
        Float(self.0.unary(Unary::FAbs))
    }

    #[inline]
    pub fn sqrt(self) -> Float {
        Float(self.0.unary(Unary::FSqrt))
    }

    #[inline]
    pub fn recip(self) -> Float {
        1.0.like(self) / self
    }

    /// Rounds to a whole number.
    #[inline]
    pub fn round(self, round: Round) -> Float {
        Float(self.0.unary(Unary::FRound(round)))
    }

    /// `self * factor + addend`, rounded once.
    #[inline]
    pub fn fma(self, factor: impl Like<Float>, addend: impl Like<Float>) -> Float {
        Float(Bits::apply(Op::Fma, self.0.ty, [self.0, factor.like(self).0, addend.like(self).0]))
    }

    /// Limits the number to a range, and keeps a NaN.
    #[inline]
    pub fn clamp(self, low: f64, high: f64) -> Float {
        let x = self.lt(low).choose(low, self);
        x.gt(high).choose(high, x)
    }

    /// The sign bit, in place.
    #[inline]
    pub fn sign(self) -> Bits {
        self.0 & (1 << (self.0.size() - 1))
    }

    /// The same number as an f64.
    #[inline]
    pub fn widen(self) -> Float {
        if self.is_double() {
            self
        } else {
            Float(self.0.convert(Convert::FloatResize, Scalar::B64))
        }
    }

    /// The bits, with a GPU's choice of NaN. An f64 takes it from the first source that is one.
    #[inline]
    pub fn fix_nan(self, sources: &[Float]) -> Bits {
        let (x, ty) = (self.0, self.0.ty);
        match *if self.is_double() { sources } else { &[] } {
            [] => Bits::apply(Op::FixNan, ty, [x]),
            [a] => Bits::apply(Op::FixNan, ty, [x, a.0]),
            [a, b] => Bits::apply(Op::FixNan, ty, [x, a.0, b.0]),
            [a, b, c, ..] => Bits::apply(Op::FixNan, ty, [x, a.0, b.0, c.0]),
        }
    }
}
