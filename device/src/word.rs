//! Words of memory that streams write and wait for.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::*};
use std::time::Duration;

use crate::engine::{Job, Turn, Work, enclose_trapping};
use crate::{Address, Context, Result, Status, check, memory};

/// How long a wait for a value sleeps between looks.
const POLL_INTERVAL: Duration = Duration::from_micros(50);

/// An aligned 32-bit or 64-bit number in memory that the device can reach.
#[derive(Clone)]
pub struct Word {
    address: Address,
    bytes: u64,
    _owner: Arc<dyn Send + Sync>,
}

impl Word {
    /// The word of `bytes` bytes, 4 or 8, at `address`.
    pub fn new(address: Address, bytes: u64) -> Result<Word> {
        let allocation = memory::find(address).ok_or(Status::InvalidValue)?;
        let fits = bytes <= allocation.range().end - address;
        Status::InvalidValue
            .unless(fits && matches!(bytes, 4 | 8) && address.is_multiple_of(bytes))?;
        Ok(Word { address, bytes, _owner: allocation })
    }

    /// The 64-bit word that is `index` words into a mapping.
    pub(crate) fn in_mapping(mapping: &Arc<memory::Mapping>, index: u64) -> Word {
        Word { address: mapping.start() + 8 * index, bytes: 8, _owner: mapping.clone() }
    }

    /// Replaces the value by `change` of it unless that is none, atomically. Returns the old one.
    pub(crate) fn update(&self, change: impl Fn(u64) -> Option<u64>) -> u64 {
        let narrow = |old: u32| change(old.into()).map(|new| new as u32);
        // SAFETY: the word is aligned, and its owner keeps it mapped.
        let (Ok(old) | Err(old)) = unsafe {
            match self.bytes {
                4 => AtomicU32::from_ptr(self.address as _)
                    .fetch_update(SeqCst, SeqCst, narrow)
                    .map(u64::from)
                    .map_err(u64::from),
                _ => AtomicU64::from_ptr(self.address as _).fetch_update(SeqCst, SeqCst, change),
            }
        };
        old
    }

    pub(crate) fn load(&self) -> u64 {
        self.update(|_| None)
    }

    pub(crate) fn store(&self, value: u64) {
        check::note_write(self.address, self.bytes, None);
        self.update(|_| Some(value));
    }

    /// The work that waits until it stands in a relation to `value`, or with none stores that.
    pub(crate) fn signal(
        &self,
        condition: Option<Condition>,
        value: u64,
        context: Arc<Context>,
    ) -> Work {
        let (word, pending) = (self.clone(), AtomicBool::new(true));
        Work::Job(Arc::new(Signal { context, word, condition, value, pending }))
    }

    /// Whether the word stands in this relation to `value` now.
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

/// One run of a write, or of a wait if it has a condition.
struct Signal {
    context: Arc<Context>,
    word: Word,
    condition: Option<Condition>,
    value: u64,
    pending: AtomicBool,
}

impl Job for Signal {
    fn has_work(&self) -> bool {
        self.pending.load(Relaxed) && self.context.failure().is_none()
    }

    fn run(&self, turn: &Turn) {
        if !self.has_work() {
            return;
        }
        let attempt = || match self.condition {
            Some(condition) => Ok(self.word.meets(condition, self.value)),
            None => {
                self.word.store(self.value);
                Ok(true)
            }
        };
        match enclose_trapping(attempt) {
            Ok(true) => self.pending.store(false, Relaxed),
            Ok(false) if turn.is_contended() => std::thread::yield_now(),
            Ok(false) => std::thread::sleep(POLL_INTERVAL),
            Err(error) => self.context.fail(error),
        }
    }

    fn is_brief(&self) -> bool {
        self.condition.is_none()
    }
}
