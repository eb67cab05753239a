//! Events, which mark points in streams.
//!
//! Within a process an event is the marker task of its latest record. An interprocess event also
//! has two counters in shared memory: how often it was recorded, and how many of those records have
//! completed. An event that was last recorded in a capture refers to that record instead.

use std::sync::Arc;

use parking_lot::Mutex;
use rouge_engine::Task;

use crate::allocation::SharedHandle;
use crate::arena::Mapping;
use crate::command::Command;
use crate::context::{Context, Generation};
use crate::mem_op::{Condition, Word};
use crate::{Result, Status};

/// What an event is made for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EventFlags {
    pub timing: bool,
    pub interprocess: bool,
}

pub struct Event {
    pub(crate) generation: Generation,
    pub(crate) timing: bool,
    marker: Mutex<Option<Arc<Task>>>,
    pub(crate) captured: Mutex<Option<CapturedRecord>>,
    counters: Option<Counters>,
}

/// A record of an event in a capture.
#[derive(Clone, Copy)]
pub(crate) struct CapturedRecord {
    pub capture: u64,
    /// Its place among the capture's records.
    pub index: usize,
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
        Arc::new(Event { generation: Generation::of(context), timing, marker, captured, counters })
    }

    pub fn context(&self) -> &Arc<Context> {
        self.generation.context()
    }

    /// A handle by which another process can open it.
    pub fn export(&self) -> Result<SharedHandle> {
        let mapping = &self.counters.as_ref().ok_or(Status::InvalidResourceHandle)?.mapping;
        SharedHandle::new(mapping, mapping.range())
    }

    /// Counts a record of an interprocess event, and returns the command that completes it.
    pub(crate) fn signal(&self) -> Option<Command> {
        let Counters { recorded, reached, .. } = self.counters.as_ref()?;
        Some(Command::Write(reached.clone(), recorded.update(|count| Some(count + 1)) + 1))
    }

    /// The command that waits for the latest record of an interprocess event.
    pub(crate) fn wait(&self) -> Option<Command> {
        let Counters { recorded, reached, .. } = self.counters.as_ref()?;
        Some(Command::Wait(reached.clone(), Condition::AtLeast, recorded.load()))
    }

    pub(crate) fn set_marker(&self, marker: Arc<Task>) {
        *self.marker.lock() = Some(marker);
        *self.captured.lock() = None;
    }

    pub(crate) fn is_interprocess(&self) -> bool {
        self.counters.is_some()
    }

    pub(crate) fn is_done(&self) -> bool {
        match &self.counters {
            Some(Counters { recorded, reached, .. }) => {
                self.marker().inspect(|marker| _ = marker.poll());
                reached.meets(Condition::AtLeast, recorded.load())
            }
            None => self.marker().is_none_or(|marker| marker.poll()),
        }
    }

    pub(crate) fn captured(&self) -> Option<CapturedRecord> {
        *self.captured.lock()
    }

    pub(crate) fn marker(&self) -> Option<Arc<Task>> {
        self.marker.lock().clone()
    }
}
