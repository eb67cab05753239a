//! Streams, the host functions that they call, and the values that they write and wait for.

use std::sync::Arc;

use rouge_device::graph::{Operation, capture};
use rouge_device::{
    Address, Command, Condition, Context, Event, Result, Status, Stream, StreamKind, Word,
};

use super::check_flags;
use super::event::EXTERNAL;
use super::graph::{batch_operation, host_operation};
use crate::current;
use crate::ffi::{Array, Handle, Out};

/// `CU_STREAM_NON_BLOCKING`
const NON_BLOCKING: u32 = 1;
/// `CU_LAUNCH_ATTRIBUTE_PRIORITY`
const PRIORITY: u32 = 8;
/// `CU_LAUNCH_ATTRIBUTE_SYNCHRONIZATION_POLICY`, and its default.
const SYNCHRONIZATION_POLICY: u32 = 3;
const AUTOMATIC: u64 = 1;
/// The launch attributes that a stream has.
const ATTRIBUTES: [u32; 5] = [1, SYNCHRONIZATION_POLICY, PRIORITY, 9, 10];

/// Of `CUstreamBatchMemOpType`.
const WAIT_32: u32 = 1;
const WRITE_32: u32 = 2;
const WAIT_64: u32 = 4;
const WRITE_64: u32 = 5;

/// `CUlaunchAttributeValue`
pub type AttributeValue = [u64; 8];
/// `CUhostFn`
pub type HostFn = unsafe extern "C" fn(data: u64);
/// `CUstreamCallback`
type Callback = unsafe extern "C" fn(stream: Handle<Stream>, status: u32, data: u64);

/// `CUstreamBatchMemOpParams`, as a wait or a write has it.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct MemoryOperation {
    pub operation: u32,
    pub address: Address,
    pub value: u64,
    pub flags: u32,
    _rest: [u64; 2],
}

plain!(AttributeValue);
arg!(|raw: Option<HostFn>| -> HostFn { Ok(raw.ok_or(Status::InvalidValue)?) });
arg!(|raw: Option<Callback>| -> Callback { Ok(raw.ok_or(Status::InvalidValue)?) });

mirrors! {
    MemoryOperation {
        == "CUstreamBatchMemOpParams",
        address = "waitValue.address", value = "waitValue.value64", flags = "waitValue.flags"
    }
}

exports! {
    cudaStreamCreate => |out: Out<_>| create(out, 0, 0),
    cuStreamCreate | cudaStreamCreateWithFlags => |out: Out<_>, flags: u32| create(out, flags, 0),
    cuStreamCreateWithPriority | cudaStreamCreateWithPriority => create,
    cuStreamDestroy | cuStreamDestroy_v2 | cudaStreamDestroy =>
        destroy,
    cuStreamQuery | cudaStreamQuery => |stream: Arc<Stream>| stream.query(),
    cuStreamSynchronize | cudaStreamSynchronize => |stream: Arc<Stream>| stream.synchronize(),
    cuStreamWaitEvent | cudaStreamWaitEvent => wait_event,
    cuStreamGetFlags | cudaStreamGetFlags => flags,
    cuStreamGetPriority | cudaStreamGetPriority =>
        |stream: Arc<Stream>, out: Out<i32>| out.set(stream.priority()),
    cuStreamGetId | cudaStreamGetId => |stream: Arc<Stream>, out: Out<u64>| out.set(stream.id()),
    cuStreamGetDevice | cudaStreamGetDevice => device,
    cuStreamGetCtx => |stream: Arc<Stream>, out: Out<_>| context(stream, Some(out), None),
    cuStreamGetCtx_v2 => context,
    cuStreamGetAttribute | cudaStreamGetAttribute => get_attribute,
    cuStreamSetAttribute | cudaStreamSetAttribute => set_attribute,
    cuStreamCopyAttributes | cudaStreamCopyAttributes => copy_attributes,
    cuLaunchHostFunc | cuLaunchHostFunc_v2 | cudaLaunchHostFunc | cudaLaunchHostFunc_v2 =>
        launch_host_function,
    cuStreamAddCallback | cudaStreamAddCallback => add_callback,
    cuStreamWaitValue32 | cuStreamWaitValue32_v2 => wait_value::<u32>,
    cuStreamWaitValue64 | cuStreamWaitValue64_v2 => wait_value::<u64>,
    cuStreamWriteValue32 | cuStreamWriteValue32_v2 => write_value::<u32>,
    cuStreamWriteValue64 | cuStreamWriteValue64_v2 => write_value::<u64>,
    cuStreamBatchMemOp | cuStreamBatchMemOp_v2 => batch,
}

fn create(out: Out<Handle<Stream>>, flags: u32, priority: i32) -> Result {
    check_flags(flags, NON_BLOCKING.into())?;
    let kind = if flags == NON_BLOCKING { StreamKind::NonBlocking } else { StreamKind::Blocking };
    out.set(Handle::new(&Stream::new(&current::context()?, kind, priority)))
}

