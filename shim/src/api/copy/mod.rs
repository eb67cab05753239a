//! Copies and fills.
//!
//! Each function that makes a [`Transfer`] is exported twice: through [`now!`] as the call that
//! uses the default stream, and through [`later!`] as the `Async` one that takes a stream.

use rouge_device::memory::Side;

/// `cudaMemcpyKind`, as what it says of each end.
#[derive(Clone, Copy)]
pub struct Direction {
    pub to: Side,
    pub from: Side,
}

impl Direction {
    const ANY: Direction = Direction { to: Side::Any, from: Side::Any };
    const TO_DEVICE: Direction = Direction { to: Side::Device, from: Side::Any };
    const TO_HOST: Direction = Direction { to: Side::Any, from: Side::Device };
    const ON_DEVICE: Direction = Direction { to: Side::Device, from: Side::Device };

    pub fn from_code(code: u32) -> Option<Direction> {
        [Self::ANY, Self::TO_DEVICE, Self::TO_HOST, Self::ON_DEVICE, Self::ANY]
            .get(code as usize)
            .copied()
    }

    /// Whether it says of no end that is on the device, of the two `[to, from]`, that it is not.
    pub fn allows_device(self, [to, from]: [bool; 2]) -> bool {
        let on_host = |end: Side, other: Side| end == Side::Any && other == Side::Device;
        !(to && on_host(self.to, self.from) || from && on_host(self.from, self.to))
    }
}

coded!(Direction => InvalidMemcpyDirection);

/// The handler that makes a transfer from its arguments, and runs it in the default stream.
macro_rules! now {
    ($make:expr, $($arg:ident),*) => {
        |$($arg),*| $crate::current::default_stream()?.transfer($make($($arg),*)?)
    };
}

/// The handler that makes a transfer from its arguments, and adds it to the stream after them.
macro_rules! later {
    ($make:expr, $($arg:ident),*) => {
        |$($arg,)* stream: std::sync::Arc<rouge_device::Stream>| {
            stream.transfer_async($make($($arg),*)?)
        }
    };
}

mod array;
mod batch;
pub mod boxes;
mod end;
pub mod linear;

subjects!(array, batch, boxes, linear);
