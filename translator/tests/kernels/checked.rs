//! Runs [generated kernels](crate::generate), which have no bugs, with every check. They must give
//! what they give without, and no finding but the races that they count on.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use rouge_translator::Executable;
use rouge_translator::sanitizer::{
    AllocationMap, Finding, Kind, Label, LaunchChecker, Observer, Region,
};

use crate::case::{Case, difference};
use crate::engine::{Backend, Engine};
use crate::fuzz::seeds;
use crate::generate::generate;
use crate::host::BIAS;

pub type Findings = Arc<Mutex<Vec<Finding>>>;

struct TestObserver(AllocationMap, Findings);

impl Observer for TestObserver {
    fn allocation_map(&self) -> &AllocationMap {
        &self.0
    }

    fn is_mapped(&self, _: u64) -> bool {
        false
    }

    fn bias(&self, _: u64) -> u64 {
        BIAS
    }

    fn may_be_written(&self, _: u64) -> bool {
        false
    }

    fn has_company(&self) -> bool {
        true
    }

    fn report(&self, finding: Finding) {
        self.1.lock().unwrap().push(finding);
    }

    fn warn(&self, shortfall: &str) {
        panic!("{shortfall}");
    }
}

/// The checker of a launch that may use `memory`, if its code is checked.
pub fn checker_for(
    executable: &Executable,
    (arguments, symbols): (&[u8], &[u64]),
    memory: impl Iterator<Item = Range<u64>>,
    findings: &Findings,
) -> Option<Arc<LaunchChecker>> {
    let (code, metadata) = (executable.code.clone(), executable.metadata.clone()?);
    let allocation_map = AllocationMap::default();
    memory.for_each(|range| {
        _ = allocation_map.insert(Region::new(range, Label { what: "buffer", name: None }))
    });
    let observer = Box::new(TestObserver(allocation_map, findings.clone()));
    Some(LaunchChecker::new(code, metadata, arguments, symbols, observer).into())
}

/// Each seed takes its turn at one width and shape.
#[test]
fn seeds_with_checks() {
    for (seed, &engine) in seeds().zip(Backend::Cranelift.engines().iter().cycle()) {
        let kernel = generate(seed, &Default::default());
        let run = |case: Case, engine| case.run(case.build(engine).unwrap(), kernel.words);
        let plain = run(Case::new(&kernel.text).unwrap(), Engine::Interpreter);
        let mut checked = run(Case::checked(&kernel.text).unwrap(), engine);
        // A warp that has wholly exited is not ordered by a barrier with a count.
        let may_race = kernel.races
            || kernel.text.contains("barrier.sync 1,") && kernel.text.contains("exit;");
        checked.findings.retain(|finding| !(may_race && finding.kind == Kind::Race));
        let problems = (checked.fault, checked.findings, difference(&plain.out, &checked.out));
        assert_eq!(problems, (None, Vec::new(), None), "seed {seed}: {engine}");
    }
}