fn destroy(handle: Handle<Stream>) -> Result {
    let stream = handle.take()?;
    capture::abandon(stream.id());
    stream.context().check_failure()
}

fn wait_event(stream: Arc<Stream>, event: Arc<Event>, flags: u32) -> Result {
    check_flags(flags, EXTERNAL.into())?;
    if flags == EXTERNAL {
        stream.perform(&Operation::Wait(event))
    } else {
        stream.wait_for(&event)
    }
}

fn flags(stream: Arc<Stream>, out: Out<u32>) -> Result {
    out.set(if stream.kind() == StreamKind::NonBlocking { NON_BLOCKING } else { 0 })
}

fn device(stream: Arc<Stream>, out: Out<u32>) -> Result {
    out.set(stream.context().device().ordinal())
}

fn context(
    stream: Arc<Stream>,
    out: Option<Out<Handle<Context>>>,
    green: Option<Out<usize>>,
) -> Result {
    Out::offer(out, Handle::of(stream.context()))?;
    Out::offer(green, 0)
}

fn get_attribute(stream: Arc<Stream>, id: u32, out: Out<AttributeValue>) -> Result {
    Status::InvalidValue.unless(ATTRIBUTES.contains(&id))?;
    let mut default = AttributeValue::default();
    default[0] = match id {
        PRIORITY => stream.priority() as u64,
        SYNCHRONIZATION_POLICY => AUTOMATIC,
        _ => 0,
    };
    out.set(stream.attributes.lock().iter().find(|it| it.0 == id).map_or(default, |it| it.1))
}

fn set_attribute(stream: Arc<Stream>, id: u32, value: &AttributeValue) -> Result {
    Status::InvalidValue.unless(ATTRIBUTES.contains(&id))?;
    if id == PRIORITY {
        stream.set_priority(value[0] as i32);
        return Ok(());
    }
    let mut attributes = stream.attributes.lock();
    attributes.retain(|it| it.0 != id);
    attributes.push((id, *value));
    Ok(())
}

fn copy_attributes(to: Arc<Stream>, from: Arc<Stream>) -> Result {
    let attributes = from.attributes.lock().clone();
    *to.attributes.lock() = attributes;
    to.set_priority(from.priority());
    Ok(())
}

fn launch_host_function(stream: Arc<Stream>, function: HostFn, data: u64) -> Result {
    stream.perform(&host_operation(function, data))
}

fn add_callback(handle: Handle<Stream>, callback: Callback, data: u64, flags: u32) -> Result {
    check_flags(flags, 0)?;
    current::stream(handle)?.submit(&Command::Host(Arc::new(move |failure| {
        // SAFETY: the program asked for this call.
        unsafe { callback(handle, failure.map_or(0, |status| status as u32), data) }
    })))
}

fn wait_command(word: Word, value: u64, flags: u32) -> Result<Command> {
    /// `CU_STREAM_WAIT_VALUE_FLUSH`, which has nothing to flush.
    const FLUSH: u32 = 1 << 30;
    let conditions = [Condition::AtLeast, Condition::Equal, Condition::And, Condition::Nor];
    let condition = conditions.get((flags & !FLUSH) as usize).ok_or(Status::InvalidValue)?;
    Ok(Command::Wait(word, *condition, value))
}

fn wait_value<T: Into<u64>>(stream: Arc<Stream>, address: Address, value: T, flags: u32) -> Result {
    let operation = if size_of::<T>() == 4 { WAIT_32 } else { WAIT_64 };
    perform(
        &stream,
        &[MemoryOperation { operation, address, value: value.into(), flags, _rest: [0; 2] }],
    )
}

fn write_value<T: Into<u64>>(
    stream: Arc<Stream>,
    address: Address,
    value: T,
    flags: u32,
) -> Result {
    check_flags(flags, 1)?;
    let operation = if size_of::<T>() == 4 { WRITE_32 } else { WRITE_64 };
    perform(
        &stream,
        &[MemoryOperation { operation, address, value: value.into(), flags, _rest: [0; 2] }],
    )
}

fn perform(stream: &Stream, operations: &[MemoryOperation]) -> Result {
    stream.perform(&batch_operation(Handle::of(stream.context()), operations)?)
}

impl MemoryOperation {
    /// What it does. A flush or a barrier does nothing, since commands are ordered anyway.
    pub fn command(&self) -> Result<Option<Command>> {
        let word = || Word::new(self.address, if self.operation <= 2 { 4 } else { 8 });
        match self.operation {
            WAIT_32 | WAIT_64 => wait_command(word()?, self.value, self.flags).map(Some),
            WRITE_32 | WRITE_64 => Ok(Some(Command::Write(word()?, self.value))),
            3 | 6 => Ok(None),
            _ => Err(Status::InvalidValue.into()),
        }
    }
}

fn batch(
    stream: Arc<Stream>,
    count: u32,
    operations: Array<MemoryOperation>,
    flags: u32,
) -> Result {
    check_flags(flags, 0)?;
    perform(&stream, operations.take(count as usize)?)
}
