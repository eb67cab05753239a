//! Streams.
//!
//! A stream is no queue of its own. Each command becomes a task of the engine's, which comes after
//! those that its context's [`Order`](crate::order::Order) names. Everything goes through
//! [`Stream::enqueue`].

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::context::Life;
use crate::engine::{Task, Tasks, Work};
use crate::graph::{KernelNode, Operation, capture};
use crate::memory::{Staging, Transfer};
use crate::platform::platform;
use crate::profile::{self, Note};
use crate::{Command, Context, Event, Launch, Result, Status, unique_id};

/// Launch attributes by their number. They are hints for a GPU, kept only to be read back.
pub type LaunchAttributes = BTreeMap<u32, [u64; 8]>;

/// How a stream's work is ordered against that of its context's other streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StreamKind {
    /// It takes turns with every blocking stream.
    Legacy,
    /// It takes turns with the legacy stream.
    Blocking,
    NonBlocking,
    /// Every stream waits for it.
    Barrier,
}

pub struct Stream {
    id: u64,
    life: Life,
    kind: StreamKind,
    pub attributes: Mutex<LaunchAttributes>,
    priority: AtomicI32,
}

fn clamp_priority(priority: i32) -> i32 {
    priority.clamp(Stream::PRIORITIES.1, Stream::PRIORITIES.0)
}

impl Stream {
    /// The least and the greatest priority. Priorities are kept, but all streams share the CPUs
    /// alike.
    pub const PRIORITIES: (i32, i32) = (0, -5);

    pub fn new(context: &Arc<Context>, kind: StreamKind, priority: i32) -> Arc<Stream> {
        Arc::new(Stream {
            id: unique_id(),
            life: Life::of(context),
            kind,
            attributes: Mutex::default(),
            priority: AtomicI32::new(clamp_priority(priority)),
        })
    }

    /// One that the program did not create: the legacy stream, or a thread's own.
    pub fn new_default(context: &Arc<Context>, kind: StreamKind) -> Arc<Stream> {
        let stream = Stream::new(context, kind, 0);
        profile::note(|| Note::DefaultStream(stream.id));
        stream
    }

    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn context(&self) -> &Arc<Context> {
        self.life.context()
    }

    pub fn kind(&self) -> StreamKind {
        self.kind
    }

    pub fn priority(&self) -> i32 {
        self.priority.load(Relaxed)
    }

    pub fn set_priority(&self, priority: i32) {
        self.priority.store(clamp_priority(priority), Relaxed);
    }

    /// Whether its context has been reset since it was made.
    pub fn is_stale(&self) -> bool {
        self.life.is_over()
    }

    /// Fails if the stream's context has been reset, or has failed.
    pub fn check(&self) -> Result {
        self.life.check()
    }

    /// Appends work. `submit` is given the tasks that the work must come after, and returns a task
    /// that comes after all of it and all of them. It must not wait or use the context's streams.
    pub(crate) fn enqueue(
        &self,
        submit: impl FnOnce(&[Arc<Task>]) -> Arc<Task>,
    ) -> Result<Arc<Task>> {
        self.check()?;
        capture::check_stream(self)?;
        let mut order = self.context().order.lock();
        let task = submit(&order.before(self.id, self.kind));
        let backlog = order.append(self.id, self.kind, task.clone());
        drop(order);
        backlog.map_or(Ok(()), |checkpoint| platform().engine.wait(&checkpoint))?;
        Ok(task)
    }

    /// Appends a task that does nothing, but is done only when all before it and `others` are.
    pub(crate) fn mark(&self, others: &[Arc<Task>]) -> Result<Arc<Task>> {
        self.enqueue(|before| {
            let after: Tasks = before.iter().chain(others).cloned().collect();
            platform().engine.submit(self.id, Work::Marker, &after)
        })
    }

    /// Appends a command, and returns at once.
    pub fn submit(&self, command: &Command) -> Result {
        let work = command.work(self.context(), self.id);
        self.enqueue(|before| platform().engine.submit(self.id, work, before)).map(drop)
    }

    /// Appends a launch, or captures it.
    pub fn launch(&self, launch: Arc<Launch>) -> Result {
        match capture::record(self, || Ok(Operation::Kernel(KernelNode::new(launch.clone()))))? {
            true => Ok(()),
            false => self.submit(&Command::Launch(launch)),
        }
    }

    /// Captures an operation. A host function or a batch can be appended as well.
    pub fn perform(&self, operation: &Operation) -> Result {
        match operation {
            _ if capture::record(self, || Ok(operation.clone()))? => Ok(()),
            Operation::Host(function, _) => self.submit(&Command::Host(function.clone())),
            Operation::Batch(commands, _) => commands.iter().try_for_each(|it| self.submit(it)),
            _ => Err(Status::IllegalState.because("the stream is not being captured")),
        }
    }

    /// Appends a command, and returns when it is done.
    pub fn run(&self, command: &Command) -> Result {
        let (engine, work) = (&platform().engine, command.work(self.context(), self.id));
        let task = self.enqueue(|before| engine.submit_to_wait(self.id, work, before))?;
        engine.wait(&task)?;
        self.context().settle()
    }

    /// Appends a copy or a fill, as one of CUDA's `Async` functions does. When it returns, the
    /// program may reuse any pageable memory that takes part.
    pub fn transfer_async(&self, transfer: Transfer) -> Result {
        let captured = || match transfer.extent().contains(&0) {
            true => capture::point(self).map(|point| point.is_some()),
            false => capture::record(self, || Ok(Operation::Transfer(transfer.clone(), None))),
        };
        match transfer.staging() {
            _ if captured()? => Ok(()),
            Staging::Needless => self.submit(&Command::Transfer(transfer)),
            Staging::Possible if !self.is_idle() => {
                self.submit(&Command::Transfer(transfer.staged()?))
            }
            _ => self.run(&Command::Transfer(transfer)),
        }
    }

    /// Appends a copy or a fill, and waits for it if the program could tell that it was not done.
    pub fn transfer(&self, transfer: Transfer) -> Result {
        let invisible = transfer.stays_on_device() && !self.is_idle();
        let command = Command::Transfer(transfer);
        if invisible { self.submit(&command) } else { self.run(&command) }
    }

    /// Makes later work wait for what `event` stands for now.
    pub fn wait_for(&self, event: &Event) -> Result {
        event.hold_up(self)
    }

    /// The tasks that a wait for this stream is a wait for.
    fn outstanding(&self) -> Tasks {
        let mut tasks = self.context().order.lock().before(self.id, self.kind);
        tasks.retain(|task| self.kind == StreamKind::Legacy || task.queue() == self.id);
        tasks
    }

    /// Whether new work could start at once.
    fn is_idle(&self) -> bool {
        self.context().order.lock().before(self.id, self.kind).is_empty()
    }

    /// Fails with "not ready" while there is work.
    pub fn query(&self) -> Result {
        self.check()?;
        capture::check_stream(self).and_then(|()| capture::check_thread())?;
        Status::NotReady.unless(self.outstanding().is_empty())?;
        self.context().settle()
    }

    /// Waits for the work that has been submitted.
    pub fn synchronize(&self) -> Result {
        self.life.check_not_over()?;
        capture::check_stream(self).and_then(|()| capture::check_thread())?;
        self.outstanding().iter().try_for_each(|task| platform().engine.wait(task))?;
        self.context().settle()
    }
}
