//! How kernels move from Cranelift to LLVM, and what happens when LLVM lets them down.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use rouge_test_support::need;
use rouge_tests::{Program, Rouge, Run, has_llvm};

/// What a run of `hot.cu` printed, and what Rouge logged.
struct Hot {
    stdout: String,
    log: String,
}

/// Runs an endless launch until Rouge logs `word`, or else until its first code is dropped.
fn hot(rouge: &Rouge, word: Option<&str>, setup: impl FnOnce(&mut Command) -> &mut Command) -> Hot {
    hot_under(&[], rouge, word, setup)
}

/// The same, through a command that runs its arguments.
fn hot_under(
    wrapper: &[&str],
    rouge: &Rouge,
    word: Option<&str>,
    setup: impl FnOnce(&mut Command) -> &mut Command,
) -> Hot {
    let (log, mut command) = (rouge.file("log", ""), rouge.preload("env"));
    command.args(wrapper).arg(Program::at("tests/programs/tiering/hot.cu").build());
    command.arg(&log).args(word).env("ROUGE_LOG", "info").env("HOT_LOG", &log);
    let stdout = setup(&mut command).succeeds().stdout;
    assert!(stdout.ends_with("wrong: 0, noticed: 0\n"), "{stdout}");
    Hot { stdout, log: fs::read_to_string(log).unwrap() }
}

fn bad_llvm(flags: &[&str]) -> PathBuf {
    let shared = ["-shared", "-Xcompiler=-fPIC", "-cudart=none"];
    Program::at("tests/programs/tiering/bad_llvm.cpp").flags([&shared, flags].concat()).build()
}

fn sample(name: &str) -> PathBuf {
    Program::at(format!("samples/{name}.cu")).build()
}

#[test]
fn a_long_launch_changes_over_and_the_next_run_starts_on_llvm() {
    if !has_llvm() {
        return;
    }
    let rouge = Rouge::new();
    let first = hot(&rouge, None, |command| command.env("ROUGE_PERF_MAP", "1"));
    let names: Vec<_> =
        first.stdout.lines().filter_map(|line| line.splitn(3, ' ').last()).collect();
    assert_eq!(names[..2], ["endless [64x1x1.cranelift]", "endless [64x1x1.llvm]"]);

    let second = hot(&rouge, Some("cache"), |command| command);
    assert_eq!(second.log, "rouge: info: LLVM's code for `endless` (64x1x1) came from the cache\n");
    let off = hot(&rouge, Some("cache"), |command| command.env("ROUGE_LLVM", "off"));
    assert!(off.log.contains("Cranelift's code"), "{}", off.log);
}

#[test]
fn the_helper_is_found_from_a_relative_preload() {
    if has_llvm() {
        let folder = rouge_tests::library().with_file_name("");
        let run = hot(&Rouge::new(), Some("LLVM"), |command| {
            command.current_dir(folder).env("LD_PRELOAD", "./librouge.so")
        });
        assert!(run.log.contains("with LLVM"), "{}", run.log);
    }
}

#[test]
fn a_subreaper_does_not_notice_the_helper() {
    if has_llvm() {
        hot(&Rouge::new(), Some("with LLVM"), |command| command.env("HOT_ADOPTS", "1"));
    }
}

#[test]
fn process_1_does_not_notice_the_helper() {
    let unshare = ["unshare", "--map-root-user", "--pid", "--kill-child"];
    let may_unshare = Command::new("env").args(unshare).arg("true").finishes().status.success();
    if has_llvm() && need("permission to make a namespace", may_unshare) {
        hot_under(&unshare, &Rouge::new(), Some("with LLVM"), |command| command);
    }
}

#[test]
fn a_missing_llvm_leaves_the_kernel_on_cranelift() {
    let run =
        hot(&Rouge::new(), Some("stay"), |command| command.env("ROUGE_LLVM", "/no/libLLVM.so"));
    assert!(run.log.contains("/no/libLLVM.so"), "{}", run.log);
}

#[test]
fn a_crashing_llvm_leaves_the_kernel_on_cranelift() {
    let run = hot(&Rouge::new(), Some("stays"), |command| command.env("ROUGE_LLVM", bad_llvm(&[])));
    assert!(run.log.contains("out of luck"), "{}", run.log);
}

