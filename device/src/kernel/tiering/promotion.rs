//! Replaces the code of a kernel that has turned hot, while it runs.
//!
//! Workers report the time that they spend in a variant, and the cache keeps the sum from run to
//! run. Once that is about what better code would take to compile, a thread of its own compiles it,
//! and swaps it in; only under the tier `llvm` is that waited for. Workers fetch the code anew for
//! each chunk of blocks, so even one long launch changes over; a block that has started keeps its
//! code. Whatever goes wrong, the old code stays.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Weak, mpsc};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rouge_engine::BackgroundThread;
use rouge_llvm::Notice;

use super::compiler::compiler;
use crate::Status;
use crate::config::Tier;
use crate::kernel::library::Kernel;
use crate::kernel::variant::{CodeSpec, Hotness, Variant};
use crate::workers::{engine, isolate};

/// A compilation goes on after the program ends only if it has begun, so several run at once.
static COMPILERS: [BackgroundThread; 4] = [const { BackgroundThread::new("rouge-compile") }; _];
static TURN: AtomicUsize = AtomicUsize::new(0);
static HEAT: BackgroundThread = BackgroundThread::new("rouge-heat");
static LLVM_IS_MISSING: AtomicBool = AtomicBool::new(false);
/// Each compilation of a kernel that recurs holds a reference until LLVM's helper has its job.
static UNSENT: LazyLock<Arc<()>> = LazyLock::new(Arc::default);
/// The longest that an exit waits for that.
const EXIT_DELAY: Duration = Duration::from_millis(250);

/// Gives the kernels that have just turned hot time to reach the helper. In a short program they
/// never would otherwise.
pub(crate) fn hand_over_compilations() {
    let began = Instant::now();
    while Arc::strong_count(&UNSENT) > 1 && began.elapsed() < EXIT_DELAY {
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Notes that a worker has run blocks of a variant for some time.
pub(in crate::kernel) fn note_run(kernel: &Arc<Kernel>, variant: &Arc<Variant>, time: Duration) {
    let Some(hotness) = &variant.hotness else { return };
    heat(kernel, variant, hotness, time);
    // Arguments that have code of their own, or soon will, need none for any arguments.
    if let Some(general) = variant.general().filter(|_| !variant.is_hot()) {
        note_run(kernel, general, time);
    }
}

fn heat(kernel: &Arc<Kernel>, variant: &Arc<Variant>, hotness: &Hotness, time: Duration) {
    let Some((heat, is_hot)) = hotness.add(time).filter(|_| !LLVM_IS_MISSING.load(Relaxed)) else {
        return;
    };
    // A kernel that is unloaded while its request waits is not compiled.
    let (goal, kernel, variant) =
        (hotness.goal.clone(), Arc::downgrade(kernel), Arc::downgrade(variant));
    let (warm, key) = (kernel.clone(), goal.clone());
    _ = HEAT.push(move || _ = warm.upgrade().inspect(|it| compiler().save_heat(it, &key, heat)));
    if is_hot {
        let turn = TURN.fetch_add(1, Relaxed) % engine().threads().min(COMPILERS.len());
        let unsent = Mutex::new(hotness.recurs.then(|| UNSENT.clone()));
        let sent = move || drop(unsent.lock().take());
        let (working, done) = mpsc::channel::<()>();
        let job = move || {
            promote(&kernel, &variant, &goal, &sent);
            drop(working);
        };
        if let Err(error) = COMPILERS[turn].push(job) {
            tracing::warn!("cannot start a thread to compile hot kernels: {error}");
        } else if compiler().tier == Tier::Llvm {
            _ = done.recv();
        }
    }
}

fn promote(kernel: &Weak<Kernel>, variant: &Weak<Variant>, goal: &CodeSpec, sent: Notice) {
    let (Some(kernel), Some(variant)) = (kernel.upgrade(), variant.upgrade()) else { return };
    if variant.hotness.as_ref().is_some_and(|hotness| hotness.recurs) {
        compiler().note_attempt(&kernel, goal);
    }
    let code = isolate(|| {
        let build = || compiler().build(&kernel, goal, sent);
        compiler().load(&kernel, goal, &compiler().fetch(&kernel, goal).map_or_else(build, Ok)?)
    });
    match code {
        Ok(code) => drop(variant.promoted.set((code, goal.executor()))),
        Err(error) if error.status == Status::JitCompilerNotFound => {
            if !LLVM_IS_MISSING.swap(true, Relaxed) {
                tracing::info!("hot kernels stay on the code that they have: {error}");
            }
        }
        Err(error) => tracing::warn!("`{kernel}` stays on the code that it has: {error}"),
    }
}
