//! Every tier gives the answers that were recorded on a GPU.

use rouge_tests::{Rouge, Run, root};

fn replay(tier: &str) {
    let rouge = Rouge::new();
    let mut check = rouge.preload(env!("CARGO_BIN_EXE_conformance"));
    check.arg("check").current_dir(root()).env("ROUGE_TIER", tier).env("ROUGE_CACHE_SIZE", "0");
    let all = rouge_conformance::forms().len();
    assert!(check.succeeds().stdout.contains(&format!("{all} of {all} forms passed")));
}

#[test]
fn interpreter() {
    replay("interp");
}

#[test]
fn cranelift() {
    replay("cranelift");
}
