//! Things that only clients do, in small programs that need none of them installed.

use rouge_tests::{Program, Rouge, Run};

fn output_of(name: &str) -> String {
    let source = Program::at(format!("tests/programs/clients/{name}"));
    Rouge::new().preload(source.flags(["-cudart=none"]).driver_api().build()).succeeds().stdout
}

#[test]
fn a_launch_can_be_staged_in_the_function() {
    assert_eq!(output_of("staged_launch.cpp"), "9010 25 256\n");
}

#[test]
fn the_device_runtimes_grid_barrier_is_supplied() {
    let program = Program::at("tests/programs/clients/grid_sync.cu").flags(["-rdc=true"]).build();
    for tier in ["interp", "cranelift"] {
        let output = Rouge::new().preload(&program).env("ROUGE_TIER", tier).succeeds();
        assert_eq!(output.stdout, "0 wrong\n");
    }
}

#[test]
fn compilers_are_asked_for_line_information_when_they_make_a_cubin() {
    let rouge = Rouge::new();
    let source = Program::at("tests/programs/clients/compiler.cpp").flags(["-cudart=none"]);
    let compiler = source.clone().flags(["-DLIBRARY", "-shared", "-Xcompiler=-fPIC"]).build();
    let compiler = rouge.file("libnvrtc.so", std::fs::read(compiler).unwrap());
    let output = rouge.preload(source.flags(["-ldl"]).build()).arg(compiler).succeeds();
    let expected = "-arch=sm_80 -lineinfo = 2\n-arch=sm_80 -G = 2\n-arch=compute_80 = 1\n= 0\n";
    assert_eq!(output.stdout, expected.repeat(2));
}
