//! Compares an output with a GPU's, word by word.

use crate::{Probe, Result};

pub fn is_approximate(name: &str) -> bool {
    name.contains(".approx") || name.contains(".full")
}

pub fn compare(probe: &Probe, expected: &[u8], actual: &[u8]) -> Result<()> {
    let words = |bytes: &[u8]| -> Vec<u64> {
        bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect()
    };
    let (input, expected, actual) = (words(&probe.input), words(expected), words(actual));
    let rows = (probe.blocks * probe.threads) as usize;
    let inputs = |index: usize| -> Vec<u64> {
        input.iter().skip(index % rows).step_by(rows).copied().collect()
    };
    let wrong: Vec<_> = (0..expected.len()).filter(|&i| expected[i] != actual[i]).collect();
    if wrong.is_empty() {
        return Ok(());
    }
    let examples = wrong.iter().step_by(wrong.len().div_ceil(4)).map(|&i| {
        format!(
            "\n    {:x?} gave {:x} as output {}, not {:x}",
            inputs(i),
            actual[i],
            i / rows,
            expected[i]
        )
    });
    Err(format!("{} words differ{}", wrong.len(), examples.collect::<String>()).into())
}
