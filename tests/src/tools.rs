//! Tools that a machine may lack. A test that needs one says that it was skipped.

use std::io::{Write, stderr};
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;
use std::thread;

use crate::{Rouge, Run, root};

/// Installs a set of tools with `scripts/setup`, unless it is there, and returns its folder.
pub fn install(name: &str) -> PathBuf {
    Command::new(root().join("scripts/setup")).arg(name).succeeds().stdout.trim().into()
}

/// Whether Rouge finds a libLLVM.
pub fn has_llvm() -> bool {
    static INFO: LazyLock<String> = LazyLock::new(|| Rouge::new().cli(["info"]).succeeds().stdout);
    need("libLLVM", !INFO.contains("LLVM is not available"))
}

/// Whether a program is on the `PATH`.
pub fn has_program(name: &str) -> bool {
    need(name, Command::new(name).arg("--version").output().is_ok())
}

/// Returns `is_there`, and if that is false says that the test is skipped for want of `tool`.
pub fn need(tool: &str, is_there: bool) -> bool {
    if !is_there {
        // The harness would hide `eprintln!`.
        let test = thread::current();
        _ = writeln!(stderr(), "skipped {}: there is no {tool}", test.name().unwrap_or("a test"));
    }
    is_there
}
