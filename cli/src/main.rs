//! The `rouge` command.

fn main() {}
