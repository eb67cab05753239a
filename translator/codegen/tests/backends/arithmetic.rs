//! Every lanewise operation, in every size and width, on the values at which they go wrong.

use rouge_ir::Binary::{self, *};
use rouge_ir::Convert::*;
use rouge_ir::Unary::{self, *};
use rouge_ir::{Cond, Op, Round, Scalar, Type, Value};

use super::{Case, ROW, SIZES, WIDTHS, random_inputs};

const UNARY: [Unary; 6] = [Not, Abs, Popcount, LeadingZeros, TrailingZeros, BitReverse];
const ROUNDINGS: [Round; 4] = [Round::Nearest, Round::Zero, Round::Down, Round::Up];
const SIMPLE: [Binary; 10] = [Add, Sub, MinS, MinU, MaxS, MaxU, And, Or, Xor, Mul];
const DIVISIONS: [Binary; 4] = [DivS, DivU, RemS, RemU];
const SHIFTS: [Binary; 4] = [Shl, ShrS, ShrU, RotateLeft];
const FLOAT: [Binary; 6] = [FAdd, FSub, FMul, FDiv, FMin, FMax];
const CONDITIONS: [Cond; 10] = {
    use Cond::*;
    [Eq, Ne, LtS, LeS, LtU, LeU, FEq, FLt, FLe, FUnordered]
};

fn integer_edges(scalar: Scalar) -> Vec<u64> {
    let top = 1 << (scalar.bits() - 1);
    let sizes =
        [0, 1, 2, 3, 7, 10, 31, 32, 63, 641, 0x1ff_ffff, 1 << 31, 0xffff_ffff, top - 1, top];
    sizes.into_iter().flat_map(|x: u64| [x, x.wrapping_neg()]).map(|x| x & scalar.ones()).collect()
}

fn edges(scalar: Scalar) -> Vec<u64> {
    let powers = [-126, -25, -24, -14, 23, 31, 32, 52, 63, 64].map(|power| 2f64.powi(power));
    let sizes = [0.3, 0.5, 1.0, 1.5, 2.5, 65504.0, 65520.0, 8388607.5, 1e38, f64::INFINITY];
    let floats = powers.into_iter().chain(sizes).flat_map(|x| [x, -x]);
    let bits =
        |x: f64| if scalar == Scalar::B64 { x.to_bits() } else { (x as f32).to_bits().into() };
    let signalling = bits(f64::INFINITY) + 1;
    let halves = [0x3ff, 0x400, 0x7c00, 0xfc01];
    integer_edges(scalar)
        .into_iter()
        .chain(floats.map(bits))
        .chain([signalling])
        .chain(halves)
        .collect()
}

/// Edge values in the first three rows, followed by random bits. The widest vectors see every pair.
fn inputs(ty: Type) -> impl Iterator<Item = Vec<u8>> {
    let (edges, size) = (edges(ty.scalar), ty.scalar.bits().max(32) as usize / 8);
    let (count, lanes) = (edges.len(), usize::from(ty.lanes));
    let rounds = if matches!(lanes, 1 | 64) { (count * count).div_ceil(lanes) } else { count };
    let filled = (0..rounds).map(move |round| {
        let mut bytes = vec![0; 3 * ROW];
        for (lane, case) in (round * lanes..).take(lanes).enumerate() {
            for (row, pick) in [case, case / count, case * 7 + case / count].into_iter().enumerate()
            {
                let bits = edges[pick % count].to_le_bytes();
                bytes[row * ROW + lane * size..][..size].copy_from_slice(&bits[..size]);
            }
        }
        bytes
    });
    filled.chain(random_inputs(24))
}

/// Makes a case for each size and width from two inputs of that type, and checks it.
fn check_types(widths: &[u32], build: impl Fn(&mut Case, Type, [Value; 2])) {
    for ty in SIZES.iter().flat_map(|&size| widths.iter().map(move |&w| Type::from(size).by(w))) {
        let mut case = Case::new();
        let args = [0, 1].map(|index| case.input(index, ty));
        build(&mut case, ty, args);
        case.check(inputs(ty));
    }
}

