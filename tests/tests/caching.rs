//! The cache of compiled kernels, under real programs. The store itself is tested in `cache/`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use rouge_tests::{Program, Rouge, Run};

fn vector_add(rouge: &Rouge) -> Command {
    let mut command = rouge.preload(Program::at("samples/vector_add.cu").build());
    command.env("ROUGE_TIER", "cranelift").env("ROUGE_LOG", "info");
    command
}

/// Runs the program, which must pass, and says whether it had to compile.
fn compiles(command: &mut Command) -> bool {
    command.succeeds().stderr.contains("compiled")
}

fn warmed() -> Rouge {
    let rouge = Rouge::new();
    assert!(compiles(&mut vector_add(&rouge)));
    rouge
}

#[test]
fn damage_costs_one_compilation() {
    let rouge = warmed();
    for file in fs::read_dir(rouge.cache()).unwrap() {
        let path = file.unwrap().path();
        let mut bytes = fs::read(&path).unwrap();
        let middle = bytes.len() / 2;
        bytes[middle] ^= 0x40;
        fs::write(path, bytes).unwrap();
    }
    assert!(compiles(&mut vector_add(&rouge)));
    assert!(!compiles(&mut vector_add(&rouge)));
}

#[test]
fn no_code_is_run_from_a_folder_that_others_can_write() {
    let rouge = warmed();
    fs::set_permissions(rouge.cache(), Permissions::from_mode(0o777)).unwrap();
    assert!(compiles(&mut vector_add(&rouge)));
}

#[test]
fn a_program_runs_with_no_cache_at_all() {
    let rouge = warmed();
    assert!(compiles(vector_add(&rouge).env("ROUGE_CACHE_SIZE", "0")));
    assert!(compiles(vector_add(&rouge).env("ROUGE_CACHE_DIR", rouge.file("a-file", ""))));
}

#[test]
fn a_bad_size_is_reported_and_stops_only_the_command() {
    let rouge = Rouge::new();
    let program = vector_add(&rouge).env("ROUGE_CACHE_SIZE", "lots").succeeds();
    let command = rouge.cli(["cache", "stats"]).env("ROUGE_CACHE_SIZE", "lots").finishes();
    assert!(program.stderr.contains("512M") && command.stderr.contains("512M"));
    assert_eq!(command.status.code(), Some(1));
}

#[test]
fn a_changed_kernel_of_the_same_name_is_compiled_again() {
    let rouge = Rouge::new();
    for answer in ["41", "42", "41"] {
        let source = r#"#include <cstdio>
            __global__ void say() { printf("%d", ANSWER); }
            int main() { say<<<1, 1>>>(); return cudaDeviceSynchronize(); }"#;
        let program = Program::text(source).flags([format!("-DANSWER={answer}")]).build();
        assert_eq!(rouge.preload(program).succeeds().stdout, answer);
    }
}

#[test]
fn many_processes_fill_one_cache() {
    let rouge = Rouge::new();
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| vector_add(&rouge).succeeds());
        }
    });
    assert!(!compiles(&mut vector_add(&rouge)));
}

#[test]
fn the_command_counts_and_clears_entries() {
    let rouge = warmed();
    let cache = |verb| rouge.cli(["cache", verb]).env("ROUGE_CACHE_SIZE", "64M").succeeds().stdout;
    let stats = cache("stats");
    assert!(!stats.contains("entries: 0\n") && stats.contains("64.00 MiB"), "{stats}");
    assert!(cache("clear").starts_with("removed "));
    assert!(cache("stats").contains("entries: 0\n"));
    assert!(compiles(&mut vector_add(&rouge)));
}
