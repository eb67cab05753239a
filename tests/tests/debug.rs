//! `rouge debug`, with a real gdb.

use std::fs;

use rouge_test_support::has_program;
use rouge_tests::{Program, Rouge, Run, root};

const SOURCE: &str = "tests/programs/debug/kernels.cu";

/// Puts the number of the marked line in place of each `@name`.
fn with_lines(text: &str) -> String {
    let source = fs::read_to_string(root().join(SOURCE)).unwrap();
    let marks = source
        .lines()
        .zip(1..)
        .filter_map(|(line, number)| Some((line.split_once("//! ")?.1, number)));
    marks.fold(text.into(), |text, (name, number)| {
        text.replace(&format!("@{name}"), &number.to_string())
    })
}

/// Runs gdb's commands, each with the parts that its output must have, in order, after `=>`.
fn session(flags: &[&str], case: &str, script: &str) {
    if !has_program("gdb") {
        return;
    }
    let (rouge, script) = (Rouge::new(), with_lines(script));
    let steps =
        Vec::from_iter(script.lines().map(|line| Vec::from_iter(line.split("=>").map(str::trim))));
    let mut command = rouge.cli(["debug", "-nx", "-batch"]);
    steps.iter().for_each(|step| _ = command.args(["-ex", "echo <next>\\n", "-ex", step[0]]));
    let output = command
        .arg("--")
        .arg(Program::at(SOURCE).flags(flags.iter().copied()).build())
        .arg(case)
        .finishes();
    let printed = Vec::from_iter(output.stdout.split("<next>\n").skip(1));
    assert_eq!(printed.len(), steps.len(), "{}", output.stderr);
    for (step, text) in steps.iter().zip(printed) {
        let rest = step[1..].iter().try_fold(text, |rest, part| Some(rest.split_once(part)?.1));
        assert!(rest.is_some(), "{step:?} printed {text}\n{}\n{}", output.stdout, output.stderr);
    }
}

#[test]
fn a_condition_picks_a_thread_and_its_variables_have_their_names() {
    for flags in [&["-G"][..], &["-G", "-g"]] {
        let script = "break kernels.cu:@call if threadIdx.x == 7 && id > 64 => line @call
            run => mix (out=0x => count=5 => kernels.cu:@call
            print blockIdx => {x = 1, y = 0, z = 0}
            print point => {x = 1.5, tags = {71, 5}}
            print tile[3] => = 670
            print table => {1, 2, 3, 4}
            print gain => = 2
            print out[1] => = 625
            continue => exited normally";
        session(flags, "mix", script);
    }
}

#[test]
fn stepping_stays_in_one_thread() {
    let script = "break mix
        run => kernels.cu:@first
        continue
        next
        next => @fill
        next => __syncthreads
        next => @call
        print threadIdx.x => = 1
        step => scale (point=..., offset=@0x => 620) => kernels.cu:@scaled
        backtrace => #0  scale => #1 => in mix => kernels.cu:@call
        next
        print scaled => = 623
        finish => Value returned is => = 623
        next => @store
        print id => = 1";
    session(&["-G", "-g"], "mix", script);
}

#[test]
fn a_command_shows_another_thread_of_the_block() {
    let script = "tbreak kernels.cu:@fill
        run
        cuda thread 5 => thread (5, 0, 0) => @fill
        print id => = 5
        cuda thread 40 => thread (40, 0, 0)
        print count => = 5
        next => @first
        next
        print id => = 40
        continue => exited normally";
    session(&["-G"], "mix", script);
}

#[test]
fn each_call_of_a_recursion_has_its_own_frame() {
    let script = "break kernels.cu:@bottom if threadIdx.x == 2
        run
        backtrace => depth (left=0) => depth (left=1) => depth (left=2) => recurse (out=";
    session(&["-G"], "recurse", script);
}

#[test]
fn it_stops_in_the_thread_that_fails() {
    let cases = [
        ("wild", "poke => kernels.cu:@poke => fail => kernels.cu:@wild", "cudaErrorIllegalAddress"),
        ("assert", "fail => kernels.cu:@assert", "cudaErrorAssert"),
        ("brkpt", "fail => kernels.cu:@brkpt", "cudaSuccess"),
    ];
    for flags in
        [&["-G"][..], &["-lineinfo"], &["-lineinfo", "-gencode=arch=compute_80,code=sm_80"]]
    {
        for (case, frames, status) in cases {
            let script = format!(
                "run => SIGTRAP
                backtrace => {frames}
                print threadIdx.x + 100 * blockIdx.x => = 137
                continue => {status}"
            );
            session(flags, case, &script);
        }
    }
}

#[test]
fn line_information_alone_gives_breakpoints_and_backtraces() {
    let script = "break scale if threadIdx.x == 3
        run => kernels.cu:@scaled
        backtrace => #0 => scale => #1 => mix => kernels.cu:@call
        print threadIdx.x => = 3";
    session(&["-lineinfo"], "mix", script);
}

#[test]
fn the_hosts_own_fault_stops_where_it_is() {
    session(&["-G", "-g"], "host", "run => SIGSEGV => main => kernels.cu:@host");
}
