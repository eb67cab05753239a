//! What device code can do, as nvcc compiles it: calls, waiting, tensor cores, `printf` and faults.

use std::path::Path;

use rouge_tests::{Output, Program, Rouge, Run, root};

fn build(name: &str, flags: &[&str]) -> std::path::PathBuf {
    Program::at(format!("tests/programs/kernels/{name}.cu")).flags(flags.iter().copied()).build()
}

/// Runs a program on each tier. With one worker, a block that fails to yield hangs.
fn on_each_tier(program: &Path, args: &[&str]) -> [Output; 2] {
    ["interp", "cranelift"].map(|tier| {
        let rouge = Rouge::new();
        rouge
            .preload(program)
            .args(args)
            .env("ROUGE_TIER", tier)
            .env("ROUGE_THREADS", "1")
            .succeeds()
    })
}

fn prints(program: &Path, expected: &str) {
    for output in on_each_tier(program, &[]) {
        assert_eq!((&*output.stdout, &*output.stderr), (expected, ""));
    }
}

#[test]
fn threads_that_wait_for_each_other_make_progress() {
    prints(&build("progress", &["-arch=compute_80"]), "ok\n");
}

#[test]
fn they_do_in_a_debug_build_for_a_later_gpu() {
    prints(&build("progress", &["-arch=compute_90", "-G"]), "ok\n");
}

#[test]
fn a_warp_moves_in_step() {
    let recorded = std::fs::read_to_string(root().join("tests/programs/kernels/in_step.out"));
    prints(&build("in_step", &["-arch=compute_80"]), &recorded.unwrap());
}

#[test]
fn sm_120_converts_as_the_headers_do_and_mixes_precisions() {
    let flags = ["-gencode=arch=compute_120a,code=compute_120a", "--extended-lambda"];
    prints(&build("blackwell", &flags), "ok\n");
}

#[test]
fn few_blocks_are_shared_among_many_workers() {
    let (rouge, program) = (Rouge::new(), build("few_blocks", &[]));
    assert_eq!(rouge.preload(program).env("ROUGE_THREADS", "8").succeeds().stdout, "ok\n");
}

#[test]
fn a_large_output_is_whole_when_its_launch_ends() {
    if rouge_tests::has_llvm() {
        let (rouge, program) = (Rouge::new(), build("large_output", &[]));
        let settings = [("ROUGE_TIER", "llvm"), ("ROUGE_THREADS", "2")];
        assert_eq!(rouge.preload(program).envs(settings).succeeds().stdout, "ok\n");
    }
}

#[test]
fn calls_parameters_and_tensor_cores() {
    prints(&build("language", &["-arch=compute_80"]), "ok\n");
    prints(&build("language", &["-arch=compute_80", "-G"]), "ok\n");
}

#[test]
fn printf_prints_what_a_gpu_does() {
    let recorded = std::fs::read_to_string(root().join("tests/programs/kernels/printf.out"));
    prints(&build("printf", &[]), &recorded.unwrap());
}

#[test]
fn a_kernel_that_stops_keeps_its_output_and_says_why() {
    let program = build("stops", &[]);
    let assertion = "block: [0,0,0], thread: [1,0,0] Assertion `threadIdx.x != 1` failed.";
    for (how, error, reason) in [
        ("assert", "cudaErrorAssert", assertion),
        ("trap", "cudaErrorLaunchFailure", "`trap`"),
        ("overflow", "cudaErrorIllegalAddress", "cudaLimitStackSize"),
    ] {
        for output in on_each_tier(&program, &[how]) {
            assert_eq!(output.stdout, format!("before\nbefore\n{error}\n"));
            assert!(output.stderr.contains(reason), "{output:?}");
        }
    }
}
