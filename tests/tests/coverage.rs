//! `rouge coverage`.

use std::fs;

use rouge_test_support::has_program;
use rouge_tests::{Program, Rouge, Run, has_llvm, root};

const SOURCE: &str = "tests/programs/kernels/covered.cu";

#[test]
fn it_merges_processes_and_lists_what_never_ran() {
    let unused = Program::text("__global__ void unused(int *out) { *out = 1; }");
    let program = Program::at(SOURCE).with(unused).flags(["-G"]).build();
    let text = fs::read_to_string(root().join(SOURCE)).unwrap();
    for tier in ["interp", "cranelift"].into_iter().chain(has_llvm().then_some("llvm")) {
        let rouge = Rouge::new();
        // Its code is then in the cache, without the flags.
        rouge.preload(&program).arg("1").env("ROUGE_TIER", tier).succeeds();
        let mut command = rouge.cli(["coverage", "-o", "out.info", "--", "sh", "-c", "$0 2; $0 1"]);
        command.arg(&program).env("ROUGE_TIER", tier).current_dir(rouge.home()).succeeds();
        let report = fs::read_to_string(rouge.home().join("out.info")).unwrap();
        let (own, others): (Vec<_>, Vec<_>) =
            report.split_terminator("end_of_record\n").partition(|it| it.contains("covered.cu"));
        assert!(matches!(others[..], [only] if only.ends_with("LF:1\nLH:0\n")), "{report}");
        for (line, number) in text.lines().zip(1..) {
            let expected = line.split_once("//! ").map(|it| format!("\nDA:{number},{}\n", it.1));
            assert!(expected.is_none_or(|it| own[0].contains(&it)), "{tier}, {number}: {report}");
        }
        assert!(own[0].contains("BRF:10\nBRH:8\n"), "{tier}: {report}");
        if has_program("genhtml") {
            let mut genhtml = rouge.command("genhtml");
            genhtml.args([
                "--branch-coverage",
                "--ignore-errors",
                "source",
                "-o",
                "html",
                "out.info",
            ]);
            assert!(
                genhtml.current_dir(rouge.home()).succeeds().stdout.contains("(8 of 10 branches)")
            );
        }
    }
}
