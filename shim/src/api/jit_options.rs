//! The options of a load or a link, through which the program asks how it went.

use rouge_device::{Result, Status};

use crate::ffi::{Array, Out};

/// Of `CUjit_option`.
const WALL_TIME: u32 = 2;
const INFO_LOG: u32 = 3;
const INFO_LOG_SIZE: u32 = 4;
const ERROR_LOG: u32 = 5;
const ERROR_LOG_SIZE: u32 = 6;

/// The `CUjit_option`s of a load or a link. Those that tune a GPU's compiler mean nothing here.
#[derive(Default)]
pub struct Options {
    wall_time: Option<Out<f32>>,
    info: Log,
    errors: Log,
}

/// A buffer of the program's for messages.
#[derive(Default)]
struct Log {
    buffer: Option<Out<u8>>,
    capacity: usize,
    /// Where the length of the text goes.
    length: Option<Out<usize>>,
}

// SAFETY: the program keeps a link's options valid while the link lasts, on whichever thread.
unsafe impl Send for Options {}

impl Options {
    /// Each of `values` is a number or a pointer, and some are replaced by results.
    pub fn new(count: u32, keys: Array<u32>, values: Option<Out<usize>>) -> Result<Options> {
        let mut options = Options::default();
        for (index, &key) in keys.take(count as usize)?.iter().enumerate() {
            let value = values.ok_or(Status::InvalidValue)?.nth(index);
            let log = if key <= INFO_LOG_SIZE { &mut options.info } else { &mut options.errors };
            match key {
                WALL_TIME => options.wall_time = Some(value.cast()),
                INFO_LOG | ERROR_LOG => log.buffer = value.cast().get(),
                INFO_LOG_SIZE | ERROR_LOG_SIZE => {
                    (log.capacity, log.length) = (value.cast::<u32>().get() as usize, Some(value))
                }
                _ => {}
            }
        }
        Ok(options)
    }

    /// Runs `work`, and tells the program how long it took and why it failed.
    pub fn report<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let began = std::time::Instant::now();
        let result = work();
        Out::offer(self.wall_time, began.elapsed().as_secs_f32() * 1e3)?;
        self.info.write("")?;
        self.errors.write(&result.as_ref().err().map(ToString::to_string).unwrap_or_default())?;
        result
    }
}

impl Log {
    fn write(&self, text: &str) -> Result {
        let written = self.buffer.and_then(|buffer| buffer.set_text(text, self.capacity).ok());
        Out::offer(self.length, written.unwrap_or(0))
    }
}
