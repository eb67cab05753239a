//! What a process records for `rouge profile`, on the CPU or on a GPU.
//!
//! What happens seldom, such as a compilation, is a [`Note`] in the [`JOURNAL`]. What may happen a
//! million times a second is a [`Run`], which goes into [`records`] in a mapped file. Nothing is
//! held back until the process ends, so it may end in any way. With no profile, all of it comes to
//! a test of [`is_on`].

mod jobs;
pub mod records;

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use rouge_ptx::Place;
use rouge_translator::pipeline::Remark;
use serde::{Deserialize, Serialize};

pub(crate) use self::jobs::{grid_work, transfer_work};
use self::records::{Slot, Slots};
use crate::journal::Journal;

pub static JOURNAL: Journal = Journal::new("ROUGE_PROFILE_DIR");
/// If this variable is set, each run has a record. Otherwise those of an activity share one.
pub const TRACE_VARIABLE: &str = "ROUGE_PROFILE_TRACE";

pub fn is_on() -> bool {
    JOURNAL.folder().is_some()
}

/// A line of the journal.
#[derive(Debug, Serialize, Deserialize)]
pub enum Note {
    /// What the process was started as.
    Program(String),
    /// What a number in the records stands for.
    Activity(u64, Activity<String>),
    /// The number of a stream that is its context's default.
    DefaultStream(u64),
    Code(Code),
}

/// Something that streams run. A kernel is known by its name in the PTX.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Activity<Name> {
    Kernel(Name),
    /// A whole graph, on a GPU, where its nodes cannot be seen.
    Graph,
    Copy {
        from_device: bool,
        to_device: bool,
    },
    Fill,
}

/// What runs a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Executor {
    Interpreter,
    Cranelift,
    Llvm,
    Gpu,
}

impl Executor {
    const ALL: [Executor; 4] =
        [Executor::Interpreter, Executor::Cranelift, Executor::Llvm, Executor::Gpu];
}

/// Machine code that was compiled, or found in the cache.
#[derive(Debug, Serialize, Deserialize)]
pub struct Code {
    /// A kernel's name, or on a GPU a module's.
    pub name: String,
    pub executor: Executor,
    pub is_cached: bool,
    /// By [`now`].
    pub start: Duration,
    pub time: Duration,
    pub remarks: Vec<(Remark, Place)>,
}

/// The time since 1970, by a clock that all processes share and that never goes back in one.
pub fn now() -> Duration {
    static EPOCH: LazyLock<(Duration, Instant)> =
        LazyLock::new(|| (SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(), Instant::now()));
    EPOCH.0 + EPOCH.1.elapsed()
}

/// Adds a note, which is made only if there is a profile.
pub fn note(make: impl FnOnce() -> Note) {
    if is_on() {
        JOURNAL.append(&make());
    }
}

/// How much a run has to do.
#[derive(Clone, Copy, Debug, Default)]
pub struct Size {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub bytes: u64,
}

/// One run of an activity. If it is dropped before its [end](Run::end), it counts as unfinished.
pub struct Run(Slot);

impl Run {
    /// Counts a run. There is none if there is no profile, or no room for it.
    pub fn begin(activity: Activity<&str>, stream: u64, size: Size) -> Option<Run> {
        static RECORDER: LazyLock<Mutex<Recorder>> = LazyLock::new(|| Mutex::new(Recorder::new()));
        JOURNAL.folder()?;
        let number = BuildHasherDefault::<DefaultHasher>::new().hash_one(&activity);
        let slot = RECORDER.lock().slot(number, activity)?;
        slot.begin(number, stream, size, now());
        Some(Run(slot))
    }

    pub fn ran_on(&self, executor: Executor) {
        self.0.ran_on(executor);
    }

    pub fn end(self, start: Duration, time: Duration) {
        self.0.end(start, time);
    }
}

struct Recorder {
    slots: Slots,
    is_tracing: bool,
    /// The activities that the journal has, each with the slot that its runs share, if they do.
    known: HashMap<u64, Option<Slot>>,
}

impl Recorder {
    fn new() -> Recorder {
        let program = std::env::args_os().next().unwrap_or_default();
        note(|| Note::Program(program.to_string_lossy().into()));
        let is_tracing = std::env::var_os(TRACE_VARIABLE).is_some_and(|it| !it.is_empty());
        Recorder { slots: Slots::default(), is_tracing, known: HashMap::new() }
    }

    fn slot(&mut self, number: u64, activity: Activity<&str>) -> Option<Slot> {
        let shared = self.known.entry(number).or_insert_with(|| {
            note(|| Note::Activity(number, activity.into_owned()));
            None
        });
        if shared.is_some() {
            return shared.clone();
        }
        let slot = self.slots.take(JOURNAL.folder()?).map_err(|it| JOURNAL.complain(&it)).ok()?;
        *shared = (!self.is_tracing).then(|| slot.clone());
        Some(slot)
    }
}

impl Activity<&str> {
    fn into_owned(self) -> Activity<String> {
        match self {
            Activity::Kernel(name) => Activity::Kernel(name.to_owned()),
            Activity::Graph => Activity::Graph,
            Activity::Copy { from_device, to_device } => Activity::Copy { from_device, to_device },
            Activity::Fill => Activity::Fill,
        }
    }
}
