//! Times the CPU's work: a job that is profiled is wrapped in another, which the engine runs.

use std::sync::{Arc, Once};
use std::time::Duration;

use parking_lot::Mutex;

use super::{Activity, Run, Size, is_on, now};
use crate::engine::{Job, Task, Turn, Work};
use crate::kernel::Grid;
use crate::memory::Transfer;
use crate::{Context, Launch, LaunchConfig};

/// The work of a grid in a stream, timed if there is a profile.
pub(crate) fn grid_work(grid: Grid, stream: u64) -> Work {
    let grid = Arc::new(grid);
    timed(grid.clone(), stream, || Subject::Launch(grid.launch().clone()))
}

/// The same for a copy or a fill.
pub(crate) fn transfer_work(transfer: &Transfer, context: Arc<Context>, stream: u64) -> Work {
    timed(transfer.job(context), stream, || {
        let [to_device, from_device] = transfer.on_device();
        let copy = transfer.from().map(|_| Activity::Copy { from_device, to_device });
        Subject::Transfer(copy.unwrap_or(Activity::Fill), transfer.extent().iter().product())
    })
}

fn timed(job: Arc<dyn Job>, stream: u64, subject: impl FnOnce() -> Subject) -> Work {
    if !is_on() {
        return Work::Job(job);
    }
    let (subject, begun, run) = (subject(), Once::new(), Mutex::new(None));
    Work::Job(Arc::new(Timed { job, stream, subject, begun, run }))
}

enum Subject {
    Launch(Arc<Launch>),
    /// With its size in bytes.
    Transfer(Activity<&'static str>, u64),
}

struct Timed {
    job: Arc<dyn Job>,
    stream: u64,
    subject: Subject,
    begun: Once,
    /// With its start, until it ends.
    run: Mutex<Option<(Run, Duration)>>,
}

impl Timed {
    fn begin(&self) -> Option<(Run, Duration)> {
        let run = match &self.subject {
            Subject::Launch(launch) => {
                let name = launch.function().kernel().name().to_string_lossy();
                let &LaunchConfig { grid, block, .. } = launch.config();
                Run::begin(Activity::Kernel(&name), self.stream, Size { grid, block, bytes: 0 })
            }
            &Subject::Transfer(ref activity, bytes) => {
                Run::begin(activity.clone(), self.stream, Size { bytes, ..Size::default() })
            }
        }?;
        self.note_executor(&run);
        Some((run, now()))
    }

    /// A launch may end on another tier than it began on.
    fn note_executor(&self, run: &Run) {
        if let Subject::Launch(launch) = &self.subject {
            run.ran_on(launch.executor());
        }
    }
}

impl Job for Timed {
    fn has_work(&self) -> bool {
        self.job.has_work()
    }

    fn run(&self, turn: &Turn) {
        // What is dropped after a fault never begins.
        if self.has_work() {
            self.begun.call_once(|| *self.run.lock() = self.begin());
        }
        self.job.run(turn);
    }

    fn width(&self) -> usize {
        self.job.width()
    }

    fn is_brief(&self) -> bool {
        self.job.is_brief()
    }

    fn sequel(&self) -> Option<Arc<Task>> {
        if let Some((run, start)) = self.run.lock().take() {
            let time = now() - start;
            self.note_executor(&run);
            run.end(start, time);
        }
        self.job.sequel()
    }
}
