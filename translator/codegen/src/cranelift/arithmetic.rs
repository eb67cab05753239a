//! Arithmetic whose arguments and result have one type, a register at a time.

use cranelift_codegen::ir::InstBuilder;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F32X4, I8, I32, I32X4, I64X2};
use rouge_ir::{Binary, Convert, Inst, Op, Round, Scalar, Unary, Value};

use super::emitter::Emitter;
use super::registers::Reg;

impl Emitter<'_> {
    /// One part of a unary, binary or fused operation.
    pub fn arithmetic(&mut self, inst: Inst, part: usize) -> Reg {
        use Binary::{Mul, RotateLeft, Shl, ShrS, ShrU};

        let (op, args) = (self.func[inst].op, self.func[inst].args.as_slice());
        let is_vector = self.func.ty(args[0]).is_vector();
        let read = if op.reads_floats() { Self::float } else { Self::int };
        match (op, args) {
            (Op::Unary(op), &[x]) => {
                let x = read(self, x, part);
                self.unary(op, x)
            }
            (Op::Binary(op @ (Shl | ShrS | ShrU | RotateLeft)), &[x, amount]) if is_vector => {
                let x = self.int(x, part);
                self.shift(op, x, amount, part)
            }
            (Op::Binary(op), &[x, y]) => {
                if op == Mul
                    && is_vector
                    && let Some(product) = self.widening_product(x, y, part)
                {
                    return product;
                }
                let [x, y] = [x, y].map(|arg| read(self, arg, part));
                self.binary(op, x, y)
            }
            _ => {
                // On x86 the result overwrites the first factor, so that should be a dead one.
                let order = if self.is_dead_after(args[1], inst) { [1, 0, 2] } else { [0, 1, 2] };
                let [x, y, z] = order.map(|at| self.float(args[at], part));
                self.ins().fma(x, y, z)
            }
        }
    }

    /// Whether nothing needs the registers of `value` after `inst`.
    fn is_dead_after(&self, value: Value, inst: Inst) -> bool {
        match self.func.expr(value) {
            Some((Op::Const(_), _)) => true,
            Some((Op::Splat, _)) => false,
            _ => self.scheduler.is_last_use(value, inst),
        }
    }

    fn unary(&mut self, op: Unary, x: Reg) -> Reg {
        let ty = self.type_of(x);
        let sign = 1 << (ty.lane_bits() - 1);
        match op {
            Unary::Not if ty == I8 => self.ins().bxor_imm_u(x, 1),
            Unary::Not => self.not(x),
            Unary::Abs => self.ins().iabs(x),
            Unary::Popcount => self.ins().popcnt(x),
            Unary::LeadingZeros => self.ins().clz(x),
            Unary::TrailingZeros => self.ins().ctz(x),
            Unary::BitReverse => self.ins().bitrev(x),
            // Cranelift would build the mask with two instructions. It folds `fneg` into `fma`.
            Unary::FAbs if ty.is_vector() => self.binary_imm(Binary::And, x, !sign),
            Unary::FAbs => self.ins().fabs(x),
            Unary::FNeg => self.ins().fneg(x),
            // It costs nothing, and no rule of lowering looks through it.
            Unary::FFence => self.bitcast(x, ty),
            Unary::FSqrt => self.ins().sqrt(x),
            Unary::FRound(Round::Nearest) => self.ins().nearest(x),
            Unary::FRound(Round::Zero) => self.ins().trunc(x),
            Unary::FRound(Round::Down) => self.ins().floor(x),
            Unary::FRound(Round::Up) => self.ins().ceil(x),
        }
    }

    pub fn binary_imm(&mut self, op: Binary, x: Reg, bits: u64) -> Reg {
        let y = self.constant(self.type_of(x), bits);
        self.binary(op, x, y)
    }

    /// For a shift, `y` is a scalar.
    fn binary(&mut self, op: Binary, x: Reg, y: Reg) -> Reg {
        use Binary::*;

        let ty = self.type_of(x);
        match op {
            MulHighS | MulHighU if ty == I32X4 => {
                let signed = op == MulHighS;
                let [low, high] = [0, 1].map(|half| self.multiply_half(x, y, half, signed));
                self.pick_words(low, high, [1, 3, 5, 7])
            }
            MulHighS | MulHighU | DivS | DivU | RemS | RemU if ty.is_vector() => {
                let lanes = self.lane_by_lane([x, y], |this, [x, y]| this.binary(op, x, y));
                self.assemble(|_, lane| lanes[lane])
            }
            RotateLeft if ty.is_vector() => {
                let back = self.ins().ineg(y);
                let (high, low) = (self.binary(Shl, x, y), self.binary(ShrU, x, back));
                self.ins().bor(high, low)
            }
            Add => self.ins().iadd(x, y),
            Sub => self.ins().isub(x, y),
            Mul => self.ins().imul(x, y),
            MulHighS => self.ins().smulhi(x, y),
            MulHighU => self.ins().umulhi(x, y),
            DivS | DivU | RemS | RemU => self.divide(op, x, y),
            MinS => self.ins().smin(x, y),
            MinU => self.ins().umin(x, y),
            MaxS => self.ins().smax(x, y),
            MaxU => self.ins().umax(x, y),
            And => self.and(x, y),
            Or => self.or(x, y),
            Xor => self.ins().bxor(x, y),
            Shl => self.ins().ishl(x, y),
            ShrS => self.ins().sshr(x, y),
            ShrU => self.ins().ushr(x, y),
            RotateLeft => self.ins().rotl(x, y),
            FAdd => self.ins().fadd(x, y),
            FSub => self.ins().fsub(x, y),
            FMul => self.ins().fmul(x, y),
            FDiv => self.ins().fdiv(x, y),
            FMin | FMax | DotS | DotUS => unreachable!("{op:?} is expanded"),
        }
    }

    /// Divides scalars. The divisors that could trap, 0 and -1, are replaced by 1.
    fn divide(&mut self, op: Binary, x: Reg, y: Reg) -> Reg {
        let ty = self.type_of(x);
        let (one, ones) = (self.constant(ty, 1), self.constant(ty, u64::MAX));
        let result = if matches!(op, Binary::DivU | Binary::RemU) {
            let y = self.ins().umax(y, one);
            if op == Binary::DivU { self.ins().udiv(x, y) } else { self.ins().urem(x, y) }
        } else {
            let next = self.ins().iadd(y, one);
            let replaced = self.ins().icmp(IntCC::UnsignedLessThanOrEqual, next, one);
            let y = self.ins().select(replaced, one, y);
            if op == Binary::DivS {
                let negated = self.ins().ineg(x);
                let x = self.ins().select(replaced, negated, x);
                self.ins().sdiv(x, y)
            } else {
                self.ins().srem(x, y)
            }
        };
        self.ins().select(y, result, ones)
    }

    /// The 64-bit products of the low or the high two lanes of `x` and `y`.
    fn multiply_half(&mut self, x: Reg, y: Reg, half: usize, signed: bool) -> Reg {
        let [x, y] = [x, y].map(|factor| self.widen(factor, half, signed));
        self.ins().imul(x, y)
    }

    /// Multiplies 64-bit lanes that both hold 32-bit numbers, which takes one instruction.
    fn widening_product(&mut self, x: Value, y: Value, part: usize) -> Option<Reg> {
        if self.func.ty(x).scalar != Scalar::B64 {
            return None;
        }
        [(Convert::ZeroExtend, false), (Convert::SignExtend, true)].into_iter().find_map(
            |(extension, signed)| {
                let x = self.unextended(x, extension, part / 2)?;
                let y = self.unextended(y, extension, part / 2)?;
                Some(self.multiply_half(x, y, part % 2, signed))
            },
        )
    }

    /// The quad of 32-bit lanes that `value` is an extension of, if it is.
    fn unextended(&mut self, value: Value, extension: Convert, quad: usize) -> Option<Reg> {
        let extend = |bits| rouge_ir::eval::convert(extension, Scalar::B32, Scalar::B64, bits);
        match self.func.expr(value)? {
            (Op::Convert(op), &[narrow]) if op == extension => Some(self.int(narrow, quad)),
            (Op::Const(bits), _) if extend(bits & Scalar::B32.ones()) == bits => {
                Some(self.constant(I32X4, bits))
            }
            (Op::Splat, &[scalar]) if self.func.expr(scalar)?.0 == Op::Convert(extension) => {
                let wide = self.int(value, 0);
                let narrow = self.pick_words(wide, wide, [0; 4]);
                Some(self.cast(narrow, I32X4))
            }
            _ => None,
        }
    }

    /// Shifts or rotates a vector. Cranelift's instructions move every lane by the same amount.
    fn shift(&mut self, op: Binary, x: Reg, amount: Value, part: usize) -> Reg {
        match self.func.expr(amount) {
            Some((Op::Const(bits), _)) => self.shift_imm(op, x, bits),
            Some((Op::Splat, &[amount])) => {
                let amount = self.int(amount, 0);
                self.binary(op, x, amount)
            }
            _ => {
                let amounts = self.int(amount, part);
                self.shift_each(op, x, amounts)
            }
        }
    }

    fn shift_imm(&mut self, op: Binary, x: Reg, bits: u64) -> Reg {
        let amount = self.constant(I32, bits);
        if op != Binary::RotateLeft {
            return self.binary(op, x, amount);
        }
        let high = self.ins().ishl(x, amount);
        let low = self.shift_imm(Binary::ShrU, x, bits.wrapping_neg());
        self.ins().bor(high, low)
    }

    fn shift_each(&mut self, op: Binary, x: Reg, amounts: Reg) -> Reg {
        if self.type_of(x) == I64X2 {
            let shifted = self.lane_by_lane([amounts], |this, [amount]| this.binary(op, x, amount));
            return self.pick_words(shifted[0], shifted[1], [0, 1, 6, 7]);
        }
        if op == Binary::Shl && self.machine.is_x86() {
            // Multiply by a power of two that is made in the exponent of a float.
            let amounts = self.binary_imm(Binary::And, amounts, 31);
            let exponents = self.shift_imm(Binary::Shl, amounts, 23);
            let powers = self.binary_imm(Binary::Add, exponents, 1f32.to_bits().into());
            let powers = self.cast(powers, F32X4);
            let powers = self.ins().x86_cvtt2dq(I32X4, powers);
            return self.ins().imul(x, powers);
        }
        // A barrel shifter: each bit of the amount, moved up to the sign, selects one shift.
        (0..5).fold(x, |x, bit| {
            let wanted = self.shift_imm(Binary::Shl, amounts, 31 - bit);
            let shifted = self.shift_imm(op, x, 1 << bit);
            let wanted = match self.machine.has_blend() {
                true => wanted,
                false => self.shift_imm(Binary::ShrS, wanted, 31),
            };
            self.blend(wanted, shifted, x)
        })
    }
}