#[test]
fn a_hanging_llvm_holds_nothing_up_and_ends_soon_after_the_program() {
    let helpers = [None, Some(("HOT_ADOPTS", "1"))].map(|adopts| {
        let run = hot(&Rouge::new(), Some("hangs"), |command| {
            command.env("ROUGE_LLVM", bad_llvm(&["-DHANG"])).envs(adopts)
        });
        Path::new("/proc").join(run.log.lines().find_map(|it| it.strip_suffix(" hangs")).unwrap())
    });
    // A process that has ended has no program, even before it is reaped.
    let is_alive = || helpers.iter().any(|helper| helper.join("exe").exists());
    (0..1200).take_while(|_| is_alive()).for_each(|_| thread::sleep(Duration::from_millis(100)));
    assert!(!is_alive());
}

/// No one run is long enough to turn the kernel hot, or to see LLVM finish.
#[test]
fn short_runs_add_up_and_llvm_finishes_after_them() {
    if has_llvm() {
        let (rouge, program) =
            (Rouge::new(), Program::at("tests/programs/tiering/brief.cu").build());
        let run = |_| rouge.preload(&program).arg("10").env("ROUGE_LOG", "info").succeeds().stderr;
        assert!((0..500).map(run).any(|log| log.contains("LLVM's code for `brief` (64x1x1) came")));
    }
}

#[test]
fn code_is_made_once_for_arguments_that_recur_and_serves_no_others() {
    if !has_llvm() {
        return;
    }
    let (rouge, program) =
        (Rouge::new(), Program::at("tests/programs/tiering/arguments.cu").build());
    let count = |args: &[&str], word| {
        let mut command = rouge.preload(&program);
        let run = command.args(args).env("ROUGE_TIER", "llvm").env("ROUGE_LOG", "info").succeeds();
        assert_eq!(run.stdout, "wrong: 0\n");
        run.stderr
            .lines()
            .filter(|line| line.contains(".arguments-") && line.contains(word))
            .count()
    };
    assert_eq!(count(&[], "compiled"), 2);
    assert_eq!(count(&[], "from the cache"), 2);
    assert!(count(&["changing"], "compiled") <= 14);
}

#[test]
fn the_llvm_tier_never_falls_back() {
    let rouge = Rouge::new();
    for (llvm, cause) in [("off".into(), "ROUGE_LLVM is off"), (bad_llvm(&[]), "out of luck")] {
        let mut command = rouge.preload(sample("vector_add"));
        let output = command.env("ROUGE_TIER", "llvm").env("ROUGE_LLVM", llvm).finishes();
        assert!(!output.status.success() && output.stderr.contains(cause), "{output:?}");
    }
}

#[test]
fn info_says_which_llvm_it_found() {
    let line = |llvm: Option<&str>| {
        let info = Rouge::new().cli(["info"]).envs(llvm.map(|it| ("ROUGE_LLVM", it))).succeeds();
        info.stdout.lines().find(|line| line.starts_with("llvm:")).unwrap().to_owned()
    };
    assert!(line(Some("off")).ends_with("ROUGE_LLVM is off"));
    assert!(line(Some("libm.so.6")).ends_with("libm.so.6 is no libLLVM of version 16 or later"));
    assert!(!has_llvm() || line(None).contains("libLLVM"));
}

#[test]
fn a_lack_of_descriptors_is_not_called_a_lack_of_llvm() {
    let rouge = Rouge::new();
    let mut shell = rouge.command("sh");
    shell.args(["-c", r#"ulimit -n 5; exec "$0" info"#]).arg(rouge_tests::cli());
    let info = shell.env_remove("ROUGE_LLVM").succeeds().stdout;
    assert!(info.contains("Too many open files"), "{info}");
}

#[test]
fn a_warmed_program_waits_for_no_compiler() {
    let program = sample("reduction");
    for tier in ["auto", "cranelift"] {
        let rouge = Rouge::new();
        let warm = || rouge.cli(["cache", "warm"]).arg(&program).env("ROUGE_TIER", tier).succeeds();
        assert!(warm().stdout.ends_with("found 0 in the cache\n"));
        assert!(warm().stdout.starts_with("compiled 0 kernels"));
        let mut command = rouge.preload(&program);
        let log = command.env("ROUGE_TIER", tier).env("ROUGE_LOG", "info").succeeds().stderr;
        assert!(log.contains("(any-block) came from the cache"), "{log}");
        assert!(!log.contains("with Cranelift"), "{log}");
    }
}

#[test]
fn warming_with_no_cache_is_an_error() {
    let rouge = Rouge::new();
    let mut command = rouge.cli(["cache", "warm"]);
    let output = command.arg(sample("vector_add")).env("ROUGE_CACHE_SIZE", "0").finishes();
    assert!(
        !output.status.success() && output.stderr.contains("ROUGE_CACHE_SIZE is 0"),
        "{output:?}"
    );
}
