//! Times a job by wrapping it in another, if there is a profile.

use std::sync::{Arc, Once};
use std::time::Duration;

use parking_lot::Mutex;
use rouge_engine::{Job, Task, TimeSlice, Work};

use super::notes::{Executor, is_recording, now};
use super::recorder::Run;

/// A job that a profile can show.
pub(crate) trait Profiled: Job {
    /// Starts its record, unless profiles leave it out.
    fn begin(&self, stream: u64) -> Option<Run>;

    /// What would run a kernel's blocks now. A launch may end on another tier than it began on.
    fn executor(&self) -> Option<Executor> {
        None
    }
}

pub(crate) fn timed(job: impl Profiled + 'static, stream: u64) -> Work {
    if !is_recording() {
        return Work::Job(Arc::new(job));
    }
    Work::Job(Arc::new(Timed { job, stream, begun: Once::new(), run: Mutex::new(None) }))
}

struct Timed<J> {
    job: J,
    stream: u64,
    begun: Once,
    /// The record and the start time, until the job ends.
    run: Mutex<Option<(Run, Duration)>>,
}

impl<J: Profiled> Job for Timed<J> {
    fn has_work(&self) -> bool {
        self.job.has_work()
    }

    fn run(&self, slice: &TimeSlice) {
        // A job that is skipped after a fault gets no record.
        if self.has_work() {
            self.begun.call_once(|| {
                let Some(run) = self.job.begin(self.stream) else { return };
                self.job.executor().inspect(|&executor| run.ran_on(executor));
                *self.run.lock() = Some((run, now()));
            });
        }
        self.job.run(slice);
    }

    fn width(&self) -> usize {
        self.job.width()
    }

    fn is_brief(&self) -> bool {
        self.job.is_brief()
    }

    fn may_run_on_waiter(&self) -> bool {
        self.job.may_run_on_waiter()
    }

    fn may_block(&self) -> bool {
        self.job.may_block()
    }

    fn continuation(&self, task: &Arc<Task>) -> Option<Arc<Task>> {
        if let Some((run, start)) = self.run.lock().take() {
            let time = now() - start;
            self.job.executor().inspect(|&executor| run.ran_on(executor));
            run.end(start, time);
        }
        self.job.continuation(task)
    }
}
