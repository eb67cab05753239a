//! Every tier gives the answers that were recorded on a GPU.

use rouge_tests::{Rouge, Run, has_llvm, root};

/// Checks the forms that contain some text, and gives the report, which ends with a hash of all the
/// outputs.
fn replay(tier: &str, math: &str, containing: &str) -> String {
    let rouge = Rouge::new();
    let mut check = rouge.preload(env!("CARGO_BIN_EXE_conformance"));
    check.args(["check", containing]).args((math == "exact").then_some("--exact"));
    check.envs([("ROUGE_TIER", tier), ("ROUGE_MATH", math), ("ROUGE_CACHE_SIZE", "0")]);
    check.current_dir(root()).succeeds().stdout
}

fn on_every_tier(math: &str, containing: &str) -> String {
    let report = replay("interp", math, containing);
    assert_eq!(replay("cranelift", math, containing), report);
    if has_llvm() {
        assert_eq!(replay("llvm", math, containing), report);
    }
    report
}

#[test]
fn every_tier_gives_the_recorded_answers() {
    let (report, all) = (on_every_tier("exact", ""), rouge_conformance::forms().len());
    assert!(report.starts_with(&format!("{all} of {all} forms passed")), "{report}");
}

/// The hashes show that the tiers also agree where an approximation allows them not to.
#[test]
fn quick_approximations_keep_within_their_bounds() {
    assert!(on_every_tier("fast", ".approx").starts_with("28 of 28"));
    assert!(on_every_tier("fast", ".full").starts_with("2 of 2"));
}
