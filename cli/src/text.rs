//! Text that came from a program, such as a kernel's name or a path, made safe for a terminal.

use std::fmt::Display;

/// Writes control characters, and those that reorder a line, as escapes.
pub fn printable(text: impl Display) -> String {
    let reorders = |c| matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut shown = String::new();
    for c in text.to_string().chars() {
        if c.is_control() || reorders(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown
}

/// Shortens what is too long for a line, such as the name of a Thrust kernel, in its middle. The
/// tags with which Numba fills its names go first.
pub fn abridged(text: &str) -> String {
    const START: usize = 70;
    const END: usize = 29;
    let mut parts = text.split("[abi:");
    let first = parts.next().unwrap_or_default();
    let rest = parts.map(|part| part.split_once(']').map_or(part, |(_, after)| after));
    let mut kept: Vec<_> = [first].into_iter().chain(rest).flat_map(str::chars).collect();
    if kept.len() > START + 1 + END {
        kept.splice(START..kept.len() - END, ['…']);
    }
    kept.into_iter().collect()
}
