//! `rouge profile` on the CPU. Its GPU half is in `forwarding.rs`.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::Command;

use rouge_tests::{Output, Profile, Program, Rouge, Run, has_llvm, root};
use serde_json::{Value, json};

const SCALE: &str = "void scale<unsigned int>(unsigned int*)";
const TANGLED: &str = "tangled(unsigned int*, unsigned int*)";

fn work() -> PathBuf {
    Program::at("tests/programs/profile/work.cu").flags(["-lineinfo"]).build()
}

fn profile(rouge: &Rouge, tier: &str, arguments: &[&str]) -> Profile {
    Profile::of(rouge, |command| command.arg(work()).args(arguments).env("ROUGE_TIER", tier))
}

fn shell(rouge: &Rouge, script: &str) -> Command {
    rouge.cli(["profile", "--", "sh", "-c", script])
}

#[test]
fn kernels_copies_and_fills_are_counted_and_timed() {
    let profile = profile(&Rouge::new(), "cranelift", &["mixed"]);
    assert_eq!((&*profile.output.stdout, &*profile.output.stderr), ("cudaSuccess\n", ""));
    for (name, count) in [(SCALE, 3), (TANGLED, 1)] {
        let kernel = profile.entry(name);
        assert_eq!((&kernel["count"], &kernel["tiers"]), (&json!(count), &json!(["cranelift"])));
        assert!(kernel["seconds"].as_f64() > Some(0.0), "{kernel}");
        assert!(kernel["compilation"]["seconds"].as_f64() > Some(0.0), "{kernel}");
    }
    assert_eq!(profile.entry("fill")["bytes"], 512);
    assert_eq!(profile.entry("copy from device to host")["bytes"], 100);

    let default = ["fill", SCALE, SCALE, SCALE, "copy from device to host"];
    assert_eq!(profile.track("default stream"), default);
    assert_eq!(profile.track("stream 1"), [TANGLED]);
    assert_eq!(profile.track("compiler"), [SCALE, TANGLED].map(|it| format!("compile {it}")));
    let shape = json!({"grid": [2, 3, 1], "block": [64, 1, 1], "tier": "cranelift"});
    assert_eq!(profile.slices(TANGLED)[0]["args"], shape);
}

#[test]
fn remarks_name_their_source_and_survive_the_cache() {
    let rouge = Rouge::new();
    for tier in ["cranelift"].into_iter().chain(has_llvm().then_some("llvm")) {
        for (compiled, cached) in [(1, 0), (0, 1)] {
            let profile = profile(&rouge, tier, &["mixed"]);
            let (kernel, scale) = (profile.entry(TANGLED), profile.entry(SCALE));
            let counts = ["compiled", "cached"].map(|field| &kernel["compilation"][field]);
            assert_eq!(counts, [compiled, cached]);
            assert_eq!((&kernel["tiers"], &scale["remarks"]), (&json!([tier]), &json!([])));
            let remarks = kernel["remarks"].as_array().unwrap().iter();
            let places: Vec<_> = remarks.map(|it| [&it["kind"], &it["source"]["line"]]).collect();
            assert_eq!(
                json!(places),
                json!([["divergent loop", 12], ["atomic", 18], ["gather", 17]])
            );
        }
    }
}

#[test]
fn the_report_quotes_the_source_or_else_the_ptx() {
    let report = |program| {
        let rouge = Rouge::new();
        rouge.cli(["profile"]).arg(program).arg("mixed").current_dir(root()).succeeds().stderr
    };
    let with_lines = report(work());
    let gather =
        "\n  tests/programs/profile/work.cu:17: gather: each thread has an address of its own
      unsigned picked = x[x[threadIdx.x] % 64];\n";
    assert!(with_lines.starts_with("rouge profile: 4 launches took "), "{with_lines}");
    assert!(with_lines.contains(gather), "{with_lines}");
    let without = report(Program::at("tests/programs/profile/work.cu").build());
    assert!(
        without.contains("\n  PTX line ") && without.contains("  ld.global.u32 %r"),
        "{without}"
    );
}

#[test]
fn a_graphs_nodes_count_at_each_of_its_launches() {
    let profile = profile(&Rouge::new(), "interp", &["graph"]);
    assert_eq!(profile.entry(SCALE)["tiers"], json!(["interp"]));
    assert_eq!(profile.track("stream 1"), ["fill", SCALE].repeat(5));
}

/// `ncu` picks the same launches.
#[test]
fn the_program_pauses_and_resumes_its_profile() {
    for (from_start, count) in [("on", 1011), ("off", 1010)] {
        let profile = Profile::of(&Rouge::new(), |command| {
            command.args(["--profile-from-start", from_start]).arg(work()).arg("range")
        });
        assert_eq!(profile.entry(SCALE)["count"], count);
    }
}

#[test]
fn every_launch_of_every_process_is_counted() {
    let rouge = Rouge::new();
    let script = r#""$0" many 20000 & "$0" many 3; wait"#;
    let profile = Profile::of(&rouge, |command| command.args(["sh", "-c", script]).arg(work()));
    assert_eq!(profile.entry(SCALE)["count"], 20003);
    let slices = profile.slices(SCALE);
    assert!(slices.len() == 20003 && slices[0]["pid"] != slices[20002]["pid"]);

    // With no trace, launches share a record.
    let report = shell(&rouge, script).arg(work()).succeeds().stderr;
    assert!(report.contains(" 20003 launches took "), "{report}");
}

