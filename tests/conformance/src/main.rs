//! The `conformance` program.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use rayon::prelude::*;
use rouge_conformance::{Answers, Driver, Outputs, Probe, Result, forms, has_bound};

/// Where the answers are, from the top of the source tree.
const ANSWERS: &str = "tests/conformance/answers";

/// Records what a GPU does with each PTX form, and checks that Rouge does the same.
#[derive(Parser)]
enum Command {
    /// Runs forms on an NVIDIA GPU of sm_90, and replaces their answers.
    Record {
        #[arg(default_value = "")]
        containing: String,
        #[arg(long, default_value = ANSWERS)]
        answers: PathBuf,
        /// Also keeps every output in this file.
        #[arg(long)]
        outputs: Option<PathBuf>,
    },
    /// Runs forms, and compares them with the answers. Preload librouge.so to check Rouge.
    Check {
        #[arg(default_value = "")]
        containing: String,
        #[arg(long, default_value = ANSWERS)]
        answers: PathBuf,
        /// Wants the GPU's bits of approximate forms too, as `ROUGE_MATH=exact` gives them.
        #[arg(long)]
        exact: bool,
        /// Leaves out the forms that contain this.
        #[arg(long)]
        without: Vec<String>,
        /// Shows the inputs that fail, given the file that `record --outputs` made.
        #[arg(long)]
        outputs: Option<PathBuf>,
    },
    /// Prints the kernels of forms.
    Show {
        #[arg(default_value = "")]
        containing: String,
    },
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Record { containing, answers, outputs } => {
            record(&probes(&containing), &answers, outputs.as_deref())
        }
        Command::Check { containing, answers, exact, without, outputs } => {
            let mut probes = probes(&containing);
            probes.retain(|it| exact || has_bound(&it.name));
            probes.retain(|it| !without.iter().any(|part| it.name.contains(part)));
            check(&probes, &answers, exact, outputs.as_deref())
        }
        Command::Show { containing } => io::stdout()
            .write_all(Probe::module(&probes(&containing)).as_bytes())
            .map_err(Into::into),
    };
    result.map_or_else(
        |error| {
            eprintln!("conformance: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn probes(containing: &str) -> Vec<Probe> {
    let forms = forms().into_par_iter().filter(|form| form.contains(containing));
    forms.map(|form| Probe::of_form(&form)).collect()
}

/// Runs the probes and shows each output to `judge`. Reports every failure.
fn run_all(
    driver: &Driver,
    probes: &[Probe],
    mut judge: impl FnMut(&Probe, Vec<u8>) -> Result<()>,
) -> Result<()> {
    let mut failures = 0;
    for (probe, output) in probes.iter().zip(driver.run(probes)) {
        if let Err(error) = output.and_then(|output| judge(probe, output)) {
            println!("{}: {error}", probe.name);
            failures += 1;
        }
    }
    println!("{} of {} forms passed", probes.len() - failures, probes.len());
    if failures == 0 { Ok(()) } else { Err(format!("{failures} forms failed").into()) }
}

fn record(probes: &[Probe], folder: &Path, all: Option<&Path>) -> Result<()> {
    let driver = Driver::open()?;
    let device = driver.describe()?;
    if !device.starts_with("NVIDIA") {
        return Err(format!("answers must come from an NVIDIA GPU, not from {device}").into());
    }
    let (mut answers, mut outputs) = (Answers::read(folder)?, Outputs::default());
    let result = run_all(&driver, probes, |probe, output| {
        answers.record(probe, &output);
        outputs.0.insert(probe.name.clone(), output);
        Ok(())
    });
    answers.write(folder, &device)?;
    all.map_or(Ok(()), |path| outputs.write(path))?;
    result
}

fn check(probes: &[Probe], folder: &Path, exact: bool, all: Option<&Path>) -> Result<()> {
    let mut answers = Answers::read(folder)?;
    answers.is_strict = exact;
    if let Some(path) = all {
        answers.outputs = Outputs::read(path)?;
    }
    let mut hasher = blake3::Hasher::new();
    run_all(&Driver::open()?, probes, |probe, output| {
        hasher.update(&output);
        answers.check(probe, &output)
    })?;
    println!("all their outputs hash to {}", hasher.finalize());
    Ok(())
}
