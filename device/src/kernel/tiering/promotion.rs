//! Replaces the code of a kernel that has turned hot, while it runs.
//!
//! Workers report the time that they spend in a variant. Once that is about what better code would
//! take to compile, a thread of its own compiles it, and swaps it in. Workers fetch the code anew
//! for each chunk of blocks, so even one long launch changes over; a block that has started keeps
//! its code. Whatever goes wrong, the old code stays.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use rouge_translator::backend::Artefact;

use super::recipe::Recipe;
use super::{Compiler, Variant};
use crate::engine::{enclose, with_all_blocked};
use crate::{Kernel, Status};

/// How long the smallest kernel runs before it is hot, in nanoseconds of all workers together.
const HOT_AFTER: u64 = 20_000_000;
/// How much longer for each byte of its code, since that is what compile time grows with.
const HOT_AFTER_PER_BYTE: u64 = 1_000;

/// How far a variant is from being hot. By default it never will be.
#[derive(Default)]
pub(super) struct Heat {
    goal: Option<Recipe>,
    /// The nanoseconds that it has yet to run.
    left: AtomicU64,
}

impl Heat {
    pub fn towards(goal: Recipe, current: &Artefact) -> Heat {
        let left = HOT_AFTER + HOT_AFTER_PER_BYTE * current.code.len() as u64;
        Heat { goal: Some(goal), left: left.into() }
    }

    /// Gives the goal to the one caller whose time makes it hot.
    fn add(&self, time: Duration) -> Option<Recipe> {
        let time = time.as_nanos() as u64;
        let spend = |left: u64| (left > 0).then(|| left.saturating_sub(time));
        self.left
            .fetch_update(Relaxed, Relaxed, spend)
            .ok()
            .filter(|&left| left <= time)
            .and(self.goal)
    }
}

/// A kernel that is unloaded while this waits its turn is not compiled.
struct Request {
    kernel: Weak<Kernel>,
    variant: Weak<Variant>,
    goal: Recipe,
}

#[derive(Default)]
pub(super) struct Promoter {
    /// The thread starts with the first request.
    queue: OnceLock<Sender<Request>>,
    /// Set once LLVM is known to be missing.
    has_given_up: AtomicBool,
}

impl Compiler {
    /// Notes that a worker has run blocks of a variant for some time.
    pub(in crate::kernel) fn note_run(
        &'static self,
        kernel: &Arc<Kernel>,
        variant: &Arc<Variant>,
        time: Duration,
    ) {
        if let Some(goal) = variant.heat.add(time)
            && !self.promoter.has_given_up.load(Relaxed)
        {
            let request =
                Request { kernel: Arc::downgrade(kernel), variant: Arc::downgrade(variant), goal };
            // This fails only if the thread could not start.
            _ = self.promoter.queue.get_or_init(|| self.start_promoter()).send(request);
        }
    }

    fn start_promoter(&'static self) -> Sender<Request> {
        let (sender, receiver) = channel();
        let serve = move || receiver.into_iter().for_each(|request| self.promote(request));
        let builder = std::thread::Builder::new().name("rouge-compile".into());
        if let Err(error) = with_all_blocked(|| builder.spawn(serve)) {
            tracing::warn!("cannot start a thread to compile hot kernels: {error}");
        }
        sender
    }

    fn promote(&self, Request { kernel, variant, goal }: Request) {
        let (Some(kernel), Some(variant)) = (kernel.upgrade(), variant.upgrade()) else { return };
        let code = enclose(|| {
            let artefact =
                self.fetch(&kernel, goal).map_or_else(|| self.build(&kernel, goal), Ok)?;
            self.load(&kernel, goal, &artefact)
        });
        match code {
            Ok(code) => *variant.code.write() = (Arc::new(code), goal.executor()),
            Err(error) if error.status == Status::JitCompilerNotFound => {
                self.promoter.has_given_up.store(true, Relaxed);
                tracing::info!("hot kernels stay on the code that they have: {error}");
            }
            Err(error) => tracing::warn!("`{kernel}` stays on the code that it has: {error}"),
        }
    }
}
