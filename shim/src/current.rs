//! What a call means without saying: its platform, its context and its default stream.
//!
//! Each thread has a stack of contexts, which both APIs share. They differ when it is empty or
//! nothing is initialised: the driver API fails, and the runtime API sets things up.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::sync::Arc;

use rouge_device::{Context, Device, Platform, Result, Status, Stream};

use crate::ffi::{Call, Handle};

/// `CU_STREAM_LEGACY`
const LEGACY_STREAM: usize = 1;
/// `CU_STREAM_PER_THREAD`
const PER_THREAD_STREAM: usize = 2;

type Stack = ManuallyDrop<Vec<Arc<Context>>>;

thread_local! {
    // Never dropped, because programs call CUDA from exit handlers.
    static STACK: RefCell<Stack> = const { RefCell::new(Stack::new(Vec::new())) };
    /// The device that the runtime takes when there is no context.
    pub static DEFAULT_DEVICE: Cell<i32> = const { Cell::new(0) };
}

pub fn platform() -> Result<&'static Platform> {
    if Call::is_runtime() { Platform::init() } else { Platform::get() }
}

/// The context on top of the thread's stack, whatever state it is in.
pub fn top() -> Option<Arc<Context>> {
    STACK.with_borrow(|stack| stack.last().cloned())
}

pub fn push(context: Arc<Context>) {
    STACK.with_borrow_mut(|stack| stack.push(context));
}

pub fn pop() -> Option<Arc<Context>> {
    STACK.with_borrow_mut(|stack| stack.pop())
}

/// Replaces the top of the stack.
pub fn set(context: Option<Arc<Context>>) {
    pop();
    context.into_iter().for_each(push);
}

/// The device of the current context, or the one that the runtime would take.
pub fn device() -> Result<&'static Device> {
    let platform = platform()?;
    match top() {
        Some(context) => Ok(context.device()),
        None if Call::is_runtime() => platform.device(DEFAULT_DEVICE.get()),
        None => Err(Status::DeviceUninitialized.into()),
    }
}

/// A device's primary context, ready for the runtime's use.
pub fn primary(device: &'static Device) -> Arc<Context> {
    if device.retain_for_runtime() {
        Handle::new(device.primary());
    }
    device.primary().clone()
}

/// The current context, even if it has failed.
pub fn context_unchecked() -> Result<Arc<Context>> {
    let device = device()?;
    match top() {
        Some(context) if Call::is_runtime() && context.is_primary() => Ok(primary(device)),
        Some(context) => Ok(context),
        None => {
            push(primary(device));
            context_unchecked()
        }
    }
}

/// The current context. It is an error if that is destroyed or has failed.
pub fn context() -> Result<Arc<Context>> {
    let context = context_unchecked()?;
    context.check()?;
    Ok(context)
}

/// The stream that the call means by a handle.
pub fn stream(handle: Handle<Stream>) -> Result<Arc<Stream>> {
    match handle.0 {
        0 => default_stream(),
        LEGACY_STREAM => Ok(context_unchecked()?.legacy_stream()),
        PER_THREAD_STREAM => Ok(context_unchecked()?.per_thread_stream()),
        _ => platform().and_then(|_| handle.get()),
    }
}

/// The stream of a call that names none.
pub fn default_stream() -> Result<Arc<Stream>> {
    let context = context_unchecked()?;
    Ok(if Call::current().per_thread {
        context.per_thread_stream()
    } else {
        context.legacy_stream()
    })
}

arg!(|raw: i32| -> &'static Device { platform()?.device(raw) });
arg!(|raw: Handle<Stream>| -> Arc<Stream> { stream(raw) });
// A null context is the current one.
arg!(|raw: Handle<Context>| -> Arc<Context> {
    if raw.0 == 0 {
        context_unchecked()
    } else {
        Ok(raw.find().ok_or(Status::DeviceUninitialized)?)
    }
});
