//! Addresses that are one scalar plus a constant for each lane, as `tid / 4 * 34 + tid % 4` is.
//!
//! The scalar follows the address's arithmetic, and the constants are worked out here. So the
//! access needs no vector of addresses, and a few tests of scalars show that nothing wrapped.

use rouge_ir::abi::MAX_WIDTH;
use rouge_ir::{
    Binary, Cond, Convert, Op, Scalar, Space, Special, Type, Unary, Value, Values, eval,
};

use super::emitter::Strand;
use super::scattered::Scattered;

/// How many of an address's instructions are looked at.
const BUDGET: u32 = 80;
/// How far a lane may be from the scalar, either way.
const REACH: u64 = 1 << 29;

/// Lane `i` holds `base + lanes[i]`, modulo the value's size.
#[derive(Clone)]
struct Offsets {
    /// `None` is zero.
    base: Option<Value>,
    /// How many of its low bits are zero.
    zeros: u32,
    lanes: Vec<i64>,
}

impl Offsets {
    fn constant(lanes: Vec<i64>) -> Offsets {
        Offsets { base: None, zeros: u64::BITS, lanes }
    }

    fn map(&self, f: impl Fn(i64) -> i64) -> Vec<i64> {
        self.lanes.iter().map(|&lane| f(lane)).collect()
    }

    fn zip(&self, other: &Offsets, f: impl Fn(i64, i64) -> i64) -> Vec<i64> {
        self.lanes.iter().zip(&other.lanes).map(|(&x, &y)| f(x, y)).collect()
    }

    /// The bits of the constants that are not among the `low` ones, if all lanes have the same.
    fn high(&self, low: i64) -> Option<i64> {
        let high = self.lanes[0] & !low;
        self.lanes.iter().all(|lane| lane & !low == high).then_some(high)
    }
}

impl Strand<'_> {
    /// Emits `access` for each lane's address. Where it can, it gives it constant indices.
    pub fn by_addresses(
        &mut self,
        address: Value,
        space: Space,
        access: &dyn Fn(&mut Self, Scattered) -> Values,
    ) -> Values {
        let general = |this: &mut Self| {
            let addresses = this.scattered(address, space, 0);
            access(this, addresses)
        };
        let is_promising = self.is_hot() && !self.from_data.contains(address);
        let mut walk = Walk { strand: self, guards: Vec::new(), budget: BUDGET };
        let Some(offsets) = is_promising.then(|| walk.offsets(address)).flatten() else {
            return general(self);
        };
        // A window's offsets are extended to make host addresses.
        let offsets = if space.is_window() { walk.extend(offsets, true) } else { offsets };
        let (mut base, guards) = (walk.base(&offsets, Scalar::B64, 0), walk.guards);
        if space.is_window() {
            let window = self.frame.window(&mut self.b, space);
            base = self.b.binary(Binary::Add, window, base);
        }
        let lanes = offsets.lanes.iter().map(|&lane| lane as u64).collect();
        let indices = self.lanes(Type::B32.by(self.geometry.width), lanes);
        let holds = self.all_of(guards);
        self.either(holds, |this| access(this, Scattered::bytes(base, indices)), general)
    }
}

struct Walk<'s, 'a> {
    strand: &'s mut Strand<'a>,
    /// What must hold for the offsets so far to be right.
    guards: Vec<Option<Value>>,
    budget: u32,
}

impl Walk<'_, '_> {
    fn offsets(&mut self, value: Value) -> Option<Offsets> {
        self.budget = self.budget.checked_sub(1)?;
        let Strand { source, shapes, geometry, .. } = *self.strand;
        let (scalar, all) = (source.ty(value).scalar, |lane| vec![lane; geometry.width as usize]);
        let is_near = |lane: &i64| lane.unsigned_abs() < REACH;
        if let Some(small) = source.constant(value).map(|bits| scalar.signed(bits)).filter(is_near)
        {
            return Some(Offsets::constant(all(small)));
        }
        if let Some(shape) = shapes.affine(value).filter(|shape| shape.is_uniform()) {
            let base = Some(self.strand.value(value));
            return Some(Offsets { base, zeros: shape.zeros, lanes: all(0) });
        }
        let guards = self.guards.len();
        let offsets = self.derive(value).or_else(|| {
            self.guards.truncate(guards);
            self.follow_stride(value).filter(|_| scalar != Scalar::Pred)
        })?;
        offsets.lanes.iter().all(is_near).then_some(offsets)
    }

