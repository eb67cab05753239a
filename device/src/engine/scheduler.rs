//! Hands ready jobs to threads.
//!
//! At most `threads` threads run jobs at once. They are *servers* from a rayon pool, and threads of
//! the program that would otherwise only wait. Waking a thread costs far more than a small kernel,
//! so:
//!
//! - A server that runs out of work spins for a moment before it goes back to the pool.
//! - The last CPU is kept for the program, which is usually about to wait and so to help. The
//!   server that would take it naps first.
//! - A thread wakes at most two servers, and these wake the rest.
//!
//! Whenever work becomes ready or a thread stops working, [`Engine::staff`] runs before the lock is
//! let go for good, so ready work never lacks a thread.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::callbacks::Callbacks;
use super::{Job, Task, Work, signals};
use crate::{Result, Status};

/// How long a thread with nothing to do stays awake.
const SPIN: Duration = Duration::from_micros(100);
/// How long the last CPU is kept for the program.
const NAP: Duration = Duration::from_micros(100);
/// How long a job may keep a thread while another job has none.
const SLICE: Duration = Duration::from_millis(1);

pub(crate) struct Engine {
    threads: usize,
    pool: rayon::ThreadPool,
    callbacks: Callbacks,
    state: Mutex<State>,
    /// Signalled when a watched task is done, and when a pause may begin or has ended.
    changed: Condvar,
    /// Counts the times that work was on offer.
    offers: AtomicUsize,
    /// How many spinning servers are asked to come for work.
    invitations: AtomicUsize,
    /// Whether running jobs should make way soon.
    contended: AtomicBool,
}

#[derive(Default)]
struct State {
    /// The jobs that have started and are not over, longest without a thread first.
    ready: VecDeque<Ready>,
    /// The threads in [`Job::run`].
    running: usize,
    servers: usize,
    /// The servers that are on their way, spinning or napping.
    idle: usize,
    /// The program's threads that sleep in [`Engine::wait`].
    sleepers: usize,
    /// Whether a server is napping.
    napping: bool,
    paused: bool,
}

struct Ready {
    task: Arc<Task>,
    job: Arc<dyn Job>,
    /// The threads that run it.
    active: usize,
}

impl Ready {
    /// How many more threads it could use.
    fn wanted(&self) -> usize {
        let width = if self.job.has_work() { self.job.width() } else { 0 };
        // Even a job with nothing to do needs a thread to end it.
        width.max(1).saturating_sub(self.active)
    }
}

/// One thread's stay in a job.
pub(crate) struct Turn<'a> {
    engine: &'a Engine,
    awaited: Option<&'a Task>,
    began: Instant,
}

impl Turn<'_> {
    /// Whether the thread is needed elsewhere.
    pub fn is_over(&self) -> bool {
        self.awaited.is_some_and(Task::is_done)
            || self.is_contended() && self.began.elapsed() > SLICE
    }

    /// Whether another job has no thread. A job that only polls should make way at once.
    pub fn is_contended(&self) -> bool {
        self.engine.contended.load(Relaxed)
    }
}

/// What a server does before it next looks for work.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Rest {
    None,
    Spin,
    Nap,
}

type Locked<'a> = MutexGuard<'a, State>;

impl Engine {
    /// Starts the threads.
    pub fn new(threads: usize) -> Result<Engine> {
        let builder = rayon::ThreadPoolBuilder::new().num_threads(threads);
        let pool =
            signals::with_all_blocked(|| builder.thread_name(|i| format!("rouge-{i}")).build());
        Ok(Engine {
            threads,
            pool: pool.map_err(|error| Status::OperatingSystem.because(error))?,
            callbacks: Callbacks::default(),
            state: Mutex::default(),
            changed: Condvar::new(),
            offers: AtomicUsize::new(0),
            invitations: AtomicUsize::new(0),
            contended: AtomicBool::new(false),
        })
    }

    /// The most threads that run jobs at once.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Adds a task that starts once all of `after` are done.
    pub fn submit(&'static self, queue: u64, work: Work, after: &[Arc<Task>]) -> Arc<Task> {
        let task = Task::new(queue);
        let mut state = self.state.lock();
        self.link(&mut state, &task, work, after);
        self.staff(&mut state);
        task
    }

    /// As [`Engine::submit`], but wakes no thread: the caller must go on to [`Engine::wait`].
    pub fn submit_to_wait(&'static self, queue: u64, work: Work, after: &[Arc<Task>]) -> Arc<Task> {
        let task = Task::new(queue);
        self.link(&mut self.state.lock(), &task, work, after);
        task
    }

