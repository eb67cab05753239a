//! A variant of a kernel's code, and how close it is to being compiled again.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rouge_cache::Key;
use rouge_translator::Executable;
use rouge_translator::abi::Argument;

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
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct CodeSpec {
    pub backend: Backend,
    /// The only shape of block that the code runs, or none for any.
    pub block: Option<[u32; 3]>,
    /// Whether it looks up the bias of each address.
    pub translates: bool,
    /// The only values of these arguments that it runs with.
    pub arguments: Vec<(Argument, u64)>,
}

impl CodeSpec {
    pub fn new(backend: Backend, block: Option<[u32; 3]>, translates: bool) -> CodeSpec {
        CodeSpec { backend, block, translates, arguments: Vec::new() }
    }

    /// What it is specialised for.
    pub fn shape(&self) -> String {
        let block = self.block.map_or("any-block".into(), |[x, y, z]| format!("{x}x{y}x{z}"));
        if self.arguments.is_empty() {
            return block;
        }
        let digest = Key::of([format!("{:?}", self.arguments).as_bytes()]);
        format!("{block}.arguments-{:.8}", digest.to_string())
    }

    /// Distinguishes its code from the kernel's other variants, in names of files and symbols.
    pub fn label(&self) -> String {
        let translated = if self.translates { ".translated" } else { "" };
        format!("{}{translated}.{}", self.shape(), self.backend.name().to_lowercase())
    }

    pub fn executor(&self) -> Executor {
        match self.backend {
            Backend::Cranelift => Executor::Cranelift,
            Backend::Llvm => Executor::Llvm,
        }
    }
}

/// A kernel's code for one shape of block or for any, and perhaps for some values of its arguments.
pub(super) struct Variant {
    pub block: Option<[u32; 3]>,
    first: FirstCode,
    /// The code that has taken its place.
    pub promoted: OnceLock<(Executable, Executor)>,
    pub hotness: Option<Hotness>,
    pub pace: Pace,
}

/// What a variant runs until it is promoted.
pub(super) enum FirstCode {
    Own(Executable, Executor),
    /// That of the variant for any arguments.
    Borrowed(Arc<Variant>),
}

impl Variant {
    pub fn new(
        block: Option<[u32; 3]>,
        first: FirstCode,
        hotness: Option<Hotness>,
    ) -> Arc<Variant> {
        Arc::new(Variant {
            block,
            first,
            promoted: OnceLock::new(),
            hotness,
            pace: Pace::default(),
        })
    }

    /// The code that blocks should start with now.
    pub fn executable(&self) -> &Executable {
        self.current().0
    }

    pub fn executor(&self) -> Executor {
        self.current().1
    }

    /// The variant for any arguments, if this one is for some only.
    pub fn general(&self) -> Option<&Arc<Variant>> {
        if let FirstCode::Borrowed(general) = &self.first { Some(general) } else { None }
    }

    /// Whether it has code of its own, or soon will.
    pub fn is_hot(&self) -> bool {
        self.hotness.as_ref().is_none_or(Hotness::is_hot)
    }

    fn current(&self) -> (&Executable, Executor) {
        match (self.promoted.get(), &self.first) {
            (Some((code, executor)), _) | (None, FirstCode::Own(code, executor)) => {
                (code, *executor)
            }
            (None, FirstCode::Borrowed(general)) => general.current(),
        }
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

/// How long the smallest kernel runs before it is hot, in nanoseconds of all workers together.
const HOT_AFTER: u64 = 20_000_000;
/// How much longer for each byte of its code, since that is what compile time grows with.
const HOT_AFTER_PER_BYTE: u64 = 1_000;
/// How much less that counts for a kernel that is in the cache, and so will serve many runs.
const REUSE: u64 = 8;
/// How long a set of arguments runs before it gets code of its own, under the tier `llvm`.
const WORTH_A_WAIT: u64 = 200_000;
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
    pub fn towards(goal: CodeSpec, size: usize, earlier: Option<u64>) -> Hotness {
        let by_size = HOT_AFTER_PER_BYTE * size as u64;
        let recurs = earlier.is_some();
        let hot = HOT_AFTER + if recurs { by_size / REUSE } else { by_size };
        let earlier = earlier.unwrap_or(0).min(hot - 1);
        Hotness { goal, recurs, earlier, needed: hot - earlier, ran: 0.into() }
    }

    /// For a user who has asked to wait for the best code.
    pub fn soon(goal: CodeSpec) -> Hotness {
        Hotness { goal, recurs: false, earlier: 0, needed: WORTH_A_WAIT, ran: 0.into() }
    }

    fn is_hot(&self) -> bool {
        self.ran.load(Relaxed) >= self.needed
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
