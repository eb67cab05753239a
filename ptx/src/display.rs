//! Makes what comes from an input fit to show to a person.

use std::borrow::Cow;
use std::fmt;

use cpp_demangle::{DemangleOptions, Symbol};

/// A mangled name can refer back to its own parts, and so stand for a text of exponential length.
const LONGEST_DEMANGLED: usize = 64 << 10;

/// A text that cannot command a terminal: each control character but a newline or a tab is U+FFFD.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_command = |c: char| c.is_control() && !matches!(c, '\n' | '\t');
    if text.contains(is_command) {
        text.replace(is_command, "\u{fffd}").into()
    } else {
        text.into()
    }
}

/// A function's declaration as its source has it, or the name itself if that is not mangled.
pub fn declaration(name: &str) -> String {
    demangle(name, DemangleOptions::new())
}

/// As [`declaration`], without the parameters and the return type.
pub fn source_name(name: &str) -> String {
    demangle(name, DemangleOptions::new().no_params().no_return_type())
}

fn demangle(name: &str, options: DemangleOptions) -> String {
    // Without its prefix, a short plain name such as `f` would be read as a mangled type.
    let symbol = name.starts_with("_Z").then(|| Symbol::new(name).ok()).flatten();
    let mut text = Bounded(String::new());
    match symbol.map(|symbol| symbol.structured_demangle(&mut text, &options)) {
        Some(Ok(())) => text.0,
        _ => name.to_owned(),
    }
}

struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() <= LONGEST_DEMANGLED { Ok(()) } else { Err(fmt::Error) }
    }
}
