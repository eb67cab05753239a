//! Stream memory operations: writing a word of memory, and waiting for its value.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::*};
use std::time::Duration;

use rouge_engine::{Job, Task, TimeSlice, trap};

use crate::allocation::find;
use crate::arena::{Mapping, note_write};
use crate::context::Context;
use crate::native::Native;
use crate::profile::{Activity, Size};
use crate::races::{Footprint, Manner};
use crate::{Address, Result, Status};

/// How long a wait for a value sleeps between polls.
const POLL_INTERVAL: Duration = Duration::from_micros(50);

/// An aligned 32-bit or 64-bit number in memory that the device can reach.
#[derive(Clone)]
pub struct Word {
    address: Address,
    /// Where its bytes are.
    host: u64,
    bytes: u64,
    _owner: Arc<dyn Send + Sync>,
}

impl Word {
    /// The word of `bytes` bytes, 4 or 8, at `address`.
    pub fn new(address: Address, bytes: u64) -> Result<Word> {
        let allocation = find(address).ok_or(Status::InvalidValue)?;
        let fits = bytes <= allocation.range().end - address;
        Status::InvalidValue
            .unless(fits && matches!(bytes, 4 | 8) && address.is_multiple_of(bytes))?;
        Ok(Word {
            address,
            host: address.wrapping_add(allocation.host_bias()),
            bytes,
            _owner: allocation,
        })
    }

    /// The 64-bit word that is `index` words into a mapping.
    pub(crate) fn in_mapping(mapping: &Arc<Mapping>, index: u64) -> Word {
        let address = mapping.start() + 8 * index;
        Word {
            address,
            host: address.wrapping_add(mapping.bias),
            bytes: 8,
            _owner: mapping.clone(),
        }
    }

    /// Atomically replaces the value with `change` of it, unless that is `None`. Returns the old
    /// one.
    pub(crate) fn update(&self, change: impl Fn(u64) -> Option<u64>) -> u64 {
        let narrow = |old: u32| change(old.into()).map(|new| new as u32);
        // SAFETY: the constructors checked the alignment. `_owner` keeps an event's counters
        // mapped, and a `Reference`'s module its variable. The program can unmap or protect any
        // other word, so those are accessed only inside `trap`.
        let (Ok(old) | Err(old)) = unsafe {
            match self.bytes {
                4 => AtomicU32::from_ptr(self.host as _)
                    .fetch_update(SeqCst, SeqCst, narrow)
                    .map(u64::from)
                    .map_err(u64::from),
                _ => AtomicU64::from_ptr(self.host as _).fetch_update(SeqCst, SeqCst, change),
            }
        };
        old
    }

    pub(crate) fn load(&self) -> u64 {
        self.update(|_| None)
    }

    pub(crate) fn store(&self, value: u64) {
        note_write(self.address, self.bytes, None);
        self.update(|_| Some(value));
    }

    /// Whether the word meets `condition` on `value` now.
    pub(crate) fn meets(&self, condition: Condition, value: u64) -> bool {
        let unused = 64 - 8 * self.bytes;
        let (word, value) = (self.load() << unused, value << unused);
        match condition {
            Condition::AtLeast => word.wrapping_sub(value) as i64 >= 0,
            Condition::Equal => word == value,
            Condition::And => word & value != 0,
            Condition::Nor => !(word | value) >> unused != 0,
        }
    }
}

/// How a word is compared with a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    /// Their difference, as a signed number, is not negative.
    AtLeast,
    Equal,
    /// Some bit is set in both.
    And,
    /// Some bit is set in neither.
    Nor,
}

/// `cuStreamWriteValue`
pub(crate) struct WriteValue(pub Word, pub u64);

// SAFETY: `Word::store` holds no lock while it touches the word, and lends out nothing.
unsafe impl Native for WriteValue {
    fn name(&self) -> &str {
        "a stream's write of a value"
    }

    fn run(&self, _: u64) -> Result {
        self.0.store(self.1);
        Ok(())
    }

    fn is_brief(&self) -> bool {
        true
    }

    fn footprint(&self, footprint: &mut Footprint) {
        footprint.add(Manner { writes: true, is_strong: true }, self.0.bytes, [self.0.address]);
    }

    fn activity(&self) -> Option<(Activity<&str>, Size)> {
        None
    }
}

/// One run of `cuStreamWaitValue`. It polls, so it is no [`Native`] work.
pub(crate) struct WaitValue {
    pub context: Arc<Context>,
    pub until: (Word, Condition, u64),
    pub is_met: AtomicBool,
}

impl Job for WaitValue {
    fn has_work(&self) -> bool {
        !self.is_met.load(Relaxed) && self.context.failure().is_none()
    }

    fn run(&self, slice: &TimeSlice) {
        if !self.has_work() {
            return;
        }
        let (word, condition, value) = &self.until;
        // SAFETY: `Word::meets` holds no lock, and lends out nothing.
        match unsafe { trap(|| word.meets(*condition, *value)) } {
            Ok(true) => self.is_met.store(true, Relaxed),
            Ok(false) if slice.is_contended() => std::thread::yield_now(),
            Ok(false) => std::thread::sleep(POLL_INTERVAL),
            Err(abort) => self.context.fail(abort.into()),
        }
    }

    fn continuation(&self, task: &Arc<Task>) -> Option<Arc<Task>> {
        task.stamp()?.follow_all();
        None
    }
}
