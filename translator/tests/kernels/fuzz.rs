//! Compares the compilers with the interpreter on [generated kernels](crate::generate).
//!
//! A kernel that fails is shrunk, and left as a file under `target/tmp`.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;
use std::{env, fs};

use crate::case::{Case, difference};
use crate::engine::{Backend, Engine};
use crate::generate::{Generated, generate};

const DEFAULT_SEEDS: Range<u64> = 0..150;
/// How many failures are shrunk and reported before the test gives up.
const MOST_FAILURES: usize = 3;

#[test]
fn seeds_on_cranelift() {
    let engines = Backend::Cranelift.engines();
    check_seeds(|_| &engines);
}

/// LLVM is slow, so each seed takes its turn at one width and shape.
#[test]
fn seeds_on_llvm() {
    let engines = Backend::Llvm.engines();
    check_seeds(|seed| engines.chunks(1).cycle().nth(seed as usize).unwrap_or_default());
}

fn check_seeds<'a>(engines: impl Fn(u64) -> &'a [Engine]) {
    let failures = seeds().filter_map(|seed| check_seed(seed, engines(seed)));
    let failures: Vec<_> = failures.take(MOST_FAILURES).collect();
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

pub fn seeds() -> Range<u64> {
    let Ok(text) = env::var("ROUGE_TEST_SEEDS") else { return DEFAULT_SEEDS };
    let number = |text: &str| text.parse().expect("ROUGE_TEST_SEEDS is a number or a range");
    match text.split_once("..") {
        Some((start, end)) => number(start)..number(end),
        None => number(&text)..number(&text) + 1,
    }
}

fn check_seed(seed: u64, engines: &[Engine]) -> Option<String> {
    println!("seed {seed}");
    let mut omitted = BTreeSet::new();
    let mut kernel = generate(seed, &omitted);
    let (engine, mut problem) = compare(&kernel, engines).err()?;
    for statement in kernel.statements.clone() {
        if kernel.statements.contains(&statement) {
            omitted.insert(statement);
            let smaller = generate(seed, &omitted);
            match compare(&smaller, &[engine]) {
                Err((_, still)) => (kernel, problem) = (smaller, still),
                Ok(()) => drop(omitted.remove(&statement)),
            }
        }
    }
    // Once more, so that what was dumped last is the kernel that is reported.
    compare(&kernel, &[engine]).err();
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("seed-{seed}.ptx"));
    fs::write(&path, &kernel.text).unwrap();
    let report = format!("seed {seed}: {engine}: {problem}; shrunk to {}", path.display());
    println!("{report}");
    Some(report)
}

fn compare(kernel: &Generated, engines: &[Engine]) -> Result<(), (Engine, String)> {
    let case = Case::new(&kernel.text).unwrap_or_else(|error| panic!("{error}"));
    let run = |engine| {
        let run = case.run(case.build(engine)?, kernel.words);
        run.fault.map_or(Ok(run.out), |fault| Err(fault.message))
    };
    let expected = run(Engine::Interpreter).map_err(|problem| (Engine::Interpreter, problem))?;
    engines.iter().try_for_each(|&engine| {
        let problem = run(engine).map_or_else(Some, |out| difference(&expected, &out));
        problem.map_or(Ok(()), |problem| Err((engine, problem)))
    })
}
