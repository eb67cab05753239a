//! The suite itself can tell a wrong output from a right one.

use rouge_conformance::{Answers, Probe};

/// Whether an output of ones, as f32s, is still accepted once a word has these bits flipped.
fn accepts(form: &str, flipped: u64) -> bool {
    let probe = Probe::of_form(form);
    let mut words = vec![u64::from(1f32.to_bits()); probe.output_size / 8];
    let bytes =
        |words: &[u64]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>();
    let mut answers = Answers::default();
    answers.record(&probe, &bytes(&words));
    words[100] ^= flipped;
    answers.check(&probe, &bytes(&words)).is_ok()
}

#[test]
fn an_exact_form_may_not_differ_at_all() {
    assert!(accepts("sqrt.rn.f32 >f32, <f32", 0));
    assert!(!accepts("sqrt.rn.f32 >f32, <f32", 1));
}

#[test]
fn an_approximate_form_may_differ_within_its_bound() {
    assert!(accepts("sqrt.approx.f32 >f32, <f32", 1));
    assert!(!accepts("sqrt.approx.f32 >f32, <f32", 2));
    assert!(!accepts("sqrt.approx.f32 >f32, <f32", 1 << 31));
}

#[test]
fn a_form_that_was_never_recorded_fails() {
    assert!(Answers::default().check(&Probe::of_form("not.b32 >b32, <b32"), &[]).is_err());
}
