//! How a test says that this machine lacks what it needs.
//!
//! Where the variable `CI` is set, as by `.ci/run`, that is a failure. Elsewhere the skip is
//! printed, and appended to `target/PROFILE/skipped-tests.txt`, which `make test` shows at its end.

use std::fmt::Display;
use std::fs::File;
use std::io::{Write, stderr};
use std::process::Command;
use std::{env, thread};

/// Records that the running test, or a part of it, is skipped. Panics under CI.
#[track_caller]
pub fn skip(reason: impl Display) {
    let line = format!("skipped {}: {reason}\n", thread::current().name().unwrap_or("a test"));
    assert!(env::var_os("CI").is_none_or(|it| it.is_empty()), "CI allows no skip, but {line}");
    // The harness would hide `eprintln!`.
    _ = stderr().write_all(line.as_bytes());
    let test = env::current_exe().expect("the test's own path");
    let profile = test.ancestors().nth(2).expect("tests live in PROFILE/deps");
    let list = File::options().create(true).append(true).open(profile.join("skipped-tests.txt"));
    list.and_then(|mut list| list.write_all(line.as_bytes())).expect("a file under target/");
}

/// The value, or else a [`skip`] with the error as its reason.
#[track_caller]
pub fn or_skip<T>(found: Result<T, impl Display>) -> Option<T> {
    if let Err(reason) = &found {
        skip(reason);
    }
    found.ok()
}

/// Returns `is_there`, after a [`skip`] for want of `what` if that is false.
#[track_caller]
pub fn need(what: &str, is_there: bool) -> bool {
    if !is_there {
        skip(format!("there is no {what}"));
    }
    is_there
}

/// [`need`] for a program on the `PATH`.
#[track_caller]
pub fn has_program(name: &str) -> bool {
    need(name, Command::new(name).arg("--version").output().is_ok())
}