    /// Takes what [`bases`](super::bases) have of an affine value, such as `i % width`.
    fn follow_stride(&mut self, value: Value) -> Option<Offsets> {
        let Strand { shapes, geometry, ref bases, .. } = *self.strand;
        let (shape, bases) =
            (shapes.affine(value)?, bases.get(&value).filter(|it| it.firsts.len() == 1)?);
        self.guards.push(bases.holds);
        let lanes =
            (0..geometry.width.into()).map(|lane| shape.stride.saturating_mul(lane)).collect();
        Some(Offsets { base: Some(bases.firsts[0]), zeros: 0, lanes })
    }

    fn derive(&mut self, value: Value) -> Option<Offsets> {
        let Strand { source, geometry, .. } = *self.strand;
        let scalar = source.ty(value).scalar;
        Some(match source.expr(value) {
            Some((Op::Special(Special::ThreadIndex), _)) => Offsets {
                base: Some(self.strand.first),
                zeros: geometry.width.ilog2(),
                lanes: (0..geometry.width.into()).collect(),
            },
            Some((op, args)) if op.is_lanewise() && !op.reads_floats() => {
                let operands: Option<Vec<_>> = args.iter().map(|&arg| self.offsets(arg)).collect();
                self.apply(op, &operands?, [source.ty(args[0]).scalar, scalar])?
            }
            _ => self.speculate(value)?,
        })
    }

    /// Takes the constants from a [sample](crate::analysis::samples), and tests them.
    fn speculate(&mut self, value: Value) -> Option<Offsets> {
        let this = &mut *self.strand;
        let sample = this.samples.get(&value).filter(|_| this.geometry.width <= MAX_WIDTH)?;
        let (vector, scalar) = (this.value(value), this.source.ty(value).scalar);
        let mut strands = sample.chunks(this.geometry.width as usize).map(|lanes| {
            Vec::from_iter(lanes.iter().map(|lane| scalar.signed(lane.wrapping_sub(lanes[0]))))
        });
        let lanes = strands
            .next()
            .filter(|first| scalar != Scalar::Pred && strands.all(|it| it == *first))?;
        let base = this.shuffle(&[vector], [0]);
        let steps = this.lanes(this.b.ty(vector), lanes.iter().map(|&lane| lane as u64).collect());
        let (bases, first) = (this.b.binary(Binary::Sub, vector, steps), this.splat(base));
        let wrong = this.b.compare(Cond::Ne, bases, first);
        self.guards.push(Some(this.none_on(wrong)));
        Some(Offsets { base: Some(base), zeros: 0, lanes })
    }

    fn apply(&mut self, op: Op, args: &[Offsets], [from, to]: [Scalar; 2]) -> Option<Offsets> {
        use Binary::*;
        if args.iter().all(|arg| arg.base.is_none()) {
            let lane = |n: usize| {
                let args = Vec::from_iter(args.iter().map(|arg| arg.lanes[n] as u64 & from.ones()));
                to.signed(eval::lanewise(op, from, to, &args))
            };
            let lanes = (0..args[0].lanes.len()).map(lane).collect();
            return (from != Scalar::Pred && to != Scalar::Pred).then(|| Offsets::constant(lanes));
        }
        let constant = |y: &Offsets| y.high(0).filter(|_| y.base.is_none());
        Some(match (op, args) {
            (Op::Binary(op @ (Add | Sub)), [x, y]) => {
                let bases = [x, y].map(|it| self.base(it, to, 0));
                let base = Some(self.strand.b.binary(op, bases[0], bases[1]));
                let lanes = x.zip(y, |x, y| if op == Add { x + y } else { x - y });
                Offsets { base, zeros: x.zeros.min(y.zeros), lanes }
            }
            (Op::Unary(Unary::Not), [x]) => {
                let negated = self.scale(x, -1);
                Offsets { lanes: negated.map(|lane| lane - 1), ..negated }
            }
            (Op::Binary(Mul), [x, y]) => self.scale(x, constant(y)?),
            (Op::Binary(Shl), [x, y]) => {
                self.scale(x, 1 << constant(y).filter(|by| (0..30).contains(by))?)
            }
            (Op::Binary(op @ (ShrS | ShrU)), [x, y]) => {
                self.shift_right(op, x, constant(y).filter(|by| (0..30).contains(by))? as u32, to)?
            }
            (Op::Binary(op @ (And | Or | Xor)), [x, y]) => self.bitwise(op, x, y, to)?,
            (Op::Convert(how @ (Convert::SignExtend | Convert::ZeroExtend)), [x]) => {
                self.extend(x.clone(), how == Convert::SignExtend)
            }
            (Op::Convert(Convert::Truncate), [x]) => {
                Offsets { base: x.base.map(|base| self.strand.b.resize(base, to)), ..x.clone() }
            }
            _ => return None,
        })
    }

