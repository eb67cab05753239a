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
