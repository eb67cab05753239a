//! Quantities, as people read them.

use std::time::Duration;

/// `1 kernel`, `2 kernels`.
pub fn count(n: u64, one: &str, many: &str) -> String {
    format!("{n} {}", if n == 1 { one } else { many })
}

/// To three figures: `850 ns`, `12.5 ms`.
pub fn time(time: Duration) -> String {
    let units = [("ns", 1e9), ("µs", 1e6), ("ms", 1e3)];
    let mut scaled = units.into_iter().map(|(unit, scale)| (unit, time.as_secs_f64() * scale));
    let (unit, value) = scaled.find(|&(_, it)| it < 999.5).unwrap_or(("s", time.as_secs_f64()));
    let decimals =
        if unit == "ns" { 0 } else { [9.995, 99.95].iter().filter(|&&it| value < it).count() };
    format!("{value:.decimals$} {unit}")
}
