//! The tensor cores' instructions, written back as PTX.

use crate::backend::llvm::syntax::{Operand, list};
use crate::runtime::matrix::{self, Matrix};

/// The text of an instruction, whose operands are numbered as `results` and then `args`. Addresses
/// have become generic, so the mnemonic loses its state space.
pub fn text(mnemonic: &str, results: usize, args: &[Operand]) -> Option<String> {
    let is_space = |word: &&str| *word == "global" || word.starts_with("shared");
    let words: Vec<_> = mnemonic.split('.').filter(|word| !is_space(word)).collect();
    let (mut outputs, mut inputs) = (0..results, results..);
    let braced = |registers: &mut dyn Iterator<Item = usize>| {
        let registers = list(registers.map(|at| format!("${at}")));
        if words[0] == "movmatrix" { registers } else { format!("{{{registers}}}") }
    };
    let kinds = Matrix::parse(mnemonic)?.ok()?.operands();
    let operand = |(at, &kind)| {
        Some(match kind {
            // The sparsity's metadata is no vector.
            _ if matches!(kinds.get(at + 1), Some(matrix::Operand::Selector(_))) => {
                format!("${}", inputs.next()?)
            }
            matrix::Operand::Destination(..) => braced(&mut outputs),
            matrix::Operand::Source(count, _) => braced(&mut inputs.by_ref().take(count)),
            matrix::Operand::Address => format!("[${}]", inputs.next()?),
            matrix::Operand::Stride(_) => format!("${}", inputs.next()?),
            matrix::Operand::Selector(_) => args[inputs.next()? - results].name.clone(),
        })
    };
    let operands = kinds.iter().enumerate().map(operand);
    Some(format!("{} {};", words.join("."), list(operands.collect::<Option<Vec<_>>>()?)))
}
