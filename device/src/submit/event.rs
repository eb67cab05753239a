//! Records events, and waits for them on the host or in a stream.

use std::sync::Arc;
use std::time::Duration;

use crate::context::{Context, StreamKind};
use crate::event::Event;
use crate::graph::capture;
use crate::stream::Stream;
use crate::workers::wait_all;
use crate::{Result, Status};

impl Event {
    /// Records it after all the work that `stream` has now.
    pub fn record(&self, stream: &Stream) -> Result {
        self.generation.check()?;
        Status::InvalidResourceHandle.unless(Arc::ptr_eq(self.context(), stream.context()))?;
        if let Some(point) = capture::record_event(stream)? {
            *self.captured.lock() = Some(point);
            return Ok(());
        }
        self.signal().map_or(Ok(()), |command| stream.submit(&command))?;
        self.set_marker(stream.mark(&[])?);
        Ok(())
    }

    /// Records it after all the work that `context` has now.
    pub fn record_context(&self, context: &Arc<Context>) -> Result {
        self.record(&*Stream::after_all(context)?)
    }

    /// Fails with "not ready" until the work that it stands for is done.
    pub fn query(&self) -> Result {
        self.generation.check()?;
        self.check_may_query()?;
        Status::NotReady.unless(self.is_done())?;
        self.context().after_query()
    }

    /// Waits for the work that it stands for.
    pub fn synchronize(&self) -> Result {
        self.generation.check_current()?;
        self.check_may_query()?;
        if self.is_interprocess() {
            let stream = Stream::new(self.context(), StreamKind::NonBlocking, 0);
            stream.wait_for(self)?;
            return stream.synchronize();
        }
        wait_all(self.marker().as_slice())?;
        self.context().after_wait()
    }

    /// The milliseconds from `start` to this event, which are negative if that came later.
    pub fn milliseconds_since(&self, start: &Event) -> Result<f32> {
        self.generation.check()?;
        Status::InvalidResourceHandle.unless(Arc::ptr_eq(self.context(), start.context()))?;
        start.check_not_captured().and_then(|()| self.check_not_captured())?;
        let marker = |event: &Event| event.marker().filter(|_| event.timing);
        let (from, to) = marker(start).zip(marker(self)).ok_or(Status::InvalidResourceHandle)?;
        [&from, &to].into_iter().for_each(|marker| _ = marker.poll());
        let (from, to) = from.reached().zip(to.reached()).ok_or(Status::NotReady)?;
        let milliseconds = |duration: Duration| duration.as_secs_f64() * 1e3;
        Ok((milliseconds(to - from) - milliseconds(from - to)) as f32)
    }

    /// Fails if it stands for work that was captured, and so has not run.
    fn check_not_captured(&self) -> Result {
        self.captured().map_or(Ok(()), |point| Err(capture::captured_event_error(point)))
    }

    /// Fails if a capture forbids asking whether it is done, and invalidates that capture.
    fn check_may_query(&self) -> Result {
        self.captured().into_iter().for_each(capture::invalidate_at);
        self.check_not_captured().and_then(|()| capture::check_thread())
    }
}

impl Stream {
    /// Makes later work wait for what `event` stands for now.
    pub fn wait_for(&self, event: &Event) -> Result {
        match (event.captured(), event.wait(), event.marker()) {
            (Some(point), ..) => capture::join(self, point),
            (_, None, None) => self.check(),
            (_, command, marker) => {
                capture::check_isolation(self)?;
                command
                    .map_or_else(|| self.mark(marker.as_slice()).map(drop), |it| self.submit(&it))
            }
        }
    }
}

impl Context {
    /// Makes all its later work wait for what `event` stands for now.
    pub fn wait_for(self: &Arc<Self>, event: &Event) -> Result {
        Stream::new(self, StreamKind::Barrier, 0).wait_for(event)
    }
}
