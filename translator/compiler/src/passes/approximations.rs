//! Does to [exact](Form::is_exact) approximations what ptxas does before a GPU sees them.
//!
//! That changes results, so it runs once, before any tier. One of an immediate is folded, and is
//! then correctly rounded. A quotient becomes a product with a reciprocal, which may be fused into
//! a sum.

use rouge_ir::intrinsic::Modifier::{self, Approx, F32, Ftz, Full, Rn};
use rouge_ir::intrinsic::{Form, Opcode};
use rouge_ir::{Binary, Builder, Cond, Function, Op, Scalar, Value, rewrite};
use rouge_isa::Semantics;
use smallvec::smallvec;

pub fn run(func: &mut Function) {
    if !func.routines.values().any(|it| it.form().is_some_and(|form| form.is_exact)) {
        return;
    }
    rewrite::each_inst(func, |b, inst| {
        let form = b.func.form(inst.op.routine()?).filter(|it| it.is_exact && it.has(F32))?.clone();
        Some(smallvec![match inst.args[..] {
            [x] => fold(b, form.opcode, x, form.has(Ftz))?,
            [x, y] => divide(b, &form, x, y),
            _ => return None,
        }])
    });
}

fn fold(b: &mut Builder, opcode: Opcode, x: Value, flushes: bool) -> Option<Value> {
    let x = f32::from_bits(b.func.constant(x)? as u32);
    if !x.is_normal() && (flushes || !x.is_subnormal()) {
        return None;
    }
    let x = f64::from(x);
    let result = match opcode {
        Opcode::Rcp => x.recip(),
        Opcode::Rsqrt => x.sqrt().recip(),
        Opcode::Sqrt => x.sqrt(),
        Opcode::Ex2 => x.exp2(),
        Opcode::Lg2 => x.log2(),
        Opcode::Sin => x.sin(),
        Opcode::Cos => x.cos(),
        _ => return None,
    } as f32;
    result.is_normal().then(|| b.constant(Scalar::B32, result.to_bits().into()))
}

fn divide(b: &mut Builder, form: &Form, mut x: Value, mut y: Value) -> Value {
    let ftz = form.has(Ftz).then_some(Ftz);
    let apply = |b: &mut Builder, opcode, modifiers: &[Option<Modifier>], args: &[Value]| {
        let form = Form::new(opcode, modifiers.iter().flatten().copied().chain([F32]));
        let form = Form { is_exact: form.is_approximate(), ..form };
        let routine = b.func.routine(Semantics::of(&form).routine());
        b.op(Op::Pure(routine), args, Scalar::B32)
    };
    let is_moderate = |it| (f32::MIN_POSITIVE..=LARGEST).contains(&f32::from_bits(it as u32).abs());
    if !b.func.constant(y).is_some_and(is_moderate) {
        let scale = scale_for(b, form, y);
        [x, y] = [x, y].map(|it| apply(b, Opcode::Mul, &[Some(Rn), ftz], &[it, scale]));
    }
    let reciprocal = fold(b, Opcode::Rcp, y, true)
        .unwrap_or_else(|| apply(b, Opcode::Rcp, &[Some(Approx), Some(Ftz)], &[y]));
    apply(b, Opcode::Mul, &[ftz], &[x, reciprocal])
}

/// Above this, a reciprocal is subnormal.
const LARGEST: f32 = 1.0 / f32::MIN_POSITIVE;

/// What brings a divisor to where its reciprocal is not flushed, as far as the form promises that.
fn scale_for(b: &mut Builder, form: &Form, divisor: Value) -> Value {
    let [least, largest, up, down, mut scale] =
        [f32::MIN_POSITIVE, LARGEST, 16_777_216.0, 0.25, 1.0]
            .map(|it| b.constant(Scalar::B32, it.to_bits().into()));
    let size = b.binary_imm(Binary::And, divisor, i32::MAX as u64);
    if !form.has(Ftz) {
        let is_subnormal = b.compare(Cond::LtU, size, least);
        scale = b.select(is_subnormal, up, scale);
    }
    if form.has(Full) {
        let is_huge = b.compare(Cond::LtU, largest, size);
        scale = b.select(is_huge, down, scale);
    }
    scale
}
