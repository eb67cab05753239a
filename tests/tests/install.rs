//! Installed copies of Rouge. `make test` installs the files that are built; `make test-install`
//! also builds from a clone in each way, which takes minutes.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use rouge_test_support::has_program;
use rouge_tests::{Program, Rouge, Run, cli, has_llvm, nvidia_libraries, root, scratch};

/// Checks that the installation under `prefix` runs a program, by its command and as a preload.
fn works(rouge: &Rouge, prefix: &Path) {
    let installed = || rouge.command(prefix.join("bin/rouge"));
    let version = installed().arg("--version").succeeds().stdout;
    assert_eq!(version, format!("rouge {}\n", env!("CARGO_PKG_VERSION")));
    let printed = installed().args(["info", "--library"]).succeeds().stdout;
    let library = Path::new(printed.trim_end());
    assert_eq!(library, prefix.canonicalize().unwrap().join("libexec/rouge/librouge.so"));

    let program = Program::at("samples/vector_add.cu").build();
    let (mut run, mut preloaded) = (installed(), rouge.command(&program));
    run.arg("run").arg(&program).env("TMPDIR", rouge.home());
    preloaded.env("LD_PRELOAD", library);
    let (tier, compiler) = if has_llvm() { ("llvm", "LLVM") } else { ("cranelift", "Cranelift") };
    for mut command in [run, preloaded] {
        let settings = [("ROUGE_TIER", tier), ("ROUGE_LOG", "info"), ("ROUGE_CACHE_SIZE", "0")];
        let output = command.envs(settings).succeeds();
        assert_eq!(output.stdout, "vector_add: ok\n");
        assert!(output.stderr.contains(&format!("with {compiler} in")), "{output:?}");
    }
    tools_work(rouge, prefix);
}

/// Checks a stripped program that needs a stand-in, and the debugger.
fn tools_work(rouge: &Rouge, prefix: &Path) {
    let installed = |words: &str| {
        let mut command = rouge.command(prefix.join("bin/rouge"));
        command.args(words.split(' ')).env("TMPDIR", rouge.home());
        command
    };
    let nvidia = nvidia_libraries().display().to_string();
    let source = r#"#include <cublas_v2.h>
        __global__ void set(float *x) { x[threadIdx.x] = 2; }
        int main() { float *x, sum; cublasHandle_t blas; cudaMalloc(&x, 12); set<<<1, 3>>>(x);
        return cublasCreate(&blas) || cublasSasum(blas, 3, x, 1, &sum) || sum != 6 || cudaFree(x); }"#;
    let flags = format!(
        "-G -Xlinker=-s -I{nvidia}/include -L{nvidia}/lib -Xlinker=-rpath-link={nvidia}/lib -l:libcublas.so.13"
    );
    let program = Program::text(source).flags(flags.split(' ')).build();
    assert_eq!(
        installed("check --").arg(&program).succeeds().stderr,
        "rouge: no errors in 1 kernel\n"
    );
    if has_program("gdb") {
        let mut gdb = installed("debug -nx -batch");
        let output = gdb.args(["-ex", "break set", "-ex", "run", "--"]).arg(&program).finishes();
        assert!(output.stdout.contains("set (x=0x"), "{output:?}");
    }
}

/// The files under a folder.
fn files(folder: &Path) -> String {
    Command::new("find").arg(folder).args(["!", "-type", "d"]).succeeds().stdout
}

fn make(folder: &Path, goal: &str, variables: &[(&str, &Path)]) -> Command {
    let mut make = Command::new("make");
    make.current_dir(folder).env_remove("MAKEFLAGS").env_remove("DESTDIR").arg(goal);
    make.args(variables.iter().map(|(name, path)| format!("{name}={}", path.display())));
    make
}

#[test]
fn a_staged_installation_works_wherever_it_is_moved_and_can_be_removed() {
    let rouge = Rouge::new();
    let [stage, moved] = ["a stage", "moved"].map(|name| rouge.home().join(name));
    let (build, prefix) = (cli().with_file_name(""), Path::new("/opt/gpu"));
    let variables = [("BUILD", &*build), ("DESTDIR", &stage), ("PREFIX", prefix)];
    make(root(), "install", &variables).arg("--assume-old=build").succeeds();
    fs::rename(stage.join("opt/gpu"), &moved).unwrap();
    assert_eq!((files(&stage).lines().count(), files(&moved).lines().count()), (0, 6));
    works(&rouge, &moved);

    let script = r#"source "$0"; COMP_WORDS=(rouge cache w) COMP_CWORD=2
        _rouge rouge w cache; echo "${COMPREPLY[*]}""#;
    let completions = moved.join("share/bash-completion/completions/rouge");
    let completed = Command::new("bash").args(["-c", script]).arg(completions).succeeds();
    assert_eq!(completed.stdout, "warm\n");

    make(root(), "uninstall", &[("PREFIX", &moved)]).succeeds();
    assert_eq!(files(&moved), "");
}

/// A virtual environment, and its pip.
fn environment(prefix: &Path) -> PathBuf {
    Command::new("python3").args(["-m", "venv"]).arg(prefix).succeeds();
    prefix.join("bin/pip")
}

/// Builds share their dependencies, show their progress, and take as long as they need.
fn builds(command: &mut Command) {
    let status = command.env("CARGO_TARGET_DIR", scratch("install")).status().unwrap();
    assert!(status.success(), "{command:?}");
}

#[test]
#[ignore = "`make test-install` runs it"]
fn each_way_to_install_the_last_commit_outlives_the_checkout() {
    let rouge = Rouge::new();
    let [clone, made, wheels, from_wheel, from_git] =
        ["clone", "made", "wheels", "from-wheel", "from-git"].map(|name| rouge.home().join(name));
    Command::new("git").arg("clone").arg(root()).arg(&clone).succeeds();
    let pips = [&from_wheel, &from_git].map(|prefix| environment(prefix));

    builds(&mut make(&clone, "install", &[("PREFIX", &made)]));
    builds(Command::new(&pips[0]).args(["wheel", "-w"]).arg(&wheels).arg(&clone));
    builds(Command::new(&pips[1]).arg("install").arg(format!("git+file://{}", clone.display())));
    fs::remove_dir_all(clone).unwrap();
    let mut install = Command::new(&pips[0]);
    install.args(["install", "--no-index", "rouge-jit", "--find-links"]).arg(wheels).succeeds();

    [&made, &from_wheel, &from_git].into_iter().for_each(|prefix| works(&rouge, prefix));
    Command::new(&pips[1]).args(["uninstall", "--yes", "rouge-jit"]).succeeds();
    assert!(!from_git.join("bin/rouge").exists() && !from_git.join("libexec/rouge").exists());
}