impl Case {
    /// Outputs the result of float arithmetic, which may be any NaN.
    fn apply_float(&mut self, op: Op, args: &[Value], ty: Type) {
        let result = self.b().op(op, args, ty);
        self.apply(Op::FixNan, &[result], ty);
    }

    /// The first lane of an input, in every lane.
    fn uniform(&mut self, index: usize, ty: Type) -> Value {
        let scalar = self.input(index, ty.by(1));
        if ty.is_vector() { self.b().op(Op::Splat, &[scalar], ty) } else { scalar }
    }
}

#[test]
fn integer_operations() {
    check_types(&WIDTHS, |case, ty, [x, y]| {
        UNARY.into_iter().for_each(|op| case.apply(Op::Unary(op), &[x], ty));
        for op in [&SIMPLE[..], &DIVISIONS, &SHIFTS, &[MulHighS, MulHighU]].concat() {
            case.apply(Op::Binary(op), &[x, y], ty);
        }
        for op in [DotS, DotUS].into_iter().filter(|_| ty.scalar == Scalar::B32) {
            case.apply(Op::Binary(op), &[x, y], ty);
        }
    });
}

#[test]
fn float_operations() {
    check_types(&WIDTHS, |case, ty, [x, y]| {
        [FNeg, FAbs].into_iter().for_each(|op| case.apply(Op::Unary(op), &[x], ty));
        for op in ROUNDINGS.map(FRound).into_iter().chain([FSqrt]) {
            case.apply_float(Op::Unary(op), &[x], ty);
        }
        FLOAT.into_iter().for_each(|op| case.apply_float(Op::Binary(op), &[x, y], ty));
        let z = case.input(2, ty);
        case.apply_float(Op::Fma, &[x, y, z], ty);
        // What a product loses to rounding shows whether the sum is rounded twice.
        let product = case.b().binary(FMul, x, y);
        let negated = case.b().unary(FNeg, product);
        case.apply_float(Op::Fma, &[x, y, negated], ty);
        if ty.scalar == Scalar::B64 {
            let sum = case.b().binary(FAdd, x, y);
            case.apply(Op::FixNan, &[sum, y, x], ty);
        }
    });
}

#[test]
fn a_fused_sum_is_rounded_once() {
    // The exact result lies just under a tie between two f32, and the nearest f64 is that tie.
    let args = [0x3f80_0001, 0x337f_fffe, 0x3f80_0001];
    let mut case = Case::new();
    let mut bytes = vec![0; 3 * ROW];
    let args = [0, 1, 2].map(|row| {
        bytes[row * ROW..][..4].copy_from_slice(&u32::to_le_bytes(args[row]));
        case.input(row, Type::B32)
    });
    case.apply(Op::Fma, &args, Type::B32);
    case.check([bytes]);
}

#[test]
fn comparisons_and_selections() {
    check_types(&WIDTHS, |case, ty, [x, y]| {
        let other = ty.of(if ty.scalar == Scalar::B64 { Scalar::B32 } else { Scalar::B64 });
        let [a, b] = [2, 3].map(|index| case.input(index, other));
        let [zero, ones] = [0, u64::MAX].map(|bits| case.b().constant(ty, bits));
        for cond in CONDITIONS {
            let pred = case.b().compare(cond, x, y);
            case.apply(Op::Select, &[pred, a, b], other);
            let choices = [[x, y], [y, x], [x, zero], [zero, x], [ones, x]];
            let count = if matches!(cond, Cond::Ne | Cond::FLt) { choices.len() } else { 1 };
            choices[..count].iter().for_each(|&[x, y]| case.apply(Op::Select, &[pred, x, y], ty));
        }
    });
}

