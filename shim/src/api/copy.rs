//! Copies and fills of linear memory, in one and two dimensions.
//!
//! Each function that makes a [`Transfer`] is exported twice: through [`now!`] as the call that
//! uses the default stream, and through [`later!`] as the `Async` one that takes a stream.

use std::sync::Arc;

use rouge_device::memory::{Pattern, Pitched, Side, Transfer};
use rouge_device::{Address, Context, Device, Result, Status, Stream};

use super::registration::Symbol;
use crate::current;
use crate::ffi::{Array, Out};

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

exports! {
    cudaMemcpy => now!(linear, to, from, size, direction),
    cudaMemcpyAsync => later!(linear, to, from, size, direction),
    cuMemcpy => now!(unified, to, from, size),
    cuMemcpyAsync => later!(unified, to, from, size),
    cuMemcpyHtoD_v2 => now!(to_device, to, from, size),
    cuMemcpyHtoDAsync_v2 => later!(to_device, to, from, size),
    cuMemcpyDtoH_v2 => now!(to_host, to, from, size),
    cuMemcpyDtoHAsync_v2 => later!(to_host, to, from, size),
    cuMemcpyDtoD_v2 => now!(on_device, to, from, size),
    cuMemcpyDtoDAsync_v2 => later!(on_device, to, from, size),
    cuMemcpyPeer => between_contexts,
    cuMemcpyPeerAsync => later!(peer::<Arc<Context>>, to, to_context, from, from_context, size),
    cudaMemcpyPeer => between_devices,
    cudaMemcpyPeerAsync => later!(peer::<&'static Device>, to, to_device, from, from_device, size),
    cudaMemcpyToSymbol => now!(to_symbol, symbol, from, size, offset, direction),
    cudaMemcpyToSymbolAsync => later!(to_symbol, symbol, from, size, offset, direction),
    cudaMemcpyFromSymbol => now!(from_symbol, to, symbol, size, offset, direction),
    cudaMemcpyFromSymbolAsync => later!(from_symbol, to, symbol, size, offset, direction),
    cudaMemcpy2D => now!(rows, to, to_pitch, from, from_pitch, width, height, direction),
    cudaMemcpy2DAsync => later!(rows, to, to_pitch, from, from_pitch, width, height, direction),
    cuMemcpyWithAttributesAsync | cudaMemcpyWithAttributesAsync => with_attributes,
    cuMemcpyBatchAsync_v2 | cudaMemcpyBatchAsync => batch,
    cuMemcpyBatchAsync | cudaMemcpyBatchAsync@12 => batch_with_failure_index,

    cuMemsetD8_v2 | cudaMemset => now!(fill::<u8>, to, value, count),
    cuMemsetD16_v2 => now!(fill::<u16>, to, value, count),
    cuMemsetD32_v2 => now!(fill::<u32>, to, value, count),
    cuMemsetD8Async | cudaMemsetAsync => later!(fill::<u8>, to, value, count),
    cuMemsetD16Async => later!(fill::<u16>, to, value, count),
    cuMemsetD32Async => later!(fill::<u32>, to, value, count),
    cuMemsetD2D8_v2 | cudaMemset2D => now!(fill_rows::<u8>, to, pitch, value, width, height),
    cuMemsetD2D16_v2 => now!(fill_rows::<u16>, to, pitch, value, width, height),
    cuMemsetD2D32_v2 => now!(fill_rows::<u32>, to, pitch, value, width, height),
    cuMemsetD2D8Async | cudaMemset2DAsync =>
        later!(fill_rows::<u8>, to, pitch, value, width, height),
    cuMemsetD2D16Async => later!(fill_rows::<u16>, to, pitch, value, width, height),
    cuMemsetD2D32Async => later!(fill_rows::<u32>, to, pitch, value, width, height),
}

pub fn linear(to: Address, from: Address, size: u64, direction: Direction) -> Result<Transfer> {
    rows(to, size, from, size, size, 1, direction)
}

fn unified(to: Address, from: Address, size: u64) -> Result<Transfer> {
    linear(to, from, size, Direction::ANY)
}

fn to_device(to: Address, from: Address, size: u64) -> Result<Transfer> {
    linear(to, from, size, Direction::TO_DEVICE)
}

fn to_host(to: Address, from: Address, size: u64) -> Result<Transfer> {
    linear(to, from, size, Direction::TO_HOST)
}

fn on_device(to: Address, from: Address, size: u64) -> Result<Transfer> {
    linear(to, from, size, Direction::ON_DEVICE)
}

fn peer<Owner>(to: Address, _: Owner, from: Address, _: Owner, size: u64) -> Result<Transfer> {
    on_device(to, from, size)
}

fn between_contexts(
    to: Address,
    a: Arc<Context>,
    from: Address,
    b: Arc<Context>,
    size: u64,
) -> Result {
    run_between([a, b], on_device(to, from, size)?)
}

/// Runs a transfer after all the work of both contexts, and before all that they are given later.
pub fn run_between([a, b]: [Arc<Context>; 2], transfer: Transfer) -> Result {
    let stream = current::default_stream()?;
    [&a, &b, stream.context()].into_iter().try_for_each(|context| context.synchronize())?;
    stream.transfer(transfer)?;
    stream.synchronize()
}

fn between_devices(
    to: Address,
    a: &'static Device,
    from: Address,
    b: &'static Device,
    size: u64,
) -> Result {
    between_contexts(to, current::primary(a), from, current::primary(b), size)
}

pub fn to_symbol(
    symbol: Symbol,
    from: Address,
    size: u64,
    offset: u64,
    direction: Direction,
) -> Result<Transfer> {
    Status::InvalidMemcpyDirection.unless(direction.allows_device([true, false]))?;
    linear(symbol.part(offset, size)?, from, size, direction)
}

pub fn from_symbol(
    to: Address,
    symbol: Symbol,
    size: u64,
    offset: u64,
    direction: Direction,
) -> Result<Transfer> {
    Status::InvalidMemcpyDirection.unless(direction.allows_device([false, true]))?;
    linear(to, symbol.part(offset, size)?, size, direction)
}

fn rows(
    to: Address,
    to_pitch: u64,
    from: Address,
    from_pitch: u64,
    width: u64,
    height: u64,
    direction: Direction,
) -> Result<Transfer> {
    Status::InvalidValue.unless(height != 1 || width <= to_pitch.min(from_pitch))?;
    let (to, from) = (
        Pitched::rows(to, to_pitch, direction.to),
        Pitched::rows(from, from_pitch, direction.from),
    );
    Transfer::copy(to, from, [width, height, 1])
}

/// Attributes only allow more than a plain copy does, so they need no reading.
fn with_attributes(to: Address, from: Address, size: u64, _: u64, stream: Arc<Stream>) -> Result {
    stream.transfer_async(unified(to, from, size)?)
}

fn batch(
    to: Array<Address>,
    from: Array<Address>,
    sizes: Array<u64>,
    count: usize,
    _attributes: u64,
    _attribute_indices: u64,
    _attribute_count: u64,
    stream: Arc<Stream>,
) -> Result {
    let copies = to.take(count)?.iter().zip(from.take(count)?).zip(sizes.take(count)?);
    let transfers: Result<Vec<_>> =
        copies.map(|((&to, &from), &size)| unified(to, from, size)).collect();
    transfers?.into_iter().try_for_each(|transfer| stream.transfer_async(transfer))
}

fn batch_with_failure_index(
    to: Array<Address>,
    from: Array<Address>,
    sizes: Array<u64>,
    count: usize,
    attributes: u64,
    attribute_indices: u64,
    attribute_count: u64,
    failure_index: Option<Out<usize>>,
    stream: Arc<Stream>,
) -> Result {
    // This value blames no copy in particular.
    Out::offer(failure_index, usize::MAX)?;
    batch(to, from, sizes, count, attributes, attribute_indices, attribute_count, stream)
}

/// The low bytes of `value`, as many as a `T` has, `count` times.
fn fill<T>(to: Address, value: u32, count: u64) -> Result<Transfer> {
    fill_rows::<T>(to, 0, value, count, 1)
}

fn fill_rows<T>(to: Address, pitch: u64, value: u32, width: u64, height: u64) -> Result<Transfer> {
    let pattern = Pattern::new(value, size_of::<T>() as u32)?;
    let width = width.checked_mul(pattern.size()).ok_or(Status::InvalidValue)?;
    Transfer::fill(Pitched::rows(to, pitch, Side::Device), pattern, [width, height, 1])
}
