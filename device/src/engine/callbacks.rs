//! The thread that runs the program's host functions, one at a time and in order.
//!
//! They may block for as long as they like, so they take no CPU from the jobs. The thread starts
//! with the first of them.

use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::mpsc::{Sender, channel};

use super::signals;

type Callback = Box<dyn FnOnce() + Send>;

/// As large as a main thread's usually is.
const STACK_SIZE: usize = 8 << 20;

thread_local! {
    static IS_CALLBACK_THREAD: Cell<bool> = const { Cell::new(false) };
}

#[derive(Default)]
pub(super) struct Callbacks {
    queue: OnceLock<Sender<Callback>>,
}

impl Callbacks {
    /// Queues a callback.
    pub fn push(&self, callback: Callback) {
        self.queue.get_or_init(start).send(callback).expect("the thread for callbacks never ends");
    }

    /// Whether the caller is inside a callback.
    pub fn is_running_here() -> bool {
        IS_CALLBACK_THREAD.get()
    }
}

fn start() -> Sender<Callback> {
    let (sender, receiver) = channel::<Callback>();
    let serve = move || {
        IS_CALLBACK_THREAD.set(true);
        receiver.into_iter().for_each(|callback| callback());
    };
    let builder = std::thread::Builder::new().name("rouge-host".into()).stack_size(STACK_SIZE);
    signals::with_all_blocked(|| builder.spawn(serve)).expect("a thread can be started");
    sender
}