#[test]
fn conversions() {
    check_types(&WIDTHS, |case, ty, [x, _]| {
        let [narrow, wide] = SIZES.map(|size| ty.of(size));
        for op in [SignedToFloat, UnsignedToFloat, FloatToSigned, FloatToUnsigned] {
            [narrow, wide].into_iter().for_each(|to| case.apply(Op::Convert(op), &[x], to));
        }
        if ty == wide {
            case.apply(Op::Convert(Truncate), &[x], narrow);
            case.apply_float(Op::Convert(FloatResize), &[x], narrow);
        } else {
            case.apply(Op::Convert(ZeroExtend), &[x], wide);
            case.apply(Op::Convert(SignExtend), &[x], wide);
            let half = case.b().convert(FloatToHalf, x, Scalar::B32);
            case.output(half);
            case.apply_float(Op::Convert(HalfToFloat), &[half], ty);
            case.apply_float(Op::Convert(FloatResize), &[x], wide);
            case.apply_float(Op::Convert(HalfToFloat), &[x], ty);
        }
    });
}

#[test]
fn every_half_and_every_tie_between_halves_converts() {
    let ty = Type::B32.by(64);
    let mut case = Case::new();
    let half = case.input(0, ty);
    let float = case.b().convert(HalfToFloat, half, Scalar::B32);
    let float = case.b().op(Op::FixNan, &[float], ty);
    case.output(float);
    for nudge in [0, 0xfff, 0x1000, 0x1001] {
        let nudged = case.b().binary_imm(Add, float, nudge);
        let half = case.b().convert(FloatToHalf, nudged, Scalar::B32);
        case.output(half);
        case.apply_float(Op::Convert(HalfToFloat), &[half], ty);
    }
    let row = |first: u32| (first..first + 64).flat_map(u32::to_le_bytes).collect();
    case.check((0..1 << 16).step_by(64).map(row));
}

#[test]
fn constant_operands() {
    for size in SIZES {
        for ty in [1, 4].map(|lanes| Type::from(size).by(lanes)) {
            let mut case = Case::new();
            let x = case.input(0, ty);
            for bits in integer_edges(size) {
                let y = case.b().constant(ty, bits);
                for op in [&DIVISIONS[..], &SHIFTS, &[Mul]].concat() {
                    case.apply(Op::Binary(op), &[x, y], ty);
                }
                case.apply_float(Op::Binary(FMin), &[x, y], ty);
                case.apply_float(Op::Binary(FMax), &[y, x], ty);
            }
            case.check(inputs(ty.by(4)));
        }
    }
}

#[test]
fn uniform_operands() {
    for size in SIZES {
        let ty = Type::from(size).by(8);
        let mut case = Case::new();
        let (x, y) = (case.input(0, ty), case.uniform(1, ty));
        for op in [DIVISIONS, SHIFTS].concat() {
            case.apply(Op::Binary(op), &[x, y], ty);
        }
        case.check(inputs(ty.by(1)));
    }
}

#[test]
fn widening_products() {
    let (narrow, wide) = (Type::B32.by(8), Type::B64.by(8));
    let mut case = Case::new();
    let mut factors = Vec::new();
    for (row, extension) in [ZeroExtend, SignExtend].into_iter().enumerate() {
        let (vector, scalar) = (case.input(row, narrow), case.input(1 - row, Type::B32));
        let [vector, scalar] =
            [vector, scalar].map(|x| case.b().convert(extension, x, Scalar::B64));
        factors.extend([vector, case.b().op(Op::Splat, &[scalar], wide)]);
    }
    factors.extend([12, 1 << 31, 1 << 32, -12i64 as u64].map(|x| case.b().constant(wide, x)));
    for &x in &factors {
        factors.iter().for_each(|&y| case.apply(Op::Binary(Mul), &[x, y], wide));
    }
    case.check(inputs(narrow));
}

/// Long chains are cut into groups, whose quads are interleaved.
#[test]
fn long_random_chains() {
    check_types(&[16], |case, ty, [x, y]| {
        let mut rng = fastrand::Rng::with_seed(2);
        let mut values = vec![x, y];
        for _ in 0..300 {
            let recent = &values[values.len().saturating_sub(8)..];
            let [x, y] = [(); 2].map(|()| *rng.choice(recent).unwrap());
            let y = if rng.u8(..8) == 0 { case.uniform(rng.usize(..4), ty) } else { y };
            values.push(case.b().binary(*rng.choice(&[Add, Sub, Xor, RotateLeft]).unwrap(), x, y));
        }
        values.iter().step_by(25).for_each(|&value| case.output(value));
    });
}
