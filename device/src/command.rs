//! The work that a stream can be given.
//!
//! A [`Command`] is checked when it is made, is cheap to clone, and can be run any number of
//! times. Each run gets its own state, from [`Command::work`].

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::*};
use std::time::Duration;

use crate::engine::{Job, Turn, Work, enclose_trapping};
use crate::kernel::Grid;
use crate::memory::{self, Transfer};
use crate::{Address, Context, Launch, Result, Status, profile};

/// How long a wait for a value sleeps between looks.
const POLL_INTERVAL: Duration = Duration::from_micros(50);

/// A function of the program's. It is told of the context's fault, if there was one.
pub type HostFunction = Arc<dyn Fn(Option<Status>) + Send + Sync>;

#[derive(Clone)]
pub enum Command {
    /// Runs a kernel.
    Launch(Arc<Launch>),
    /// Copies or fills memory.
    Transfer(Transfer),
    /// Calls the program back, on a thread apart.
    Host(HostFunction),
    /// Stores a value, after everything before it is visible.
    Write(Word, u64),
    /// Holds the stream up until a word stands in this relation to a value.
    Wait(Word, Condition, u64),
    /// Does nothing, but keeps something alive until the work before it is done.
    Keep(Arc<dyn Send + Sync>),
}

impl Command {
    /// The work of one run. Tasks that it starts go in `queue`.
    pub(crate) fn work(&self, context: &Arc<Context>, queue: u64) -> Work {
        let context = context.clone();
        let signal = |word: &Word, condition, value: &u64, context| {
            let (word, value, pending) = (word.clone(), *value, AtomicBool::new(true));
            Work::Job(Arc::new(Signal { context, word, condition, value, pending }))
        };
        match self {
            Command::Launch(launch) => profile::grid_work(Grid::new(launch.clone(), queue), queue),
            Command::Transfer(transfer) => profile::transfer_work(transfer, context, queue),
            Command::Host(function) => {
                let function = function.clone();
                Work::Callback(Box::new(move || {
                    context.flush_output();
                    function(context.failure());
                }))
            }
            Command::Write(word, value) => signal(word, None, value, context),
            Command::Wait(word, condition, value) => signal(word, Some(*condition), value, context),
            Command::Keep(kept) => {
                let kept = kept.clone();
                Work::Callback(Box::new(move || drop(kept)))
            }
        }
    }
}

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
                self.word.update(|_| Some(self.value));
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
