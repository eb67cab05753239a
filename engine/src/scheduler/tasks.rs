//! Starts each task when those before it are done.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use rouge_tsan::Unseen;

use super::state::{Engine, State};
use crate::order::continuing;
use crate::ready::Ready;
use crate::task::{Task, TimeSlice, Work};
use crate::threads::spawn;

thread_local! {
    pub static IS_CALLBACK_THREAD: Cell<bool> = const { Cell::new(false) };
}

impl Engine {
    /// Gives `task` its work, to start once all of `after` are done.
    pub(super) fn link(
        &'static self,
        state: &mut State,
        task: &Arc<Task>,
        work: Work,
        after: &[Arc<Task>],
    ) {
        if let Work::Callback(_) = work {
            rouge_tsan::release(&**task);
        }
        let mut blockers = 0;
        for blocker in after {
            if blocker.is_done() {
                task.follow(blocker);
            } else {
                blocker.edges.lock().dependents.push(task.clone());
                blockers += 1;
            }
        }
        if blockers > 0 {
            let mut edges = task.edges.lock();
            (edges.blockers, edges.work) = (blockers, Some(work));
        } else if let Some(marker) = self.start(state, task.clone(), work) {
            self.finish(state, marker);
        }
    }

    /// Starts a task's work. Returns the task if that is all there is to it.
    fn start(&'static self, state: &mut State, task: Arc<Task>, work: Work) -> Option<Arc<Task>> {
        if let (Work::Job(_), Some(stamp)) = (&work, task.stamp()) {
            stamp.start();
        }
        match work {
            Work::Marker => return task.reached.set(Instant::now()).ok().and(Some(task)),
            Work::Job(job) if job.may_block() => {
                let run = move || {
                    let (contended, began) = (&AtomicBool::new(false), Instant::now());
                    job.run(&TimeSlice {
                        contended,
                        waiter: None,
                        recruit: &|| (),
                        began,
                        slot: 0,
                    });
                    task.stamp().inspect(|stamp| stamp.follow_all());
                    let after = Vec::from_iter(continuing(|| job.continuation(&task)));
                    drop(job);
                    let mut state = self.state.lock();
                    self.link(&mut state, &task, Work::Marker, &after);
                    self.dispatch(&mut state);
                };
                spawn("rouge-blocking", run).expect("a thread can be started for a job");
            }
            Work::Job(job) => state.ready.jobs.push_back(Ready { task, job, team: None }),
            Work::Callback(callback) => {
                let run = move || {
                    IS_CALLBACK_THREAD.set(true);
                    rouge_tsan::acquire(&*task);
                    task.stamp().inspect(|stamp| stamp.see());
                    Unseen::except(callback);
                    rouge_tsan::release(&self.callbacks);
                    let mut state = self.state.lock();
                    self.finish(&mut state, task);
                    self.dispatch(&mut state);
                };
                self.callbacks.push(run).expect("a thread can be started for callbacks");
            }
        }
        None
    }

    /// Marks a task as done, and starts those that waited only for it.
    pub(super) fn finish(&'static self, state: &mut State, task: Arc<Task>) {
        let mut markers = Vec::new();
        let mut next = Some(task);
        while let Some(task) = next {
            let edges = std::mem::take(&mut *task.edges.lock());
            edges.on_done.into_iter().for_each(|notify| notify());
            task.stamp().inspect(|stamp| stamp.finish());
            task.done.call_once(|| ());
            state.program_is_active |= edges.has_sleeper;
            for dependent in edges.dependents {
                dependent.follow(&task);
                let mut edges = dependent.edges.lock();
                edges.blockers -= 1;
                let work = if edges.blockers == 0 { edges.work.take() } else { None };
                drop(edges);
                markers.extend(work.and_then(|work| self.start(state, dependent, work)));
            }
            next = markers.pop();
        }
    }
}
