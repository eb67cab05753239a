//! Events: a name for a point in a stream.
//!
//! Within a process an event is the marker task of its latest record. One that is shared between
//! processes also has two counters in shared memory: how often it was recorded, and how many of
//! those records were reached. An event that was last recorded in a capture stands for a point of
//! that instead.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::context::Life;
use crate::engine::Task;
use crate::graph::capture::{self, Point};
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
    life: Life,
    timing: bool,
    marker: Mutex<Option<Arc<Task>>>,
    captured: Mutex<Option<Point>>,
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
        let (marker, captured) = Default::default();
        Arc::new(Event { life: Life::of(context), timing, marker, captured, counters })
    }

    pub fn context(&self) -> &Arc<Context> {
        self.life.context()
    }

    /// A handle by which another process can open it.
    pub fn export(&self) -> Result<SharedHandle> {
        let mapping = &self.counters.as_ref().ok_or(Status::InvalidResourceHandle)?.mapping;
        SharedHandle::new(mapping, mapping.range())
    }

    /// Makes it stand for all the work that `stream` has now.
    pub fn record(&self, stream: &Stream) -> Result {
        self.life.check()?;
        Status::InvalidResourceHandle.unless(Arc::ptr_eq(self.context(), stream.context()))?;
        if let Some(point) = capture::point(stream)? {
            *self.captured.lock() = Some(point);
            return Ok(());
        }
        self.signal().map_or(Ok(()), |command| stream.submit(&command))?;
        self.stand_for(stream.mark(&[])?);
        Ok(())
    }

    /// Counts a record of an event that processes share, and gives the command that reaches it.
    pub(crate) fn signal(&self) -> Option<Command> {
        let Counters { recorded, reached, .. } = self.counters.as_ref()?;
        Some(Command::Write(reached.clone(), recorded.update(|count| Some(count + 1)) + 1))
    }

    /// The command that waits for the latest record of an event that processes share.
    pub(crate) fn wait(&self) -> Option<Command> {
        let Counters { recorded, reached, .. } = self.counters.as_ref()?;
        Some(Command::Wait(reached.clone(), Condition::AtLeast, recorded.load()))
    }

    pub(crate) fn stand_for(&self, marker: Arc<Task>) {
        *self.marker.lock() = Some(marker);
        *self.captured.lock() = None;
    }

    /// Fails if it stands for work that was captured, and so has not run.
    fn check_not_captured(&self) -> Result {
        let point = self.captured.lock().clone();
        point.map_or(Ok(()), |point| Err(capture::refusal(&point)))
    }

    /// Fails if a capture forbids asking whether it is done, and spoils that capture.
    fn check_may_ask(&self) -> Result {
        let point = self.captured.lock().clone();
        point.iter().for_each(capture::spoil_at);
        self.check_not_captured().and_then(|()| capture::check_thread())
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
        let point = self.captured.lock().clone();
        match (point, self.wait(), self.marker()) {
            (Some(point), ..) => capture::join(stream, &point),
            (_, None, None) => stream.check(),
            (_, command, marker) => {
                capture::check_isolation(stream)?;
                command.map_or_else(
                    || stream.mark(marker.as_slice()).map(drop),
                    |it| stream.submit(&it),
                )
            }
        }
    }

    /// Makes all the later work of a context wait for it.
    pub fn hold_up_context(&self, context: &Arc<Context>) -> Result {
        self.hold_up(&Stream::new(context, StreamKind::Barrier, 0))
    }

    pub(crate) fn marker(&self) -> Option<Arc<Task>> {
        self.marker.lock().clone()
    }

    /// Fails with "not ready" until the work that it stands for is done.
    pub fn query(&self) -> Result {
        self.life.check()?;
        self.check_may_ask()?;
        Status::NotReady.unless(match &self.counters {
            Some(counters) => counters.reached.meets(Condition::AtLeast, counters.recorded.load()),
            None => self.marker().is_none_or(|marker| marker.is_done()),
        })?;
        self.context().settle()
    }

    /// Waits for the work that it stands for.
    pub fn synchronize(&self) -> Result {
        self.life.check_not_over()?;
        self.check_may_ask()?;
        if self.counters.is_some() {
            let stream = Stream::new(self.context(), StreamKind::NonBlocking, 0);
            self.hold_up(&stream)?;
            return stream.synchronize();
        }
        self.marker().map_or(Ok(()), |marker| platform().engine.wait(&marker))?;
        self.context().settle()
    }

    /// The milliseconds from `start` to this event, which are negative if that came later.
    pub fn milliseconds_since(&self, start: &Event) -> Result<f32> {
        self.life.check()?;
        Status::InvalidResourceHandle.unless(Arc::ptr_eq(self.context(), start.context()))?;
        start.check_not_captured().and_then(|()| self.check_not_captured())?;
        let marker = |event: &Event| event.marker().filter(|_| event.timing);
        let (from, to) = marker(start).zip(marker(self)).ok_or(Status::InvalidResourceHandle)?;
        let (from, to) = from.reached().zip(to.reached()).ok_or(Status::NotReady)?;
        let milliseconds = |duration: Duration| duration.as_secs_f64() * 1e3;
        Ok((milliseconds(to - from) - milliseconds(from - to)) as f32)
    }
}
