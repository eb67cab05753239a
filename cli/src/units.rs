//! Quantities, as people read them.

/// `1 kernel`, `2 kernels`.
pub fn count(n: u64, one: &str, many: &str) -> String {
    format!("{n} {}", if n == 1 { one } else { many })
}
