//! Products of other sizes, from the 32-bit ones that vector units have.

use rouge_ir::Binary::{Add, And, Mul, Shl, ShrS, ShrU, Sub};
use rouge_ir::{Builder, Value};

/// The dot product of bytes, where those of `y` are signed.
pub fn dot(b: &mut Builder, x: Value, y: Value, is_x_signed: bool) -> Value {
    let products = [24, 16, 8, 0].map(|lead| {
        let [x, y] = [(x, is_x_signed), (y, true)].map(|(word, signed)| {
            let raised = b.binary_imm(Shl, word, lead);
            b.binary_imm(if signed { ShrS } else { ShrU }, raised, 24)
        });
        b.binary(Mul, x, y)
    });
    products[1..].iter().fold(products[0], |sum, &product| b.binary(Add, sum, product))
}

/// The high half of a 64-bit product.
pub fn high_half(b: &mut Builder, x: Value, y: Value, signed: bool) -> Value {
    let ([x_low, x_high], [y_low, y_high]) = (halves(b, x), halves(b, y));
    let lowest = b.binary(Mul, x_low, y_low);
    let [_, carry] = halves(b, lowest);
    let first = multiply_add(b, x_high, y_low, carry);
    let [middle, first_carry] = halves(b, first);
    let second = multiply_add(b, x_low, y_high, middle);
    let [_, second_carry] = halves(b, second);
    let carries = b.binary(Add, first_carry, second_carry);
    let unsigned = multiply_add(b, x_high, y_high, carries);
    // Read as unsigned, a negative factor is too great by 2^64.
    let negatives = [(x, y), (y, x)].into_iter().filter(|_| signed);
    negatives.fold(unsigned, |high, (factor, other)| {
        let sign = b.binary_imm(ShrS, factor, 63);
        let excess = b.binary(And, sign, other);
        b.binary(Sub, high, excess)
    })
}

fn halves(b: &mut Builder, x: Value) -> [Value; 2] {
    [b.binary_imm(And, x, u32::MAX.into()), b.binary_imm(ShrU, x, 32)]
}

fn multiply_add(b: &mut Builder, x: Value, y: Value, z: Value) -> Value {
    let product = b.binary(Mul, x, y);
    b.binary(Add, product, z)
}