    /// The scalar, plus `more`.
    fn base(&mut self, x: &Offsets, scalar: Scalar, more: i64) -> Value {
        let base = x.base.unwrap_or_else(|| self.strand.b.constant(scalar, 0));
        self.strand.b.binary_imm(Binary::Add, base, more as u64)
    }

    fn scale(&mut self, x: &Offsets, factor: i64) -> Offsets {
        let base = x.base.map(|base| self.strand.b.binary_imm(Binary::Mul, base, factor as u64));
        Offsets {
            base,
            zeros: x.zeros + factor.trailing_zeros(),
            lanes: x.map(|lane| lane * factor),
        }
    }

    fn shift_right(&mut self, op: Binary, x: &Offsets, by: u32, scalar: Scalar) -> Option<Offsets> {
        let (base, lanes, zeros) = if by <= x.zeros {
            let Offsets { base, zeros, lanes } =
                self.without_wrapping(x, by, op == Binary::ShrS, scalar);
            (base?, lanes.iter().map(|lane| lane >> by).collect(), zeros.min(scalar.bits()) - by)
        } else {
            (self.base(x, scalar, x.high(low_bits(x.zeros))?), x.map(|_| 0), 0)
        };
        Some(Offsets { base: Some(self.strand.b.binary_imm(op, base, by.into())), zeros, lanes })
    }

    /// The scalars have no part in the low bits. The constants must have none in the others, or
    /// else `y` must treat all those alike.
    fn bitwise(&mut self, op: Binary, x: &Offsets, y: &Offsets, scalar: Scalar) -> Option<Offsets> {
        let (x, y) = if x.base.is_none() { (y, x) } else { (x, y) };
        let (zeros, low) = (x.zeros.min(y.zeros).min(30), low_bits(x.zeros.min(y.zeros)));
        let lanes = x.zip(y, |x, y| eval::binary(op, Scalar::B64, x as u64, y as u64) as i64);
        Some(match (op, y.high(low)?) {
            (Binary::And, 0) if y.base.is_none() => Offsets::constant(lanes),
            (_, high) if y.base.is_none() && high == if op == Binary::And { !low } else { 0 } => {
                Offsets { lanes, ..x.clone() }
            }
            (_, high) => {
                let bases = [self.base(x, scalar, x.high(low)?), self.base(y, scalar, high)];
                let base = Some(self.strand.b.binary(op, bases[0], bases[1]));
                Offsets { base, zeros, lanes: lanes.iter().map(|lane| lane & low).collect() }
            }
        })
    }

    fn extend(&mut self, x: Offsets, signed: bool) -> Offsets {
        let how = if signed { Convert::SignExtend } else { Convert::ZeroExtend };
        let x = self.without_wrapping(&x, 0, signed, Scalar::B32);
        Offsets { base: x.base.map(|base| self.strand.b.convert(how, base, Scalar::B64)), ..x }
    }

    /// The same with constants that count up from the scalar, which keeps its `zeros`, and a guard
    /// that no lane passes the greatest number.
    fn without_wrapping(
        &mut self,
        x: &Offsets,
        zeros: u32,
        signed: bool,
        scalar: Scalar,
    ) -> Offsets {
        if x.high(low_bits(x.zeros)) == Some(0) {
            return x.clone();
        }
        let least =
            x.lanes.iter().fold(i64::MAX, |least, &lane| least.min(lane)) & !low_bits(zeros);
        let (base, lanes) = (self.base(x, scalar, least), x.map(|lane| lane - least));
        let reach = lanes.iter().fold(0, |most, &lane| most.max(lane)) as u64;
        let (cond, most) =
            if signed { (Cond::LeS, scalar.ones() >> 1) } else { (Cond::LeU, scalar.ones()) };
        self.guards.push(Some(self.strand.b.compare_imm(cond, base, most - reach)));
        Offsets { base: Some(base), zeros: x.zeros.min(least.trailing_zeros()), lanes }
    }
}

/// A mask of this many low bits, or of as many as a constant has.
fn low_bits(count: u32) -> i64 {
    (1 << count.min(30)) - 1
}
