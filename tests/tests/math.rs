//! `ROUGE_MATH=exact` gives an H100's bits. Each `.out` file is what its program printed there.

use std::fs;

use rouge_tests::{Program, Rouge, Run, has_llvm, nvidia_libraries, root};

fn expect(program: Program, argument: &str, recording: &str, tiers: &[&str]) {
    let recorded = fs::read_to_string(root().join("tests/programs").join(recording)).unwrap();
    let program = program.driver_api().build();
    for tier in tiers.iter().filter(|&&it| it != "llvm" || has_llvm()) {
        let (rouge, settings) = (Rouge::new(), [("ROUGE_MATH", "exact"), ("ROUGE_TIER", tier)]);
        let output = rouge.preload(&program).arg(argument).envs(settings).succeeds();
        assert_eq!(output.stdout, recorded, "on {tier}");
    }
}

#[test]
fn a_million_inputs_of_each_instruction() {
    let source = Program::at("tests/programs/kernels/approximate.cu");
    let program = source.flags(["-arch=compute_90", "--extended-lambda"]);
    expect(program, "4099", "kernels/approximate.out", &["cranelift", "llvm"]);
}

#[test]
fn cudas_functions() {
    let source = || Program::at("tests/programs/forwarding/math.cu");
    expect(source(), "", "forwarding/math.out", &["cranelift"]);
    expect(source().flags(["--use_fast_math"]), "", "forwarding/fast_math.out", &["cranelift"]);
}

#[test]
fn curands_distributions() {
    let headers = format!("-I{}/include", nvidia_libraries().display());
    let program = Program::at("tests/programs/curand/generators.cu").flags([headers]);
    expect(program, "", "curand/generators.out", &["auto"]);
}

#[test]
fn the_cache_keeps_the_modes_apart() {
    let source = Program::at("tests/programs/kernels/approximate.cu");
    let (rouge, program) =
        (Rouge::new(), source.flags(["-arch=compute_90", "--extended-lambda"]).build());
    let [fast, exact, again] = ["fast", "exact", ""]
        .map(|mode| rouge.preload(&program).arg("99991").env("ROUGE_MATH", mode).succeeds().stdout);
    assert!(fast != exact && fast == again);
}
