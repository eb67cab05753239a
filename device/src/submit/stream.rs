//! Gives work to a stream or to its capture, and waits for it.

use std::sync::Arc;

use rouge_engine::{Task, Tasks, Work};

use crate::allocation::trim_pools;
use crate::command::Command;
use crate::context::{Context, StreamKind};
use crate::cuda_variables::SWITCHES;
use crate::graph::{KernelNode, Operation, capture};
use crate::kernel::Launch;
use crate::stream::Stream;
use crate::workers::{engine, wait_all};
use crate::{Result, Status};

impl Stream {
    /// A new stream, whose work comes after all that `context` has now.
    pub(crate) fn after_all(context: &Arc<Context>) -> Result<Arc<Stream>> {
        let stream = Stream::new(context, StreamKind::NonBlocking, 0);
        stream.mark(context.after_all(Work::Marker).as_slice()).map(|_| stream)
    }

    /// Appends a task that does nothing, but is done only when all before it and `others` are.
    pub(crate) fn mark(&self, others: &[Arc<Task>]) -> Result<Arc<Task>> {
        capture::enqueue(self, |before| {
            let after: Tasks = before.iter().chain(others).cloned().collect();
            engine().submit(self.id(), Work::Marker, &after)
        })
    }

    /// Appends a command, and returns at once.
    pub fn submit(&self, command: &Command) -> Result {
        let work = command.work(self.context(), self.id());
        capture::enqueue(self, |before| engine().submit(self.id(), work, before)).map(drop)
    }

    /// Appends a launch, or a library's work that would be one on a GPU.
    fn submit_kernel(&self, command: &Command) -> Result {
        if SWITCHES.launch_blocking { self.run(command) } else { self.submit(command) }
    }

    /// Appends a launch, or captures it.
    pub fn launch(&self, launch: Arc<Launch>) -> Result {
        self.green().map_or(Ok(()), |green| launch.check_fits(green.multiprocessors))?;
        match capture::record(self, || Ok(Operation::Kernel(KernelNode::new(launch.clone()))))? {
            true => Ok(()),
            false => self.submit_kernel(&Command::Launch(launch)),
        }
    }

    /// Captures an operation, or else appends it if it is native work, a host function or a batch.
    pub fn perform(&self, operation: &Operation) -> Result {
        match operation {
            _ if capture::record(self, || Ok(operation.clone()))? => Ok(()),
            Operation::Native(work) => self.submit_kernel(&Command::Native(work.clone())),
            Operation::Host(function, _) => self.submit(&Command::Host(function.clone())),
            Operation::Batch(commands, _) => commands.iter().try_for_each(|it| self.submit(it)),
            _ => Err(Status::IllegalState.because("the stream is not being captured")),
        }
    }

    /// Appends a command, and returns when it is done.
    pub fn run(&self, command: &Command) -> Result {
        let outcome = self.run_quietly(command);
        self.context().flush_output();
        outcome
    }

    /// As [`Stream::run`], but does not show what kernels have printed.
    pub(crate) fn run_quietly(&self, command: &Command) -> Result {
        let work = command.work(self.context(), self.id());
        let task =
            capture::enqueue(self, |before| engine().submit_to_wait(self.id(), work, before))?;
        wait_all(&[task])?;
        self.context().after_query()
    }

    /// Fails with "not ready" while there is work.
    pub fn query(&self) -> Result {
        self.check()?;
        capture::check_stream(self).and_then(|()| capture::check_thread())?;
        Status::NotReady.unless(self.outstanding().iter().all(|task| task.poll()))?;
        self.context().after_query()
    }

    /// Waits for the work that has been submitted.
    pub fn synchronize(&self) -> Result {
        self.generation.check_current()?;
        capture::check_stream(self).and_then(|()| capture::check_thread())?;
        wait_all(&self.outstanding())?;
        self.context().after_wait()
    }

    /// The tasks that synchronizing with this stream waits for.
    fn outstanding(&self) -> Tasks {
        let mut tasks = self.blockers();
        tasks.retain(|task| self.kind() == StreamKind::Legacy || task.queue() == self.id());
        tasks
    }
}

impl Context {
    /// Waits for all the work that has been submitted.
    pub fn synchronize(&self) -> Result {
        capture::check_context(self)?;
        self.drain().and_then(|()| self.after_wait())
    }

    /// Shows what kernels have printed, which a GPU does after a wait but not after a query.
    pub(crate) fn after_wait(&self) -> Result {
        self.flush_output();
        self.after_query()
    }

    /// Does what follows finding that work is done: trims pools, and reports a fault.
    pub(super) fn after_query(&self) -> Result {
        engine().acquire_callbacks();
        trim_pools();
        self.check()
    }
}
