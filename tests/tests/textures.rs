//! Arrays, textures and surfaces. Each program's `.out` file is what it printed on an H200.

use std::fs;

use rouge_tests::{Program, Rouge, Run, root};

/// Runs a program on each of these tiers, and returns what Rouge logged on the last.
fn expect_recording(name: &str, flags: &[&str], tiers: &[&str]) -> String {
    let path = root().join("tests/programs").join(name);
    let recorded = fs::read_to_string(path.with_extension("out")).unwrap();
    let source = Program::at(path.with_extension("cu")).flags(flags.iter().copied());
    let (program, mut log) = (source.driver_api().build(), String::new());
    for tier in tiers {
        let output = Rouge::new().preload(&program).env("ROUGE_TIER", tier).succeeds();
        let mut wrong = output.stdout.lines().filter(|line| !recorded.contains(line));
        assert_eq!(wrong.next(), None, "on {tier}\n{}", output.stderr);
        assert_eq!(output.stdout, recorded, "on {tier}");
        log = output.stderr;
    }
    log
}

/// Compiled code asks for many lanes at once, and the interpreter for one.
const TIERS: [&str; 2] = ["interp", "cranelift"];

#[test]
fn sampling() {
    expect_recording("textures/sampling", &[], &TIERS);
}

#[test]
fn surfaces() {
    let log = expect_recording("textures/surfaces", &[], &TIERS);
    assert!(log.contains("(20, 1, 0) is outside its surface"), "{log}");
    assert!(log.contains("4 bytes at (6, 1, 0) is misaligned"), "{log}");
}

#[test]
fn objects() {
    expect_recording("textures/objects", &[], &TIERS);
}

#[test]
fn references() {
    expect_recording("textures/references", &[], &TIERS);
}

#[test]
fn arrays() {
    expect_recording("textures/arrays", &[], &["auto"]);
}
