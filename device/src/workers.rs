//! The process's one [`Engine`], with its failures as CUDA's errors.

use std::sync::{Arc, OnceLock};

use rouge_engine::{Engine, Task};

use crate::{Result, Status};

static ENGINE: OnceLock<Engine> = OnceLock::new();

pub(crate) fn start_engine(threads: usize) -> Result {
    let engine = Engine::new(threads).map_err(|error| Status::OperatingSystem.because(error))?;
    ENGINE.get_or_init(|| engine);
    Ok(())
}

pub(crate) fn engine() -> &'static Engine {
    ENGINE.get().expect("a device exists only once the engine has started")
}

/// Whether this thread is running a host function, or a user object's destructor.
pub fn is_in_host_function() -> bool {
    Engine::is_in_callback()
}

/// Returns when all of `tasks` are done, in a wait that the program can count on.
pub(crate) fn wait_all(tasks: &[Arc<Task>]) -> Result {
    catch_up(tasks).inspect(|()| tasks.iter().for_each(|task| _ = task.poll()))
}

/// Returns when all of `tasks` are done, in a wait that a GPU's driver might not make.
pub(crate) fn catch_up(tasks: &[Arc<Task>]) -> Result {
    let waited = tasks.iter().try_for_each(|task| engine().wait(task));
    waited.map_err(|_| Status::NotPermitted.because("a host function may not wait for the device"))
}

/// Runs a parser or a compiler on a large stack, in the default floating-point mode. A panic is an
/// error, and so is running out of memory.
pub(crate) fn isolate<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    // SAFETY: the parser and the compilers share only cells that are filled without a lock. They
    // lend their frames to the threads for LLVM's helper only while they wait for those.
    unsafe { rouge_engine::isolate_allocations(body) }?
}
