//! Lanewise arithmetic, for CPUs and GPUs alike.
//!
//! No instruction has a flag that lets LLVM assume anything, and none yields poison that is used:
//! shifts are masked, divisors are made safe, and conversions are clamped.

use rouge_ir::{Binary, Cond, Convert, Round, Unary};

use super::syntax::{Operand, Ty, Writer};

pub fn unary(w: &mut Writer, op: Unary, x: &Operand) -> Operand {
    let is_poison = Ty::I1.constant(0);
    match op {
        Unary::Not => w.binary_imm("xor", x, u64::MAX),
        Unary::Abs => w.intrinsic("abs", &[x, &is_poison]),
        Unary::Popcount => w.intrinsic("ctpop", &[x]),
        Unary::LeadingZeros => w.intrinsic("ctlz", &[x, &is_poison]),
        Unary::TrailingZeros => w.intrinsic("cttz", &[x, &is_poison]),
        Unary::BitReverse => w.intrinsic("bitreverse", &[x]),
        Unary::FNeg => w.value(x.ty, format_args!("fneg {x}")),
        Unary::FAbs => w.intrinsic("fabs", &[x]),
        Unary::FFence => w.intrinsic("arithmetic.fence", &[x]),
        Unary::FSqrt => w.intrinsic("sqrt", &[x]),
        Unary::FRound(Round::Nearest) => w.intrinsic("rint", &[x]),
        Unary::FRound(Round::Zero) => w.intrinsic("trunc", &[x]),
        Unary::FRound(Round::Down) => w.intrinsic("floor", &[x]),
        Unary::FRound(Round::Up) => w.intrinsic("ceil", &[x]),
    }
}

pub fn binary(w: &mut Writer, op: Binary, x: &Operand, y: &Operand) -> Operand {
    match op {
        Binary::Add => w.binary("add", x, y),
        Binary::Sub => w.binary("sub", x, y),
        Binary::Mul => w.binary("mul", x, y),
        Binary::MulHighS => multiply_high(w, "sext", x, y),
        Binary::MulHighU => multiply_high(w, "zext", x, y),
        Binary::DivS => divide(w, "sdiv", x, y),
        Binary::DivU => divide(w, "udiv", x, y),
        Binary::RemS => divide(w, "srem", x, y),
        Binary::RemU => divide(w, "urem", x, y),
        Binary::MinS => w.intrinsic("smin", &[x, y]),
        Binary::MinU => w.intrinsic("umin", &[x, y]),
        Binary::MaxS => w.intrinsic("smax", &[x, y]),
        Binary::MaxU => w.intrinsic("umax", &[x, y]),
        Binary::And => w.binary("and", x, y),
        Binary::Or => w.binary("or", x, y),
        Binary::Xor => w.binary("xor", x, y),
        Binary::Shl => shift(w, "shl", x, y),
        Binary::ShrS => shift(w, "ashr", x, y),
        Binary::ShrU => shift(w, "lshr", x, y),
        Binary::RotateLeft => w.intrinsic("fshl", &[x, x, y]),
        Binary::DotS => dot(w, "ashr", x, y),
        Binary::DotUS => dot(w, "lshr", x, y),
        Binary::FAdd => w.binary("fadd", x, y),
        Binary::FSub => w.binary("fsub", x, y),
        Binary::FMul => w.binary("fmul", x, y),
        Binary::FDiv => w.binary("fdiv", x, y),
        Binary::FMin | Binary::FMax => unreachable!("{op:?} is expanded"),
    }
}

fn shift(w: &mut Writer, op: &str, x: &Operand, amount: &Operand) -> Operand {
    let amount = w.binary_imm("and", amount, u64::from(x.ty.bits()) - 1);
    w.binary(op, x, &amount)
}

fn multiply_high(w: &mut Writer, extend: &str, x: &Operand, y: &Operand) -> Operand {
    let bits = x.ty.bits();
    let [x, y] = [x, y].map(|factor| w.cast(extend, factor, factor.ty.ints(2 * bits)));
    let product = w.binary("mul", &x, &y);
    let high = w.binary_imm("lshr", &product, bits.into());
    w.resize(&high, bits)
}

