//! The `rouge` command. Each subcommand has a file, with its arguments and a `run` method.

mod cache;
mod compile;
mod driver;
mod info;
mod input;
mod inspect;
mod library;
mod profile;
mod run;
mod source;
mod text;
mod units;
mod warm;

use std::io;
use std::process::ExitCode;

use clap::Parser;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Runs CUDA programs on the CPU
#[derive(Parser)]
#[command(name = "rouge", version)]
enum Command {
    Run(run::Run),
    Profile(profile::Profile),
    Info(info::Info),
    Inspect(inspect::Inspect),
    Compile(compile::Compile),
    #[command(subcommand)]
    Cache(cache::Cache),
    /// Compiles for a program that Rouge is loaded into
    #[command(name = rouge_llvm::SUBCOMMAND, hide = true)]
    LlvmHelper,
}

fn main() -> ExitCode {
    let out = &mut io::stdout();
    let result = match Command::parse() {
        Command::Run(command) => command.run(),
        Command::Profile(command) => command.run(),
        Command::Info(command) => command.run(out),
        Command::Inspect(command) => command.run(out),
        Command::Compile(command) => command.run(out),
        Command::Cache(command) => command.run(out),
        Command::LlvmHelper => rouge_llvm::serve().map(|()| ExitCode::SUCCESS).map_err(Into::into),
    };
    result.unwrap_or_else(|error| {
        // A reader such as `head` may leave early, and wants no complaint about it.
        if error.downcast_ref().map(io::Error::kind) != Some(io::ErrorKind::BrokenPipe) {
            eprintln!("rouge: {error}");
        }
        ExitCode::FAILURE
    })
}
