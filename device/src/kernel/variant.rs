//! A kernel's compiled variants, and how close each is to being compiled again.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use rouge_translator::{Artefact, Executable, Resources};

use crate::Error;
use crate::profile::Executor;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Backend {
    Cranelift,
    Llvm,
}

impl Backend {
    pub fn name(self) -> &'static str {
        match self {
            Backend::Cranelift => "Cranelift",
            Backend::Llvm => "LLVM",
        }
    }
}

/// One way to compile a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct CodeSpec {
    pub backend: Backend,
    /// The only shape of block that the code runs, or none for any.
    pub block: Option<[u32; 3]>,
    /// Whether it looks up the bias of each address.
    pub translates: bool,
}

impl CodeSpec {
    pub fn shape(self) -> String {
        self.block.map_or("any-block".into(), |[x, y, z]| format!("{x}x{y}x{z}"))
    }

    /// Distinguishes its code from the kernel's other variants, in names of files and symbols.
    pub fn label(self) -> String {
        let translated = if self.translates { ".translated" } else { "" };
        format!("{}{translated}.{}", self.shape(), self.backend.name().to_lowercase())
    }

    pub fn executor(self) -> Executor {
        match self.backend {
            Backend::Cranelift => Executor::Cranelift,
            Backend::Llvm => Executor::Llvm,
        }
    }
}

/// A kernel's code for one shape of block, or for any.
pub(super) struct Variant {
    pub block: Option<[u32; 3]>,
    first: (Executable, Executor),
    /// The code that has taken its place.
    pub promoted: OnceLock<(Executable, Executor)>,
    pub hotness: Option<Hotness>,
    pub pace: Pace,
}

impl Variant {
    pub fn new(
        block: Option<[u32; 3]>,
        code: Executable,
        executor: Executor,
        hotness: Option<Hotness>,
    ) -> Arc<Variant> {
        let (first, promoted, pace) = ((code, executor), OnceLock::new(), Pace::default());
        Arc::new(Variant { block, first, promoted, hotness, pace })
    }

    /// The code that blocks should start with now.
    pub fn executable(&self) -> &Executable {
        &self.promoted.get().unwrap_or(&self.first).0
    }

    pub fn executor(&self) -> Executor {
        self.promoted.get().unwrap_or(&self.first).1
    }
}

/// How many nanoseconds a block has lately taken, or zero before the first. It rises at once and
/// falls slowly, since too few threads cost more than too many.
#[derive(Default)]
pub(super) struct Pace(AtomicU64);

impl Pace {
    /// How long one thread would take over so many blocks.
    pub fn of(&self, blocks: u64) -> u64 {
        match self.0.load(Relaxed) {
            0 => u64::MAX,
            each => each.saturating_mul(blocks),
        }
    }

    pub fn note(&self, nanoseconds: u64) {
        let old = self.0.load(Relaxed);
        // Every thread reads the variant, so small changes are not worth a write.
        if nanoseconds.abs_diff(old) > old / 4 {
            self.0.store(nanoseconds.max(old - old / 4).max(1), Relaxed);
        }
    }
}

/// One kernel's compiled variants, and what its translation found.
#[derive(Default)]
pub(super) struct Variants {
    /// Locked while one is made, so that none is made twice. Those that translate addresses are
    /// second.
    pub made: Mutex<[Vec<Arc<Variant>>; 2]>,
    /// The error of its compilation, which is not tried again.
    pub failure: OnceLock<Error>,
    pub resources: OnceLock<Resources>,
}

/// How long the smallest kernel runs before it is hot, in nanoseconds of all workers together.
const HOT_AFTER: u64 = 20_000_000;
/// How much longer for each byte of its code, since that is what compile time grows with.
const HOT_AFTER_PER_BYTE: u64 = 1_000;
/// How much less that counts for a kernel that is in the cache, and so will serve many runs.
const REUSE: u64 = 8;
/// A run's heat is saved whenever it has doubled, from this many nanoseconds on.
const FIRST_SAVE: u64 = 1_000_000;

/// How far a variant is from being hot, in nanoseconds.
pub(super) struct Hotness {
    pub goal: CodeSpec,
    /// Whether earlier runs count, and so later ones are likely.
    pub recurs: bool,
    /// How long it ran in earlier processes, how long it must in this one, and how long it has.
    earlier: u64,
    needed: u64,
    ran: AtomicU64,
}

impl Hotness {
    /// One that was hot before is so again as soon as it runs.
    pub fn towards(goal: CodeSpec, current: &Artefact, earlier: Option<u64>) -> Hotness {
        let by_size = HOT_AFTER_PER_BYTE * current.code.len() as u64;
        let recurs = earlier.is_some();
        let hot = HOT_AFTER + if recurs { by_size / REUSE } else { by_size };
        let earlier = earlier.unwrap_or(0).min(hot - 1);
        Hotness { goal, recurs, earlier, needed: hot - earlier, ran: 0.into() }
    }

    /// Counts run time. If the heat should be saved, returns it and whether it is now hot, which
    /// only one caller is told.
    pub fn add(&self, time: Duration) -> Option<(u64, bool)> {
        let time = time.as_nanos() as u64;
        let add = |ran: u64| (ran < self.needed).then_some(ran + time);
        let before = self.ran.fetch_update(Relaxed, Relaxed, add).ok()?;
        let [old, new] = [before, before + time].map(|ran| (ran / FIRST_SAVE).checked_ilog2());
        let is_hot = before + time >= self.needed;
        (is_hot || new > old).then_some((self.earlier + before + time, is_hot))
    }
}
