//! How a value runs across a group of neighbouring threads, and how arithmetic changes that.
//!
//! PTX does not promise that an index never wraps, so a stride often holds only under a
//! [`Guard`], which compiled code tests before it relies on it. That also makes speculation safe:
//! `i % width` is given the stride of `i`, and the few groups that straddle a row take a slow path.

use rouge_ir::{Binary, Cond, Convert, Function, InstData, Op, Scalar, Special, Unary, Value};

/// Lane `i` holds the first lane's value plus `i * stride`, modulo the value's size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Affine {
    pub stride: i64,
    /// How many low bits of the first lane's value are zero.
    pub zeros: u32,
    /// Whether this holds with no guard, here or in what the value was made from.
    pub proven: bool,
}

/// What compiled code must test for a result to have its stride.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guard {
    /// Only that the arguments have theirs.
    None,
    /// Also that the affine argument does not wrap between the first lane and the last.
    NoWrap { signed: bool },
    /// Also that the last lane's result fits, which settles those between.
    Endpoints { signed: bool },
    /// It is speculated, and tested in every lane.
    EveryLane,
}

impl Affine {
    pub const UNIFORM: Affine = Affine { stride: 0, zeros: 0, proven: true };

    pub fn speculated(stride: i64) -> Affine {
        Affine { stride, zeros: 0, proven: false }
    }

    pub fn is_uniform(self) -> bool {
        self.stride == 0 && self.proven
    }
}

/// The rules for groups of one size.
pub struct Rules<'a, F> {
    pub func: &'a Function,
    /// The threads in a group: a power of two, which divides the first one's index.
    pub lanes: u32,
    pub shape_of: F,
}

type Derived = Option<(i64, u32, Guard)>;

