//! Runs each file in `tests/ptx`. Besides [its launch](crate::case), its comments say what it does:
//!
//! - `// expect: 64: i * 2` gives the next 64 words of `out`, as a constant expression of PTX in
//!   which `i` counts from 0. The words after the last such line must stay zero.
//! - `// prints: text` gives a line of output. Threads may print in any order.
//! - `// faults: Trap` gives the kind of fault that stops it.

use std::path::Path;
use std::{env, fs};

use rouge_ptx::Module;

use crate::case::{Case, difference};
use crate::engine::{Backend, Engine};

/// The words after the expected ones that are checked for stray stores.
const MARGIN: usize = 256;

#[test]
fn files_on_the_interpreter() {
    check_files(&[Engine::Interpreter]);
}

#[test]
fn files_on_cranelift() {
    check_files(&Backend::Cranelift.engines());
}

#[test]
fn files_on_llvm() {
    check_files(&Backend::Llvm.engines());
}

fn check_files(engines: &[Engine]) {
    let wanted = env::var("ROUGE_TEST_FILE").unwrap_or_default();
    let folder = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/ptx")).unwrap();
    let mut paths: Vec<_> = folder.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.file_name().unwrap().to_string_lossy().contains(&wanted));
    paths.sort();
    assert!(!paths.is_empty(), "no file's name holds `{wanted}`");
    let mut failures = Vec::new();
    for path in &paths {
        let name = path.file_name().unwrap().display();
        println!("{name}");
        let result = check_file(&fs::read_to_string(path).unwrap(), engines);
        failures.extend(result.err().map(|error| format!("{name}: {error}")));
    }
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

fn check_file(text: &str, engines: &[Engine]) -> Result<(), String> {
    let case = Case::new(text)?;
    let mut expected: Vec<u32> = case.directives("expect").flat_map(evaluate).collect();
    expected.resize(expected.len() + MARGIN, 0);
    let check =
        |&engine| check_run(&case, engine, &expected).map_err(|error| format!("{engine}: {error}"));
    engines.iter().try_for_each(check)
}

fn check_run(case: &Case, engine: Engine, expected: &[u32]) -> Result<(), String> {
    let run = case.run(case.build(engine)?, expected.len());
    let kind = run.fault.as_ref().map(|fault| format!("{:?}", fault.kind));
    if kind.as_deref() != case.directives("faults").next() {
        return Err(format!("its fault is {:?}", run.fault));
    }
    if sorted(run.printed.lines()) != sorted(case.directives("prints")) {
        return Err(format!("it printed\n{}", run.printed));
    }
    difference(expected, &run.out).map_or(Ok(()), Err)
}

fn sorted<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut lines: Vec<_> = lines.collect();
    lines.sort_unstable();
    lines
}

/// Evaluates `count: expression`, by having the parser read it as an array's initial value.
fn evaluate(directive: &str) -> Vec<u32> {
    let (count, expression) =
        directive.split_once(": ").expect("an expectation starts with a count");
    let count: usize = count.parse().unwrap();
    let values: Vec<_> = (0..count).map(|i| expression.replace('i', &format!("({i})"))).collect();
    let text =
        format!(".version 8.0\n.target sm_80\n.global .u64 values[] = {{{}}};", values.join(","));
    let module = Module::parse(&text).unwrap_or_else(|error| panic!("{error}"));
    let bytes = &module.variables[0].initializer.as_ref().unwrap().bytes;
    bytes.as_chunks().0.iter().map(|&value| u64::from_le_bytes(value) as u32).collect()
}