/// In the form that becomes x86's `pmaddwd`. `shift` extends the bytes of `x`.
fn dot(w: &mut Writer, shift: &str, x: &Operand, y: &Operand) -> Operand {
    let halves = Ty::int(16).by(2 * x.ty.lanes);
    let [even, odd] = [8, 0].map(|lead| {
        let [x, y] = [(x, shift), (y, "ashr")].map(|(word, shift)| {
            let pairs = w.cast("bitcast", word, halves);
            let raised = w.binary_imm("shl", &pairs, lead);
            let bytes = w.binary_imm(shift, &raised, 8);
            w.cast("sext", &bytes, halves.ints(32))
        });
        let products = w.binary("mul", &x, &y);
        let [low, high] =
            [0, 1].map(|first| w.shuffle(&products, None, (first..halves.lanes.into()).step_by(2)));
        w.binary("add", &low, &high)
    });
    w.binary("add", &even, &odd)
}

/// The divisors that could trap, 0 and -1, are replaced by 1.
fn divide(w: &mut Writer, op: &str, x: &Operand, y: &Operand) -> Operand {
    let by_zero = w.compare_imm("icmp eq", y, 0);
    let (mut replaced, mut x) = (by_zero.clone(), x.clone());
    if op.starts_with('s') {
        let by_minus_one = w.compare_imm("icmp eq", y, u64::MAX);
        replaced = w.binary("or", &by_zero, &by_minus_one);
        let negated = w.binary("sub", &x.ty.constant(0), &x);
        x = w.select(&by_minus_one, &negated, &x);
    }
    let y = w.select(&replaced, &y.ty.constant(1), y);
    let result = w.binary(op, &x, &y);
    w.select(&by_zero, &x.ty.constant(u64::MAX), &result)
}

pub fn compare(w: &mut Writer, cond: Cond, x: &Operand, y: &Operand) -> Operand {
    let test = match cond {
        Cond::Eq => "icmp eq",
        Cond::Ne => "icmp ne",
        Cond::LtS => "icmp slt",
        Cond::LeS => "icmp sle",
        Cond::LtU => "icmp ult",
        Cond::LeU => "icmp ule",
        Cond::FEq => "fcmp oeq",
        Cond::FLt => "fcmp olt",
        Cond::FLe => "fcmp ole",
        Cond::FUnordered => "fcmp uno",
    };
    w.compare(test, x, y)
}

/// Converts to lanes of `bits`.
pub fn convert(w: &mut Writer, op: Convert, x: &Operand, bits: u32) -> Operand {
    let (ints, floats, halves) = (x.ty.ints(bits), x.ty.floats(bits), x.ty.floats(16));
    match op {
        Convert::ZeroExtend | Convert::Truncate => w.resize(x, bits),
        Convert::SignExtend => w.cast("sext", x, ints),
        Convert::SignedToFloat => w.cast("sitofp", x, floats),
        Convert::UnsignedToFloat => w.cast("uitofp", x, floats),
        Convert::FloatToSigned => saturate(w, x, ints, true),
        Convert::FloatToUnsigned => saturate(w, x, ints, false),
        Convert::FloatResize => w.cast(if bits == 64 { "fpext" } else { "fptrunc" }, x, floats),
        Convert::HalfToFloat => {
            let half = w.resize(x, 16);
            let half = w.cast("bitcast", &half, halves);
            w.cast("fpext", &half, floats)
        }
        Convert::FloatToHalf => {
            let half = w.cast("fptrunc", x, halves);
            let half = w.cast("bitcast", &half, x.ty.ints(16));
            let (half, is_nan) = (w.resize(&half, bits), w.compare("fcmp uno", x, x));
            w.select(&is_nan, &ints.constant(0x7fff), &half)
        }
    }
}

/// A saturating conversion to integers. LLVM would scalarise its own intrinsics for this.
fn saturate(w: &mut Writer, x: &Operand, to: Ty, signed: bool) -> Operand {
    let size = to.bits() - u32::from(signed);
    let greatest = u64::MAX >> (64 - size);
    let bits = |x: f64, ty: Ty| match ty.bits() {
        64 => x.to_bits(),
        _ => (x as f32).to_bits().into(),
    };
    let limit = (1u128 << size) as f64;
    let least = x.ty.constant(bits(if signed { -limit } else { 0.0 }, x.ty));
    let above_least = w.compare("fcmp ogt", x, &least);
    let raised = w.select(&above_least, x, &least);
    let mut result = w.cast(if signed { "fptosi" } else { "fptoui" }, &raised, to);
    if signed {
        let is_nan = w.compare("fcmp uno", x, x);
        result = w.select(&is_nan, &to.constant(0), &result);
    }
    let too_great = w.compare_imm("fcmp oge", x, bits(limit, x.ty));
    w.select(&too_great, &to.constant(greatest), &result)
}
