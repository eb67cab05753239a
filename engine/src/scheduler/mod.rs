//! Hands ready jobs to threads.
//!
//! There are `threads` [slots](crate::slot). Each is for a *worker* from a rayon pool, or for a
//! thread of the program that would otherwise only wait. Waking a thread, or even taking a lock on
//! many cores, costs more than a small kernel. So:
//!
//! - A thread that runs out of work spins on its slot for a while. Only a job's first thread and its
//!   last take the lock: the others are invited through their slots.
//! - Slot 0 is kept for the program, which is usually about to wait and so to help. A worker gets it
//!   once the program sleeps, or has submitted nothing during that worker's *nap*.
//! - A brief job wakes nobody. If the program does not come to run it, a worker does within a nap.
//!
//! Whenever work becomes ready or a thread stops working, [`Engine::dispatch`] runs before the
//! thread leaves the engine, so ready work never lacks a thread.

mod dispatch;
mod serve;
mod state;
mod tasks;

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rouge_tsan::Unseen;

pub use self::state::Engine;
use self::state::State;
use self::tasks::IS_CALLBACK_THREAD;
use crate::loan::{self, lend};
use crate::slot::Slot;
use crate::stack::Prepared;
use crate::task::{Task, Waiter, Work};
use crate::threads::{BackgroundThread, apart_from_program, spawn};

/// A callback tried to wait, which could deadlock: later callbacks run on its thread.
#[derive(Debug, PartialEq, Eq)]
pub struct WaitInCallback;

impl Engine {
    /// Starts the threads.
    pub fn new(threads: usize) -> io::Result<Engine> {
        let builder = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .thread_name(|index| format!("rouge-{index}"))
            .start_handler(|_| std::mem::forget((Unseen::begin(), Prepared::blocking_signals())));
        let pool = apart_from_program(|| builder.build()).map_err(io::Error::other)?;
        spawn("rouge-watchdog", loan::watch)?;
        Ok(Engine {
            slots: (0..threads).map(|_| Slot::default()).collect(),
            pool,
            callbacks: BackgroundThread::new("rouge-host"),
            state: Mutex::new(State::new(threads)).into(),
            changed: Condvar::new(),
            wants_threads: Default::default(),
            contended: Default::default(),
            deferred: Default::default(),
        })
    }

    /// The most threads that run jobs at once.
    pub fn threads(&self) -> usize {
        self.slots.len()
    }

    /// Adds a task that starts once all of `after` are done.
    pub fn submit(&'static self, queue: u64, work: Work, after: &[Arc<Task>]) -> Arc<Task> {
        let is_brief = match &work {
            Work::Job(job) => job.is_brief(),
            Work::Marker | Work::Callback(_) => true,
        };
        let (task, is_program) = (Task::new(queue), self.pool.current_thread_index().is_none());
        let mut state = self.state.lock();
        if is_program {
            state.submissions += 1;
            (state.program_is_active, state.may_have_handler) = (true, true);
        }
        self.link(&mut state, &task, work, after);
        if is_brief && state.ready.jobs.len() <= 1 {
            self.defer(&mut state);
        } else {
            self.dispatch(&mut state);
        }
        task
    }

    /// As [`Engine::submit`], but wakes no thread: the caller must go on to [`Engine::wait`].
    pub fn submit_to_wait(&'static self, queue: u64, work: Work, after: &[Arc<Task>]) -> Arc<Task> {
        let task = Task::new(queue);
        self.link(&mut self.state.lock(), &task, work, after);
        task
    }

    /// Returns when `task` is done, and helps with its queue meanwhile. A signal handler may call
    /// the engine during a wait, or jump out of it.
    pub fn wait(&'static self, task: &Arc<Task>) -> Result<(), WaitInCallback> {
        while !task.is_done() {
            if IS_CALLBACK_THREAD.get() {
                self.dispatch(&mut self.state.lock());
                return Err(WaitInCallback);
            }
            if self.help_with(task) {
                task.done.wait();
            }
        }
        Ok(())
    }

    /// As [`Engine::wait`], but gives up after about `limit`. Returns whether the task is done.
    pub fn wait_at_most(&'static self, task: &Arc<Task>, limit: Duration) -> bool {
        let began = Instant::now();
        while !task.is_done() && began.elapsed() < limit && !IS_CALLBACK_THREAD.get() {
            if self.help_with(task) {
                std::thread::sleep(began.elapsed().min(limit / 8) / 8);
            }
        }
        task.is_done()
    }

    /// Helps for a while, and returns whether the thread should sleep.
    fn help_with(&'static self, task: &Arc<Task>) -> bool {
        let awaited = task.clone();
        let sleeps = lend(move |due| self.help(Waiter { task: &awaited, due }));
        // With no stack to help on, the work is left to the workers.
        sleeps.map_err(|_| self.dispatch(&mut self.state.lock())) != Ok(false)
    }

    /// Whether this thread is the one that runs callbacks.
    pub fn is_in_callback() -> bool {
        IS_CALLBACK_THREAD.get()
    }

    /// Calls `notify` just before `task` counts as done, or now if it is. It is called under the
    /// engine's lock, so it must be brief and not use the engine. A task can have only one.
    pub fn on_done(&self, task: &Task, notify: impl FnOnce() + Send + 'static) {
        let _state = self.state.lock();
        if task.is_done() { notify() } else { task.edges.lock().on_done = Some(Box::new(notify)) }
    }

    /// Tells ThreadSanitizer that this thread comes after the callbacks that have finished.
    pub fn acquire_callbacks(&self) {
        rouge_tsan::acquire(&self.callbacks);
    }

    /// Whether any job has started and is not over.
    pub fn is_busy(&self) -> bool {
        !self.state.lock().ready.jobs.is_empty()
    }

    /// Runs `action` while no job runs.
    pub fn pause<T>(&'static self, action: impl FnOnce() -> T) -> T {
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, |state| state.paused);
        state.paused = true;
        self.contended.store(true, Relaxed);
        self.changed.wait_while(&mut state, |it| it.ready.jobs.iter().any(|it| it.team.is_some()));
        let result = action();
        state.paused = false;
        self.changed.notify_all();
        self.dispatch(&mut state);
        result
    }
}