#[test]
fn a_program_that_is_killed_leaves_its_profile() {
    let profile = profile(&Rouge::new(), "cranelift", &["killed"]);
    assert_eq!(profile.output.status.signal(), Some(9));
    let forever = "forever(unsigned int volatile*)";
    assert_eq!([SCALE, forever].map(|name| &profile.entry(name)["unfinished"]), [0, 1]);
    assert_eq!(profile.slices(forever)[0]["args"]["unfinished"], true);
}

#[test]
fn the_commands_status_is_passed_on_and_nothing_is_left() {
    let rouge = Rouge::new();
    let script = r#"echo "$ROUGE_PROFILE_DIR"; exit 42"#;
    let Output { status, stdout, stderr } = shell(&rouge, script).finishes();
    assert_eq!(status.code(), Some(42));
    assert!(stdout.starts_with('/') && !fs::exists(stdout.trim()).unwrap(), "{stdout}");
    assert!(stderr.starts_with("rouge profile: no kernel was launched"), "{stderr}");
    let missing = rouge.cli(["profile", "no-such-program"]).finishes();
    assert_eq!((missing.status.code(), missing.stderr.lines().count()), (Some(127), 1));
    assert!(Profile::of(&rouge, |command| command.arg("true")).events.is_empty());

    let refused = rouge.cli(["profile", "--trace", "/no/such/file", "echo", "ran"]).finishes();
    assert!(refused.stdout.is_empty() && refused.stderr.contains("/no/such/file"), "{refused:?}");
    let program = rouge.file("app", "#!/bin/sh");
    let mistaken = rouge.cli(["profile", "--trace"]).arg(&program).arg("true").finishes();
    assert!(!mistaken.status.success() && fs::read(program).unwrap() == b"#!/bin/sh");
}

#[test]
fn a_signal_reaches_the_command_and_does_not_cost_the_report() {
    let wait = "i=0; while [ $((i += 1)) -lt 600 ]; do sleep 0.1; done";
    let script = format!("trap 'exit 7' TERM; (kill -TERM $PPID); {wait}");
    let output = shell(&Rouge::new(), &script).process_group(0).finishes();
    assert!(output.status.code() == Some(7) && output.stderr.contains("no kernel"), "{output:?}");
}

fn counted(rouge: &Rouge, options: &[&str], flag: &str) -> Command {
    let program = Program::at("tests/programs/profile/counted.cu").flags(["-arch=sm_80", flag]);
    let mut command = rouge.cli(["profile", "--gpu"].iter().chain(options));
    command.arg("--").arg(program.build()).current_dir(root());
    command
}

/// The `gpu` object of each kernel.
fn counters(command: &mut Command) -> BTreeMap<String, Value> {
    let report: Value = serde_json::from_str(&command.succeeds().stderr).unwrap();
    let kernels = report["kernels"].as_array().unwrap().iter();
    kernels.map(|it| (it["name"].as_str().unwrap().into(), it["gpu"].clone())).collect()
}

#[test]
fn the_counters_are_nsight_computes() {
    let recorded = fs::read_to_string(root().join("tests/programs/profile/counted.csv")).unwrap();
    let rows = Vec::from_iter(recorded.lines().map(|line| Vec::from_iter(line.split(','))));
    for tier in ["cranelift"].into_iter().chain(has_llvm().then_some("llvm")) {
        let rouge = Rouge::new();
        let kernels = counters(counted(&rouge, &["--json"], "-lineinfo").env("ROUGE_TIER", tier));
        let cells = rows[1..].iter().flat_map(|row| (1..row.len()).map(move |at| (row, at)));
        let wrong = cells
            .filter(|&(row, at)| kernels[row[0]][rows[0][at]].as_u64() != row[at].parse().ok());
        let wrong = Vec::from_iter(wrong.map(|(row, at)| (row[0], rows[0][at])));
        // A GPU fetches a sector again when the halves of a `cp.async` go to different rows.
        assert_eq!(
            (rows.len(), wrong),
            (33, vec![("matrix_rows", "global_load_sectors")]),
            "{tier}"
        );
        assert_eq!(kernels["divergent"]["divergent_branches"], 72);
        assert_eq!(kernels["tile_padded"]["occupancy"], 1.0);
    }
}

#[test]
fn generic_addresses_count_in_their_own_space() {
    let kernel = &counters(&mut counted(&Rouge::new(), &["--json"], "-G"))["tile_unpadded"];
    assert_eq!(
        (&kernel["shared_load_conflicts"], &kernel["global_load_sectors"]),
        (&json!(2976), &json!(384))
    );
}

#[test]
fn the_report_names_the_line_with_bank_conflicts() {
    let report = counted(&Rouge::new(), &[], "-lineinfo").succeeds().stderr;
    let expected =
        "\ntile_unpadded\n  tests/programs/profile/counted.cu:42: 31.0 bank conflicts a request";
    assert!(report.contains(expected) && !report.contains("\ntile_padded\n"), "{report}");
}
