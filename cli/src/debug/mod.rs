//! `rouge debug`: becomes gdb, with `rouge run` as its wrapper and with the commands of `extension.py`.

use std::ffi::OsString;
use std::io::Write;
use std::os::fd::IntoRawFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::{env, io};

use rouge_device::debugging::LARGEST_EAGER;

use crate::error::Result;
use crate::input;
use crate::run::cpu_devices;

const SCRIPT: &str = include_str!("extension.py");

/// Run a command under gdb, with kernels that can be stepped
///
/// Build with `nvcc -G` for variables, or with `-lineinfo` for lines and backtraces alone.
#[derive(clap::Args)]
#[command(override_usage = "rouge debug [GDB OPTIONS]... -- COMMAND...")]
pub struct Debug {
    /// Options for gdb
    #[arg(allow_hyphen_values = true, trailing_var_arg = true, value_name = "GDB OPTIONS")]
    _options: Vec<OsString>,
}

impl Debug {
    pub fn run(self) -> Result<ExitCode> {
        if !cfg!(target_arch = "x86_64") {
            return Err("kernels can be debugged only on x86-64".into());
        }
        // clap would drop a `--` that comes first.
        let arguments = Vec::from_iter(env::args_os().skip(2));
        let mut parts = arguments.splitn(2, |it| it == "--");
        let (options, command) =
            (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        let mut gdb = Command::new("gdb");
        gdb.env(rouge_debugger::VARIABLE, "1").env("ROUGE_DEVICES", cpu_devices()?);
        gdb.env("ROUGE_THREADS", env::var_os("ROUGE_THREADS").unwrap_or("1".into()));
        let rouge = env::current_exe()?.to_string_lossy().replace('\'', r"'\''");
        gdb.args(["-iex", &format!("set exec-wrapper '{rouge}' run --")]);
        gdb.args([
            "-ex",
            &format!("python exec(open('{}').read())", inherited(SCRIPT.as_bytes())?),
        ]);
        for object in command.first().map_or(Ok(Vec::new()), |it| previews(it.as_ref()))? {
            gdb.args(["-ex", &format!("python preview('{}')", inherited(&object)?)]);
        }
        gdb.args(options).args(command.first().map(|_| "--args")).args(command);
        Err(format!("cannot run gdb: {}", gdb.exec()).into())
    }
}

/// What gdb should know of a program's own kernels before it runs.
fn previews(program: &Path) -> io::Result<Vec<Vec<u8>>> {
    let is_small = program.metadata().is_ok_and(|it| it.len() < LARGEST_EAGER);
    let modules = is_small.then(|| input::modules(program).ok()).flatten().unwrap_or_default();
    let modules = modules.into_iter().flatten().zip(0..);
    modules.filter_map(|(it, number)| rouge_debugger::preview(&it, number).transpose()).collect()
}

/// The path of a file with no name, which lasts as long as this process and what it becomes.
fn inherited(bytes: &[u8]) -> io::Result<String> {
    let mut file = tempfile::tempfile()?;
    file.write_all(bytes)?;
    let descriptor = file.into_raw_fd();
    // SAFETY: it only clears the flag that would close this descriptor at an `exec`.
    unsafe { libc::fcntl(descriptor, libc::F_SETFD, 0) };
    Ok(format!("/proc/self/fd/{descriptor}"))
}
