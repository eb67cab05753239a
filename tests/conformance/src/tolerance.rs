//! Compares an output with a GPU's, word by word.
//!
//! An approximate form must give the same NaNs and infinities, and the same signs of zero. Its
//! numbers may differ from the GPU's by about the ISA's bound on the error.

use std::f64::consts::PI;

use half::{bf16, f16};

use crate::inputs::{Kind, Layout};
use crate::kernel::Operands;
use crate::{Probe, Result};

pub fn is_approximate(name: &str) -> bool {
    name.contains(".approx") || name.contains(".full")
}

/// Whether a form can be judged if its approximations are not the GPU's: if it has none, or is one
/// on its inputs alone.
pub fn has_bound(name: &str) -> bool {
    !is_approximate(name) || !name.contains(';') && !name.contains("0f")
}

/// The number in the low bits.
fn number(layout: Layout, bits: u64) -> f64 {
    match layout.fraction {
        7 => bf16::from_bits(bits as u16).to_f64(),
        10 => f16::from_bits(bits as u16).to_f64(),
        23 => f32::from_bits(bits as u32).into(),
        _ => f64::from_bits(bits),
    }
}

/// Whether two floats are near enough, as results of a form whose first operand is `input`.
fn is_near(form: &str, layout: Layout, input: u64, expected: u64, actual: u64) -> bool {
    let [expected, actual] = [expected, actual].map(|bits| bits & u64::MAX >> (64 - layout.bits()));
    let [x, theirs, ours] = [input, expected, actual].map(|bits| number(layout, bits));
    let opcode = form.split('.').next();
    let zero_has_sign = opcode != Some("sin") || x.abs() < 1.0;
    if !theirs.is_finite() || !ours.is_finite() || (theirs == ours && zero_has_sign) {
        return expected == actual;
    }
    let (steps, error) = (expected.abs_diff(actual), (theirs - ours).abs());
    match (opcode, layout.bits()) {
        (_, 16) => steps <= 1,
        (_, 64) if form.contains(".ftz") => steps == 1 << 32,
        (Some("sin" | "cos"), _) => error <= 2f64.powf(-20.5) * (x.abs() / PI).max(1.0),
        (Some("lg2"), _) => error <= 2f64.powi(-22) * theirs.abs().max(1.0),
        (Some("tanh"), _) => error <= 2f64.powi(-11) * theirs.abs(),
        (Some("rcp" | "sqrt"), _) => steps <= 1,
        _ => steps <= 2,
    }
}

/// Fails with some of the inputs whose outputs are wrong.
pub fn compare(probe: &Probe, expected: &[u8], actual: &[u8], is_strict: bool) -> Result<()> {
    let [input, expected, actual] = [&probe.input, expected, actual].map(|bytes| -> Vec<u64> {
        bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect()
    });
    let form = &probe.name;
    let approximate = (is_approximate(form) && !is_strict).then(|| Operands::of(form).outputs[0]);
    let near = |layout, i: usize, shift: u32| {
        is_near(form, layout, input[i] >> shift, expected[i] >> shift, actual[i] >> shift)
    };
    let is_right = |&i: &usize| match approximate {
        Some(Kind::Float(layout)) => near(layout, i, 0),
        Some(Kind::Pair(layout)) => near(layout, i, 0) && near(layout, i, layout.bits()),
        _ => expected[i] == actual[i],
    };
    let wrong: Vec<_> = (0..expected.len()).filter(|i| !is_right(i)).collect();
    if wrong.is_empty() {
        return Ok(());
    }
    let rows = (probe.blocks * probe.threads) as usize;
    let examples = wrong.iter().step_by(wrong.len().div_ceil(4)).map(|&i| {
        let inputs: Vec<_> = input.iter().skip(i % rows).step_by(rows).collect();
        format!("\n    {inputs:x?}: output {} is {:x}, not {:x}", i / rows, actual[i], expected[i])
    });
    Err(format!("{} words are wrong{}", wrong.len(), examples.collect::<String>()).into())
}