    /// Returns when `task` is done, and helps with its queue meanwhile.
    pub fn wait(&'static self, task: &Task) -> Result {
        if task.is_done() {
            return Ok(());
        }
        let mut state = self.state.lock();
        let mut may_spin = true;
        while !task.is_done() && !Callbacks::is_running_here() {
            if self.work(&mut state, Some(task)) {
                may_spin = true;
                continue;
            }
            self.staff(&mut state);
            if may_spin && state.running < self.threads {
                let offers = self.offers.load(Relaxed);
                let stirred = || task.is_done() || self.offers.load(Relaxed) != offers;
                may_spin = MutexGuard::unlocked(&mut state, || spin_until(stirred));
            } else {
                task.links.lock().watched = true;
                state.sleepers += 1;
                self.changed.wait(&mut state);
                state.sleepers -= 1;
            }
        }
        self.staff(&mut state);
        match task.is_done() {
            true => Ok(()),
            false => {
                Err(Status::NotPermitted.because("a host function may not wait for the device"))
            }
        }
    }

    /// Whether any job has started and is not over.
    pub fn is_busy(&self) -> bool {
        !self.state.lock().ready.is_empty()
    }

    /// Runs `action` while no job runs.
    pub fn pause<T>(&'static self, action: impl FnOnce() -> T) -> T {
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, |state| state.paused);
        state.paused = true;
        self.contended.store(true, Relaxed);
        self.changed.wait_while(&mut state, |state| state.running > 0);
        let result = action();
        state.paused = false;
        self.changed.notify_all();
        self.staff(&mut state);
        result
    }

    /// Gives `task` its work, to start once all of `after` are done.
    fn link(&'static self, state: &mut State, task: &Arc<Task>, work: Work, after: &[Arc<Task>]) {
        let mut blockers = 0;
        for blocker in after.iter().filter(|blocker| !blocker.is_done()) {
            blocker.links.lock().dependents.push(task.clone());
            blockers += 1;
        }
        if blockers > 0 {
            let mut links = task.links.lock();
            (links.blockers, links.work) = (blockers, Some(work));
        } else if self.start(state, task, work) {
            self.finish(state, task.clone());
        }
    }

    /// Starts a task's work, and returns whether that is all there is to it.
    fn start(&'static self, state: &mut State, task: &Arc<Task>, work: Work) -> bool {
        let task = task.clone();
        match work {
            Work::Marker => return task.reached.set(Instant::now()).is_ok(),
            Work::Job(job) => state.ready.push_back(Ready { task, job, active: 0 }),
            Work::Callback(callback) => self.callbacks.push(Box::new(move || {
                callback();
                let mut state = self.state.lock();
                self.finish(&mut state, task);
                self.staff(&mut state);
            })),
        }
        false
    }

    /// Marks a task as done, and starts those that waited only for it.
    fn finish(&'static self, state: &mut State, task: Arc<Task>) {
        let mut markers = Vec::new();
        let mut next = Some(task);
        while let Some(task) = next {
            task.done.store(true, Release);
            let links = std::mem::take(&mut *task.links.lock());
            if links.watched {
                self.changed.notify_all();
            }
            for dependent in links.dependents {
                let mut links = dependent.links.lock();
                links.blockers -= 1;
                let work = if links.blockers == 0 { links.work.take() } else { None };
                drop(links);
                if work.is_some_and(|work| self.start(state, &dependent, work)) {
                    markers.push(dependent);
                }
            }
            next = markers.pop();
        }
    }

    /// The index of the job that has most need of this thread.
    fn choose(&self, state: &State, awaited: Option<&Task>) -> Option<usize> {
        let mut free = self.threads.saturating_sub(state.running);
        let mut understaffed: Option<(usize, usize)> = None;
        for (index, ready) in state.ready.iter().enumerate().take_while(|_| !state.paused) {
            if awaited.is_some_and(|task| task.queue != ready.task.queue) {
                // The job is not this thread's to run, but it is ahead in the queue for a CPU.
                free = free.saturating_sub(usize::from(ready.active == 0));
            } else if ready.active == 0 && (free > 0 || awaited.is_some() && ready.job.is_brief()) {
                return Some(index);
            } else if ready.wanted() > 0 && understaffed.is_none_or(|(_, n)| ready.active < n) {
                understaffed = Some((index, ready.active));
            }
        }
        understaffed.filter(|_| free > 0).map(|(index, _)| index)
    }

    /// Takes one turn at a job, and returns whether there was one.
    fn work(&'static self, state: &mut Locked, awaited: Option<&Task>) -> bool {
        let Some(index) = self.choose(state, awaited) else { return false };
        let ready = &mut state.ready[index];
        ready.active += 1;
        let job = ready.job.clone();
        state.running += 1;
        self.staff(state);
        MutexGuard::unlocked(state, || {
            job.run(&Turn { engine: self, awaited, began: Instant::now() })
        });
        state.running -= 1;
        if state.paused {
            self.changed.notify_all();
        }

        let index = state.ready.iter().position(|ready| Arc::ptr_eq(&ready.job, &job));
        let mut ready = index.and_then(|i| state.ready.remove(i)).expect("a running job is ready");
        ready.active -= 1;
        if ready.active > 0 || job.has_work() {
            state.ready.push_back(ready);
            return true;
        }
        // A job that is over is dropped outside the lock, since what it holds may submit work.
        let Ready { task, job: listed, .. } = ready;
        drop(listed);
        match MutexGuard::unlocked(state, move || Some((job.sequel()?, job))) {
            Some((sequel, job)) => self.link(state, &task, Work::Job(job), &[sequel]),
            None => self.finish(state, task),
        }
        true
    }

    /// Sees to it that threads come for the work that is ready.
    fn staff(&'static self, state: &mut State) {
        let free = if state.paused { 0 } else { self.threads.saturating_sub(state.running) };
        // At most `threads` jobs have a thread, so a longer look would find nothing new.
        let front = || state.ready.iter().take(2 * self.threads + 1);
        let wanted = front().map(Ready::wanted).sum::<usize>().min(free);
        self.contended.store(state.paused || front().any(|ready| ready.active == 0), Relaxed);
        self.invitations.store(wanted, Relaxed);
        if wanted > 0 {
            self.offers.fetch_add(1, Relaxed);
        }
        for _ in 0..wanted.saturating_sub(state.idle).min(self.threads - state.servers).min(2) {
            state.servers += 1;
            let rest = self.go_idle(state, Rest::None);
            self.pool.spawn(move || self.serve(rest));
        }
    }

    /// Counts a server as idle, and returns its rest: `usual`, unless the CPU is the program's.
    fn go_idle(&self, state: &mut State, usual: Rest) -> Rest {
        state.idle += 1;
        let last = state.servers == self.threads && state.sleepers == 0;
        if last && !std::mem::replace(&mut state.napping, true) { Rest::Nap } else { usual }
    }

    /// Works as a server, until a rest passes in which no work was on offer.
    fn serve(&'static self, mut rest: Rest) {
        let accept =
            || self.invitations.fetch_update(Relaxed, Relaxed, |n| n.checked_sub(1)).is_ok();
        loop {
            let offers = self.offers.load(Relaxed);
            let mut busy = match rest {
                Rest::None => true,
                Rest::Spin => spin_until(accept),
                Rest::Nap => {
                    std::thread::sleep(NAP);
                    false
                }
            };
            let mut state = self.state.lock();
            state.idle -= 1;
            state.napping &= rest != Rest::Nap;
            while self.work(&mut state, None) {
                busy = true;
            }
            if !busy && self.offers.load(Relaxed) == offers {
                state.servers -= 1;
                return;
            }
            rest = self.go_idle(&mut state, Rest::Spin);
        }
    }
}

/// Spins until `condition` holds, and returns whether it did in time.
fn spin_until(condition: impl Fn() -> bool) -> bool {
    let began = Instant::now();
    while !condition() {
        if began.elapsed() > SPIN {
            return false;
        }
        std::hint::spin_loop();
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As a graph's last reference to a user object does.
    struct SubmitsWhenDropped(&'static Engine, Arc<AtomicBool>);

    impl Job for SubmitsWhenDropped {
        fn has_work(&self) -> bool {
            false
        }

        fn run(&self, _: &Turn) {}
    }

    impl Drop for SubmitsWhenDropped {
        fn drop(&mut self) {
            self.1.store(self.0.submit(0, Work::Marker, &[]).is_done(), Relaxed);
        }
    }

    #[test]
    fn a_job_is_dropped_before_its_task_is_done_and_may_then_submit() {
        let (engine, dropped) = (&*Box::leak(Box::new(Engine::new(1).unwrap())), Arc::default());
        let job = Arc::new(SubmitsWhenDropped(engine, Arc::clone(&dropped)));
        engine.wait(&engine.submit(0, Work::Job(job), &[])).unwrap();
        assert!(dropped.load(Relaxed));
    }
}
