//! Every tier gives the answers that were recorded on a GPU.

use rouge_tests::{Rouge, Run, has_llvm, root};

/// Checks every form, and gives the report, which ends with a hash of all the outputs.
fn replay(tier: &str) -> String {
    let rouge = Rouge::new();
    let mut check = rouge.preload(env!("CARGO_BIN_EXE_conformance"));
    check.arg("check").current_dir(root()).env("ROUGE_TIER", tier).env("ROUGE_CACHE_SIZE", "0");
    check.succeeds().stdout
}

/// The hashes show that the tiers also agree where an approximation allows them not to.
#[test]
fn every_tier_gives_the_recorded_answers() {
    let (report, all) = (replay("interp"), rouge_conformance::forms().len());
    assert!(report.starts_with(&format!("{all} of {all} forms passed")), "{report}");
    assert_eq!(replay("cranelift"), report);
    if has_llvm() {
        assert_eq!(replay("llvm"), report);
    }
}