impl<F: Fn(Value) -> Option<Affine>> Rules<'_, F> {
    /// The shape of a pure instruction's result.
    pub fn derive(&self, inst: &InstData) -> Option<(Affine, Guard)> {
        let args: Option<smallvec::SmallVec<[Affine; 4]>> =
            inst.args.iter().map(|&arg| (self.shape_of)(arg)).collect();
        let Some(args) = args else {
            return self
                .is_slow_quotient(inst)
                .then_some((Affine::speculated(0), Guard::EveryLane));
        };
        let (stride, zeros, guard) = match (inst.op, &args[..]) {
            (Op::Special(Special::ThreadIndex), _) => (1, self.lanes.ilog2(), Guard::None),
            _ if args.iter().all(|arg| arg.stride == 0) => {
                (0, self.zeros(inst, &args), Guard::None)
            }
            (Op::Binary(op), &[x, y]) => self.binary(op, inst, x, y)?,
            (Op::Unary(Unary::Not), &[x]) => (x.stride.wrapping_neg(), 0, Guard::None),
            (Op::Convert(Convert::Truncate), &[x]) => (x.stride, x.zeros, Guard::None),
            (Op::Convert(Convert::SignExtend), &[x]) => self.extend(x, true)?,
            (Op::Convert(Convert::ZeroExtend), &[x]) => self.extend(x, false)?,
            (Op::Compare(cond), &[x, y]) => self.compare(cond, inst, x, y)?,
            (Op::Select, &[pred, x, y]) if x.stride == y.stride && pred.stride == 0 => {
                (x.stride, x.zeros.min(y.zeros), Guard::None)
            }
            _ => return None,
        };
        let scalar = self.func.ty(*inst.results.first()?).scalar;
        let proven = guard == Guard::None && args.iter().all(|arg| arg.proven);
        let (stride, zeros) = (scalar.signed(stride as u64), zeros.min(scalar.bits()));
        Some((Affine { stride, zeros, proven }, guard))
    }

    /// The known low zeros of the first lane's result.
    fn zeros(&self, inst: &InstData, args: &[Affine]) -> u32 {
        use Binary::*;
        let amount = || self.func.constant(inst.args[1]).map(|amount| amount as u32);
        match (inst.op, args) {
            (Op::Const(bits), _) => bits.trailing_zeros(),
            (Op::Binary(Add | Sub | Or | Xor), [x, y]) | (Op::Select, [_, x, y]) => {
                x.zeros.min(y.zeros)
            }
            (Op::Binary(Mul), [x, y]) => x.zeros + y.zeros,
            (Op::Binary(And), [x, y]) => x.zeros.max(y.zeros),
            (Op::Binary(Shl), [x, _]) => x.zeros + amount().unwrap_or(0),
            (Op::Binary(ShrS | ShrU), [x, _]) => {
                amount().map_or(0, |amount| x.zeros.saturating_sub(amount))
            }
            (Op::Convert(Convert::ZeroExtend | Convert::SignExtend | Convert::Truncate), [x]) => {
                x.zeros
            }
            _ => 0,
        }
    }

    /// How far the last lane is from the first, if that is a small part of the value's range.
    fn reach(&self, x: Affine, scalar: Scalar) -> Option<u64> {
        let reach = x.stride.unsigned_abs().checked_mul((self.lanes - 1).into())?;
        (reach <= scalar.ones() >> 2).then_some(reach)
    }

    /// If the lanes differ only in low bits that are zero in the first, how many bits those are.
    fn confined(&self, x: Affine, scalar: Scalar) -> Option<u32> {
        let bits = 64 - self.reach(x, scalar)?.leading_zeros();
        (x.stride >= 0 && bits <= x.zeros).then_some(bits)
    }

    fn extend(&self, x: Affine, signed: bool) -> Derived {
        self.reach(x, Scalar::B32)?;
        let confined = self.confined(x, Scalar::B32).is_some();
        Some((x.stride, x.zeros, if confined { Guard::None } else { Guard::NoWrap { signed } }))
    }

    fn binary(&self, op: Binary, inst: &InstData, x: Affine, y: Affine) -> Derived {
        use Binary::*;
        let scalar = self.func.ty(inst.args[0]).scalar;
        let constant = self.func.constant(inst.args[1]);
        let plain = |stride| Some((stride, self.zeros(inst, &[x, y]), Guard::None));
        let (x, y) =
            if op.commutes() && !matches!(op, Add) && x.stride == 0 { (y, x) } else { (x, y) };
        let signed = matches!(op, ShrS | DivS | RemS | MinS | MaxS);
        match op {
            Add => plain(x.stride.wrapping_add(y.stride)),
            Sub => plain(x.stride.wrapping_sub(y.stride)),
            _ if y.stride != 0 => None,
            Mul => plain(x.stride.wrapping_mul(constant? as i64)),
            Shl => plain(x.stride.wrapping_shl(constant? as u32)),
            And | Or | Xor => match self.bitwise(op, scalar, x, y, constant) {
                Some(stride) => plain(stride),
                None => self.speculate_bitwise(op, scalar, x, constant),
            },
            ShrS | ShrU if x.stride.trailing_zeros() >= constant? as u32 => {
                let confined = self.confined(x, scalar).is_some();
                let guard = if confined { Guard::None } else { Guard::NoWrap { signed } };
                self.reach(x, scalar)?;
                Some((x.stride >> constant?, self.zeros(inst, &[x, y]), guard))
            }
            ShrS | ShrU => {
                let divisor = Affine { zeros: constant? as u32, ..y };
                self.divide(0, scalar, x, divisor, Some(1 << constant?), signed)
            }
            DivS | DivU => self.divide(0, scalar, x, y, constant, signed),
            RemS | RemU => self.divide(x.stride, scalar, x, y, constant, signed),
            MinS | MinU | MaxS | MaxU => {
                self.reach(x, scalar).and(Some((x.stride, 0, Guard::Endpoints { signed })))
            }
            _ => None,
        }
        .map(|(stride, zeros, guard)| match op {
            // An arithmetic shift rounds down, as an unsigned division does, but `DivS` does not.
            DivS | RemS if guard == Guard::None => (stride, 0, Guard::Endpoints { signed }),
            _ => (stride, zeros, guard),
        })
    }

    /// A quotient or remainder, which has `stride` if all lanes have one quotient.
    fn divide(
        &self,
        stride: i64,
        scalar: Scalar,
        x: Affine,
        y: Affine,
        divisor: Option<u64>,
        signed: bool,
    ) -> Derived {
        if divisor.is_some_and(|divisor| divisor != 0)
            && self.confined(x, scalar).is_some_and(|bits| bits <= y.zeros)
        {
            let zeros = if stride == 0 { 0 } else { x.zeros.min(y.zeros) };
            return Some((stride, zeros, Guard::None));
        }
        let reach = self.reach(x, scalar)?;
        let may_hold = divisor.is_none_or(|divisor| divisor > reach);
        may_hold.then_some((stride, 0, Guard::Endpoints { signed }))
    }

    /// The stride of `x op y`, where `y` treats alike all the bits in which the lanes of `x`
    /// differ.
    fn bitwise(
        &self,
        op: Binary,
        scalar: Scalar,
        x: Affine,
        y: Affine,
        constant: Option<u64>,
    ) -> Option<i64> {
        let below = |bits: u32| u64::MAX.checked_shr(64 - bits).unwrap_or(0);
        let differing = below(self.confined(x, scalar).unwrap_or(scalar.bits()))
            & !below(x.stride.trailing_zeros());
        match (op, constant.unwrap_or(!below(y.zeros)) & differing) {
            (Binary::And, 0) => Some(0),
            (_, 0) => Some(x.stride),
            (Binary::And, kept) if kept == differing && constant.is_some() => Some(x.stride),
            _ => None,
        }
    }

    /// `i & (size - 1)` and `i ^ half` usually keep neighbours together.
    fn speculate_bitwise(
        &self,
        op: Binary,
        scalar: Scalar,
        x: Affine,
        constant: Option<u64>,
    ) -> Derived {
        let low = self.reach(x, scalar)?.next_power_of_two() - x.stride.unsigned_abs().min(1);
        let stride = match (op, constant.map(|bits| bits & low)) {
            (Binary::And, Some(0)) => 0,
            (_, None | Some(0)) => x.stride,
            (Binary::And, Some(kept)) if kept == low => x.stride,
            _ => return None,
        };
        Some((stride, 0, Guard::EveryLane))
    }

    /// A comparison is the same for the whole group if its bound cannot fall inside it: `tid < 32`.
    fn compare(&self, cond: Cond, inst: &InstData, x: Affine, y: Affine) -> Derived {
        let (lanes, bound, side) = if y.stride == 0 { (x, y, 1) } else { (y, x, 0) };
        let bits = self.confined(lanes, self.func.ty(inst.args[0]).scalar)?;
        // `lanes < bound` and `bound <= lanes` change at the bound, the other two just after it.
        let zeros = match (cond, side) {
            (Cond::LtS | Cond::LtU, 1) | (Cond::LeS | Cond::LeU, 0) => bound.zeros,
            (Cond::LtS | Cond::LtU | Cond::LeS | Cond::LeU, _) => {
                self.func.constant(inst.args[side])?.trailing_ones()
            }
            _ => return None,
        };
        (bound.stride == 0 && bits <= zeros).then_some((0, 0, Guard::None))
    }

    /// Whether this is the shift that ends a division by a large constant, done by multiplying.
    fn is_slow_quotient(&self, inst: &InstData) -> bool {
        let (Op::Binary(Binary::ShrS | Binary::ShrU), &[high, amount]) = (inst.op, &inst.args[..])
        else {
            return false;
        };
        let Some((Op::Binary(Binary::MulHighS | Binary::MulHighU), &[x, magic])) =
            self.func.expr(high)
        else {
            return false;
        };
        (self.shape_of)(x).is_some_and(|x| x.stride == 1)
            && self.func.constant(magic).is_some()
            && self.func.constant(amount).is_some_and(|amount| amount >= self.lanes.ilog2().into())
    }
}
