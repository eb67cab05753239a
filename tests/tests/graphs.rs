//! Graphs and stream capture. Each program prints what its calls return and what its graphs
//! compute. The expected output is a real GPU's.

use std::fs;

use rouge_tests::{Program, Rouge, Run, root};

/// Runs a program with one thread and with several, and returns what Rouge told the user.
fn transcript(name: &str) -> String {
    let source = root().join("tests/programs/graphs").join(name).with_extension("cu");
    let expected = fs::read_to_string(source.with_extension("expected")).unwrap();
    let (program, rouge) = (Program::at(source).driver_api().build(), Rouge::new());
    let outputs = ["1", "3"].map(|n| rouge.preload(&program).env("ROUGE_THREADS", n).succeeds());
    for output in &outputs {
        assert_eq!(output.stdout.lines().zip(expected.lines()).find(|(a, b)| a != b), None);
        assert_eq!(output.stdout.len(), expected.len());
    }
    outputs[0].stderr.clone()
}

#[test]
fn capture() {
    let told = transcript("capture");
    assert!(told.contains("cudaMalloc: a stream is being captured, in a mode that"), "{told}");
}

#[test]
fn nodes() {
    assert!(transcript("nodes").contains("the graph has a cycle"));
}

#[test]
fn update() {
    transcript("update");
}

#[test]
fn memory() {
    assert!(transcript("memory").contains("that the graph allocates has not been freed"));
}

#[test]
fn conditional() {
    assert!(transcript("conditional").contains("a conditional handle has no node"));
}

#[test]
fn driver() {
    transcript("driver");
}

#[test]
fn ownership() {
    transcript("ownership");
}
