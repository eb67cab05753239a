//! Takes a launch's findings to the journal, each once, with their places in the source.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use rouge_ptx::Place;
use rouge_translator::check::{Atlas, Finding, Inspection, Kind, Observer};
use rouge_translator::runtime::Code;

use super::memory::ATLAS;
use super::{JOURNAL, Note, checks};
use crate::memory::{self, Kind as MemoryKind};
use crate::{Error, Kernel, Launch};

/// What has been said of one kernel.
#[derive(Default)]
pub(crate) struct Said(Mutex<BTreeSet<Subject>>);

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    Checked,
    /// A kind of finding, at these lines of PTX.
    Found(Kind, BTreeSet<Vec<u32>>),
    Shortfall(String),
}

/// Starts to check one run of a launch, if kernels are checked.
pub(crate) fn inspect(launch: &Launch, code: Arc<Code>, symbols: &[u64]) -> Option<Inspection> {
    checks()?;
    let witness = Witness(launch.function().kernel().clone());
    witness.say(Subject::Checked, || Note::Checked { kernel: witness.name() });
    Inspection::new(code, launch.arguments(), symbols, Box::new(witness))
}

/// Notes that a kernel has stopped early.
pub(crate) fn note_failure(kernel: &Arc<Kernel>, error: &Error) {
    if checks().is_some() {
        let status = error.status.runtime_name().to_string_lossy();
        let shortfall =
            format!("`{kernel}` failed with {status}, so the work after it did not run");
        Witness(kernel.clone()).warn(&shortfall);
    }
}

/// Notes that a kernel has freed what it may not, which no probe sees.
pub(crate) fn note_bad_free(kernel: &Arc<Kernel>) {
    if checks().is_some_and(|checks| checks.memory) {
        let summary = "free of memory that has been freed, or is not from malloc".into();
        let finding = Finding { kind: Kind::UseAfterFree, summary, steps: vec![], memory: vec![] };
        Witness(kernel.clone()).report(finding);
    }
}

struct Witness(Arc<Kernel>);

impl Witness {
    fn name(&self) -> String {
        self.0.name().to_string_lossy().into()
    }

    /// The first line's place, with those of its calls among the sources.
    fn place(&self, lines: &[u32]) -> Place {
        let mut places = lines.iter().map(|&line| self.0.place(line));
        let mut place = places.next().unwrap_or_default();
        place.sources.extend(places.flat_map(|call| call.sources));
        place
    }

    fn say(&self, subject: Subject, note: impl FnOnce() -> Note) {
        if self.0.said.0.lock().insert(subject) {
            JOURNAL.append(&note());
        }
    }
}

impl Observer for Witness {
    fn atlas(&self) -> &Atlas {
        &ATLAS
    }

    fn is_mapped(&self, address: u64) -> bool {
        memory::is_mapped(address, 1)
    }

    fn may_be_written(&self, address: u64) -> bool {
        memory::find(address).is_some_and(|it| it.kind() != MemoryKind::Device)
    }

    fn report(&self, finding: Finding) {
        let lines = finding.steps.iter().map(|step| step.place.clone()).collect();
        self.say(Subject::Found(finding.kind, lines), || {
            let finding = finding.map_places(|lines| self.place(&lines));
            Note::Found { kernel: Some(self.name()), finding }
        });
    }

    fn warn(&self, shortfall: &str) {
        self.say(Subject::Shortfall(shortfall.into()), || Note::Shortfall(shortfall.into()));
    }
}
