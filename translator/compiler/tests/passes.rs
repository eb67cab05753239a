//! File tests: `passes/NAME.ir` has small functions, each followed by `=>` and what the pass `NAME`
//! makes of it. `UPDATE_EXPECT=1` rewrites the results.

use std::fs;
use std::path::Path;

use rouge_compiler::front::Program;
use rouge_compiler::passes::access_checks::SharedMemory;
use rouge_compiler::passes::{self, gvn};
use rouge_compiler::{Target, pipeline};
use rouge_ir::abi::{Argument, Layout};
use rouge_ir::{DeviceModel, Function, verify};
use rouge_ptx::Module;
use rustc_hash::FxHashMap;

const TESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests");

/// A test for each pass, which is its module's `run` unless a closure follows.
macro_rules! file_tests {
    ($($pass:ident $(= $run:expr)?,)*) => {
        const TESTED: &[&str] = &[$(stringify!($pass)),*];
        $(#[test] fn $pass() { check(stringify!($pass), file_tests!(@run $pass $($run)?)) })*
    };
    (@run $pass:ident) => { |f| _ = passes::$pass::run(f) };
    (@run $pass:ident $run:expr) => { $run };
}

file_tests! {
    access_checks = |f| { passes::access_checks::run(f, SharedMemory { static_size: 1024, uses_reserved: false }, 256); fold(f) },
    approximations = |f| { passes::approximations::run(f); passes::dce::run(f) },
    batch_matrices,
    broadcasts,
    coalesce,
    contract,
    dce,
    expand,
    fence_floats = |f| passes::fence_floats::run(f, true),
    fix_irreducible,
    float_facts,
    flush_to_zero,
    gvn = |f| { gvn::run(f, gvn::Hoist::Always); passes::dce::run(f) },
    induction,
    limit_fan_out = |f| { passes::limit_fan_out::run(f, 2); passes::ssa::run(f); fold(f); passes::simplify_cfg::run(f); },
    local_memory = |f| { passes::local_memory::run(f, &mut Layout::default()); fold(f) },
    loop_simplify,
    nan_chains = |f| { passes::nan_chains::flatten(f); passes::dce::run(f); passes::nan_chains::outline(f) },
    rebase = |f| { passes::rebase::run(f, f.name.contains("translated")); passes::dce::run(f) },
    simplify_cfg,
    sink,
    sink_nan_fixes = |f| { passes::sink_nan_fixes::run(f); passes::dce::run(f) },
    specialise = |f| { passes::specialise::for_block(f, Some([16, 8, 1])); passes::specialise::for_arguments(f, &[(Argument { offset: 12, bytes: 4 }, 7)]); passes::dce::run(f) },
    split_vectors = |f| { passes::split_vectors::run(f, 4); fold(f) },
    sroa = |f| if passes::sroa::run(f) { passes::ssa::run(f); fold(f) },
    ssa,
    windows = |f| passes::windows::run(f, &Layout::default()),
}

/// Clears up after a pass that leaves that to the optimiser.
fn fold(func: &mut Function) {
    gvn::run(func, gvn::Hoist::Never);
    passes::dce::run(func);
}

fn check(pass: &str, run: fn(&mut Function)) {
    let path = format!("{TESTS}/passes/{pass}.ir");
    let results = fs::read_to_string(&path)
        .unwrap()
        .split("\n\n")
        .map(|case| {
            let input = case.split("=>").next().unwrap().trim_end();
            let mut func: Function =
                input.parse().unwrap_or_else(|error| panic!("{error}\n{input}"));
            verify(&func).unwrap_or_else(|error| panic!("{error}\n{input}"));
            let before = body(&func);
            func.apply(run);
            match body(&func) {
                after if after == before => format!("{input}\n=> unchanged\n"),
                after => format!("{input}\n=>\n{after}"),
            }
        })
        .collect::<Vec<_>>();
    expect_test::expect_file![&path].assert_eq(&results.join("\n"));
}

/// A function's text without its name, with values and blocks numbered as they appear.
fn body(func: &Function) -> String {
    let (text, mut numbers) = (func.to_string(), [FxHashMap::default(), FxHashMap::default()]);
    let tokens = text.split_once('\n').unwrap().1.split_inclusive(|c: char| !c.is_alphanumeric());
    tokens
        .map(|token| {
            let (word, end) = token.split_at(token.len() - 1);
            let kind = word.trim_end_matches(|c: char| c.is_ascii_digit());
            let Some(at) = ["v", "block"].iter().position(|it| *it == kind) else {
                return token.into();
            };
            let next = numbers[at].len();
            format!("{kind}{}{end}", numbers[at].entry(word).or_insert(next))
        })
        .collect()
}

#[test]
fn every_pass_has_file_tests() {
    for entry in fs::read_dir(Path::new(TESTS).join("../src/passes")).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        assert!(name == "mod" || TESTED.contains(&name), "{name} has none");
    }
}

#[test]
fn what_is_printed_parses_back_at_every_stage() {
    let target =
        Target { vector_bits: 256, registers: 16, width: None, can_flush: true, is_llvm: true };
    let mut stages = 0;
    let mut round_trip = |_: &str, printed: &dyn std::fmt::Display| {
        let text = printed.to_string();
        if text.starts_with("kernel ") {
            let func: Function = text.parse().unwrap_or_else(|error| panic!("{error}\n{text}"));
            assert_eq!((verify(&func), func.to_string()), (Ok(()), text));
            stages += 1;
        }
    };
    for entry in fs::read_dir(Path::new(TESTS).join("../../tests/ptx")).unwrap() {
        let module = Module::parse(&fs::read_to_string(entry.unwrap().path()).unwrap()).unwrap();
        let kernels = Vec::from_iter(module.kernels().map(|(id, _)| id));
        let program = Program::new(module).unwrap();
        for id in kernels {
            let func = program.translate(id, &DeviceModel::DEFAULT).unwrap().func;
            round_trip("front", &func);
            pipeline::vectorise(
                func,
                Default::default(),
                &target,
                Some(Default::default()),
                None,
                &mut round_trip,
            );
        }
    }
    assert!(stages > 100, "only {stages} stages were seen");
}
