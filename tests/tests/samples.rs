//! The samples, as a user runs them: on each tier, stripped, and built in each way that nvcc
//! offers.

use std::path::Path;

use rouge_tests::{Program, Rouge, Run};

fn sample(name: &str) -> Program {
    match name {
        "driver_api" => Program::at("samples/driver_api.cpp").flags(["-cudart=none"]).driver_api(),
        _ => Program::at(format!("samples/{name}.cu")),
    }
}

/// Runs a sample, which checks itself, and returns Rouge's log.
fn passes(rouge: &Rouge, program: &Path, tier: &str) -> String {
    let mut command = rouge.preload(program);
    command.current_dir(rouge.home()).env("ROUGE_TIER", tier).env("ROUGE_LOG", "info");
    let output = command.succeeds();
    assert!(output.stdout.ends_with(": ok\n"), "{output:?}");
    output.stderr
}

fn runs_cold_and_cached(name: &str) {
    let (rouge, program) = (Rouge::new(), sample(name).build());
    passes(&rouge, &program, "interp");
    let cold = passes(&rouge, &program, "cranelift");
    assert!(cold.contains("compiled") && !cold.contains("cache"), "{cold}");
    let warm = passes(&rouge, &program, "cranelift");
    assert!(warm.contains("cache") && !warm.contains("compiled"), "{warm}");
    passes(&rouge, &program, "auto");
    passes(&rouge, &rouge.stripped(&program), "auto");
}

fn runs_when_built_with(name: &str, flags: &[&str]) {
    let program = sample(name).flags(flags.iter().copied()).build();
    for tier in ["interp", "cranelift"] {
        passes(&Rouge::new(), &program, tier);
    }
}

macro_rules! samples {
    ($($name:ident)*) => {$(
        #[test]
        fn $name() {
            runs_cold_and_cached(stringify!($name));
        }
    )*};
}

samples!(vector_add reduction matrix_multiply histogram mandelbrot driver_api);

macro_rules! builds {
    ($($test:ident: $sample:ident $flags:expr,)*) => {$(
        #[test]
        fn $test() {
            runs_when_built_with(stringify!($sample), &$flags);
        }
    )*};
}

builds! {
    uncompressed_fatbin: vector_add ["--compress-mode=none"],
    lz4_fatbin: vector_add ["--compress-mode=speed"],
    shared_runtime: reduction ["-cudart=shared"],
    position_dependent: reduction ["-Xcompiler=-fno-pie,-no-pie"],
    profiled: vector_add ["-pg"],
    debug_reduction: reduction ["-G", "-g"],
    debug_matrix_multiply: matrix_multiply ["-G"],
    line_information: histogram ["-lineinfo"],
    ptx_only_for_a_newer_gpu: reduction ["-arch=compute_120"],
    ptx_inside_machine_code: reduction ["-gencode=arch=compute_80,code=sm_80", "-lineinfo"],
    per_thread_default_stream: histogram ["--default-stream=per-thread"],
}

#[test]
fn nothing_is_logged_by_default() {
    let rouge = Rouge::new();
    let output = rouge.preload(sample("vector_add").build()).succeeds();
    assert_eq!((&*output.stdout, &*output.stderr), ("vector_add: ok\n", ""));
}

#[test]
fn the_picture_is_the_same_on_any_number_of_threads() {
    let (rouge, program) = (Rouge::new(), sample("mandelbrot").build());
    let [one, many] = ["1", "7"].map(|threads| {
        let path = rouge.home().join(threads);
        rouge.preload(&program).arg(&path).env("ROUGE_THREADS", threads).succeeds();
        std::fs::read(path).unwrap()
    });
    assert!(one.starts_with(b"P6 1250 1000 255\n") && one == many);
}
