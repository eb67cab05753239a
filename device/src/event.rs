//! Events: a name for a point in a stream.
//!
//! Within a process an event is the marker task of its latest record. One that is shared between
//! processes also has two counters in shared memory: how often it was recorded, and how many of
//! those records were reached.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::engine::Task;
use crate::memory::{Mapping, SharedHandle};
use crate::platform::platform;
use crate::{Command, Condition, Context, Result, Status, Stream, StreamKind, Word};

/// What an event is made for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EventFlags {
    pub timing: bool,
    pub interprocess: bool,
}

pub struct Event {
    context: Arc<Context>,
    life: u64,
    timing: bool,
    marker: Mutex<Option<Arc<Task>>>,
    counters: Option<Counters>,
}

struct Counters {
    mapping: Arc<Mapping>,
    recorded: Word,
    reached: Word,
}

impl Event {
    pub fn new(context: &Arc<Context>, flags: EventFlags) -> Result<Arc<Event>> {
        Status::InvalidValue.unless(!(flags.interprocess && flags.timing))?;
        let mapping = flags.interprocess.then(|| Mapping::shared(16)).transpose()?;
        Ok(Event::with(context, flags.timing, mapping))
    }

    /// Opens an event of another process.
    pub fn import(context: &Arc<Context>, handle: &SharedHandle) -> Result<Arc<Event>> {
        Ok(Event::with(context, false, Some(handle.map()?)))
    }

    fn with(context: &Arc<Context>, timing: bool, mapping: Option<Mapping>) -> Arc<Event> {
        let counters = mapping.map(Arc::new).map(|mapping| {
            let [recorded, reached] = [0, 1].map(|index| Word::in_mapping(&mapping, index));
            Counters { mapping, recorded, reached }
        });
        let (context, life) = (context.clone(), context.life());
        Arc::new(Event { context, life, timing, marker: Mutex::default(), counters })
    }

    pub fn context(&self) -> &Arc<Context> {
        &self.context
    }

    /// A handle by which another process can open it.
    pub fn export(&self) -> Result<SharedHandle> {
        let mapping = &self.counters.as_ref().ok_or(Status::InvalidResourceHandle)?.mapping;
        SharedHandle::new(mapping, mapping.range())
    }

    /// Makes it stand for all the work that `stream` has now.
    pub fn record(&self, stream: &Stream) -> Result {
        self.context.check_life(self.life)?;
        Status::InvalidResourceHandle.unless(Arc::ptr_eq(&self.context, stream.context()))?;
        if let Some(Counters { recorded, reached, .. }) = &self.counters {
            let count = recorded.update(|count| Some(count + 1)) + 1;
            stream.submit(&Command::Write(reached.clone(), count))?;
        }
        *self.marker.lock() = Some(stream.mark(&[])?);
        Ok(())
    }

    /// Makes it stand for all the work that its context has now.
    pub fn record_context(&self, context: &Arc<Context>) -> Result {
        let stream = Stream::new(context, StreamKind::NonBlocking, 0);
        let pending = context.order.lock().pending();
        stream.mark(&pending)?;
        self.record(&stream)
    }

    /// Makes the later work of `stream` wait for it.
    pub(crate) fn hold_up(&self, stream: &Stream) -> Result {
        if let Some(Counters { recorded, reached, .. }) = &self.counters {
            return stream.submit(&Command::Wait(
                reached.clone(),
                Condition::AtLeast,
                recorded.load(),
            ));
        }
        stream.mark(self.marker().as_slice()).map(drop)
    }

    /// Makes all the later work of a context wait for it.
    pub fn hold_up_context(&self, context: &Arc<Context>) -> Result {
        self.hold_up(&Stream::new(context, StreamKind::Barrier, 0))
    }

    fn marker(&self) -> Option<Arc<Task>> {
        self.marker.lock().clone()
    }

    /// Fails with "not ready" until the work that it stands for is done.
    pub fn query(&self) -> Result {
        self.context.check_life(self.life)?;
        Status::NotReady.unless(match &self.counters {
            Some(counters) => counters.reached.meets(Condition::AtLeast, counters.recorded.load()),
            None => self.marker().is_none_or(|marker| marker.is_done()),
        })?;
        self.context.settle()
    }

    /// Waits for the work that it stands for.
    pub fn synchronize(&self) -> Result {
        Status::ContextIsDestroyed.unless(self.life == self.context.life())?;
        if self.counters.is_some() {
            let stream = Stream::new(&self.context, StreamKind::NonBlocking, 0);
            self.hold_up(&stream)?;
            return stream.synchronize();
        }
        self.marker().map_or(Ok(()), |marker| platform().engine.wait(&marker))?;
        self.context.settle()
    }

    /// The milliseconds from `start` to this event, which are negative if that came later.
    pub fn milliseconds_since(&self, start: &Event) -> Result<f32> {
        self.context.check_life(self.life)?;
        Status::InvalidResourceHandle.unless(Arc::ptr_eq(&self.context, &start.context))?;
        let marker = |event: &Event| event.marker().filter(|_| event.timing);
        let (from, to) = marker(start).zip(marker(self)).ok_or(Status::InvalidResourceHandle)?;
        let (from, to) = from.reached().zip(to.reached()).ok_or(Status::NotReady)?;
        let milliseconds = |duration: Duration| duration.as_secs_f64() * 1e3;
        Ok((milliseconds(to - from) - milliseconds(from - to)) as f32)
    }
}
