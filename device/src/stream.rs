//! A stream's identity, and its place among its context's [`Queues`].
//!
//! Each command becomes a task of the engine's, which comes after the last task of its stream and
//! of the streams that its [`StreamKind`] waits for.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rouge_engine::{Queues, Task, Tasks};

use crate::Result;
use crate::context::{Context, Generation, StreamKind};
use crate::green_context::GreenContext;
use crate::id::unique_id;
use crate::profile::{self, Note};
use crate::races;
use crate::workers::catch_up;

/// Launch attributes by their number. They are hints for a GPU, kept only to be read back.
pub type LaunchAttributes = BTreeMap<u32, [u64; 8]>;

pub struct Stream {
    id: u64,
    pub(crate) generation: Generation,
    kind: StreamKind,
    green: OnceLock<Arc<GreenContext>>,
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
        if kind != StreamKind::Legacy {
            races::note_stream();
        }
        Arc::new(Stream {
            id: unique_id(),
            generation: Generation::of(context),
            kind,
            green: OnceLock::new(),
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

    pub fn new_green(green: &Arc<GreenContext>, priority: i32) -> Arc<Stream> {
        let stream = Stream::new(&green.context, StreamKind::NonBlocking, priority);
        stream.green.get_or_init(|| green.clone());
        stream
    }

    pub fn green(&self) -> Option<&Arc<GreenContext>> {
        self.green.get()
    }

    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn context(&self) -> &Arc<Context> {
        self.generation.context()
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
        self.generation.is_stale()
    }

    /// Fails if the stream's context has been reset, or has failed.
    pub fn check(&self) -> Result {
        self.green().map_or(Ok(()), |green| green.check())?;
        self.generation.check()
    }

    /// Appends work. `submit` is given the tasks that the work must come after, and returns a task
    /// of this queue that comes after all of them. It must not wait or use the context's streams.
    pub(crate) fn append(
        &self,
        submit: impl FnOnce(&[Arc<Task>]) -> Arc<Task>,
    ) -> Result<Arc<Task>> {
        let mut queues = self.context().queues.lock();
        let task = submit(&self.dependencies(&mut queues));
        let backlog = queues.append(self.kind, task.clone());
        drop(queues);
        races::let_finish(&task);
        catch_up(backlog.as_slice()).map(|()| task)
    }

    /// The tasks that new work would have to wait for.
    pub(crate) fn blockers(&self) -> Tasks {
        self.dependencies(&mut self.context().queues.lock())
    }

    fn dependencies(&self, queues: &mut Queues<StreamKind>) -> Tasks {
        use StreamKind::{Barrier, Blocking, Legacy};
        let kinds: &[_] = match self.kind {
            Legacy => &[Blocking, Barrier],
            Blocking => &[Legacy, Barrier],
            _ => &[Barrier],
        };
        queues.dependencies(self.id, kinds)
    }
}

#[derive(Default)]
struct LegacyStream(Option<Arc<Stream>>);

impl Context {
    /// The stream that waits for all the blocking ones, and that they wait for.
    pub fn legacy_stream(self: &Arc<Self>) -> Arc<Stream> {
        let LegacyStream(stream) = &mut *self.extensions.lock();
        stream.get_or_insert_with(|| Stream::new_default(self, StreamKind::Legacy)).clone()
    }
}
