//! The runtime API as kernels call it, and the work that they start (dynamic parallelism).
//!
//! A kernel cannot wait for its children, and is not promised that they run beside it. So they are
//! only noted while it runs, and then run one after another: first in the order of their launch,
//! which honours every stream and event, and then those of the tail stream. The parent is done
//! when the last of them is.

use std::collections::{HashMap, VecDeque};
use std::ffi::CStr;
use std::sync::Arc;

use parking_lot::Mutex;
use rouge_translator::DeviceCall::{self, *};
use rouge_translator::abi::PARAM_WINDOW;
use rouge_translator::runtime::Caller;

use super::function::Function;
use super::launch::{Launch, LaunchConfig};
use crate::allocation::{to_device, to_host};
use crate::arena::{Block, INTERNAL, Tracked, note_write};
use crate::attribute::{Attribute, RUNTIME_VERSION};
use crate::check;
use crate::settings::Limit;
use crate::transfer::{Pattern, Pitched, Side, Transfer};
use crate::{Address, Result, Status};

/// `cudaStreamTailLaunch`
const TAIL_STREAM: u64 = 3;
/// The handle of every stream and event that a kernel creates.
const ANY_HANDLE: u64 = 0x10;

pub(super) enum Child {
    Launch(Arc<Launch>),
    Transfer(Transfer),
}

pub(super) struct Children {
    parent: Arc<Function>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    ordinary: VecDeque<Child>,
    tail: VecDeque<Child>,
    /// The argument buffers that kernels are filling in.
    buffers: HashMap<Address, (Buffer, Option<Target>)>,
    last_errors: HashMap<Thread, Status>,
}

/// A `%ctaid` and a `%tid`.
type Thread = [[u32; 3]; 2];

type Buffer = (Tracked, Block);

/// A function pointer and a shape.
type Target = (u64, LaunchConfig);

impl Children {
    pub fn new(parent: &Arc<Function>) -> Children {
        Children { parent: parent.clone(), state: Mutex::default() }
    }

    /// Takes the next child to run, if there is one.
    pub fn pop(&self) -> Option<Child> {
        let mut state = self.state.lock();
        state.ordinary.pop_front().or_else(|| state.tail.pop_front())
    }

    /// Makes a call for one thread. Returns none if the function was declared with other
    /// parameters.
    pub fn call(&self, call: DeviceCall, caller: Caller, args: &[u64]) -> Option<u64> {
        let thread = [caller.ctaid, caller.tid];
        Some(self.perform(call, thread, args)?.unwrap_or_else(|error| {
            tracing::debug!("cuda{call} failed in `{}`: {error}", self.parent.kernel());
            self.state.lock().last_errors.insert(thread, error.status);
            let returns_pointer = matches!(call, GetParameterBuffer | GetParameterBufferV2);
            if returns_pointer { 0 } else { error.status as u64 }
        }))
    }

    fn perform(&self, call: DeviceCall, thread: Thread, args: &[u64]) -> Option<Result<u64>> {
        let context = self.parent.context();
        let code = |status: Option<Status>| Ok(status.map_or(0, |status| status as u64));
        let text = |text: fn(Status) -> &'static CStr, success: &'static CStr| {
            Some(Ok(to_device(
                Status::from_code(*args.first()? as u32).map_or(success, text).as_ptr(),
            )))
        };
        let rows = |address, pitch| Pitched::rows(address, pitch, Side::Internal);
        let transfer =
            |made: Result<Transfer>, stream| made.map(|it| self.push(Child::Transfer(it), stream));
        let invalid = || Status::InvalidValue.into();
        let done = match call {
            GetLastError => return Some(code(self.state.lock().last_errors.remove(&thread))),
            PeekAtLastError => {
                return Some(code(self.state.lock().last_errors.get(&thread).copied()));
            }
            GetErrorName => return text(Status::runtime_name, c"cudaSuccess"),
            GetErrorString => return text(Status::description, c"no error"),
            GetParameterBuffer => return words(args).map(|[_, size]| self.buffer(size, None)),
            GetParameterBufferV2 => {
                let [function, shape @ ..] = words::<6>(args)?;
                let size = self.function(function).map(|it| it.kernel().signature().size as u64);
                return Some(size.and_then(|it| self.buffer(it, Some((function, config(shape))))));
            }
            LaunchDevice => words::<8>(args).map(|[function, buffer, shape @ .., stream]| {
                self.launch(buffer, Some((function, config(shape))), stream)
            }),
            LaunchDeviceV2 => words(args).map(|[buffer, stream]| self.launch(buffer, None, stream)),
            MemcpyAsync => words(args).map(|[to, from, size, _, stream]| {
                transfer(Transfer::copy(rows(to, 0), rows(from, 0), [size, 1, 1]), stream)
            }),
            Memcpy2DAsync => {
                words(args).map(|[to, to_pitch, from, from_pitch, width, height, _, stream]| {
                    let (to, from) = (rows(to, to_pitch), rows(from, from_pitch));
                    transfer(Transfer::copy(to, from, [width, height, 1]), stream)
                })
            }
            MemsetAsync => words(args).map(|[to, value, size, stream]| {
                let pattern = Pattern::Byte(value as u8);
                transfer(Transfer::fill(rows(to, 0), pattern, [size, 1, 1]), stream)
            }),
            Memset2DAsync => words(args).map(|[to, pitch, value, width, height, stream]| {
                let pattern = Pattern::Byte(value as u8);
                transfer(Transfer::fill(rows(to, pitch), pattern, [width, height, 1]), stream)
            }),
            Malloc => words(args).map(|[out, size]| {
                let address =
                    context.heap.allocate(size, 256, context.limit(Limit::MallocHeapSize));
                store(out, address.ok_or(Status::MemoryAllocation)?)
            }),
            Free => words(args).map(|[address]| match address {
                0 => Ok(()),
                _ => context.heap.free(address).ok_or_else(invalid),
            }),
            StreamCreateWithFlags | EventCreateWithFlags => {
                words(args).map(|[out, _]| store(out, ANY_HANDLE))
            }
            StreamDestroy | StreamWaitEvent | EventDestroy | EventRecord | EventRecordWithFlags => {
                Some(Ok(()))
            }
            GetDevice => words(args).map(|[out]| store(out, context.device().ordinal())),
            GetDeviceCount => words(args).map(|[out]| store(out, context.device().count)),
            RuntimeGetVersion => words(args).map(|[out]| store(out, RUNTIME_VERSION)),
            DeviceGetCacheConfig => {
                words(args).map(|[out]| store(out, context.settings().cache_preference))
            }
            DeviceGetAttribute => words(args).map(|[out, code, _]| {
                store(
                    out,
                    Attribute::from_code(code as u32).ok_or_else(invalid)?.of(context.device()),
                )
            }),
            DeviceGetLimit => words(args).map(|[out, code]| {
                store(out, context.limit(Limit::from_code(code as u32).ok_or_else(invalid)?))
            }),
            FuncGetAttributes => {
                words(args).map(|[out, function]| store(out, self.function(function)?.attributes()))
            }
            OccupancyMaxActiveBlocksPerMultiprocessor
            | OccupancyMaxActiveBlocksPerMultiprocessorWithFlags => {
                args.first_chunk().map(|&[out, function, threads, shared]| {
                    store(out, self.function(function)?.occupancy(threads as u32, shared)?)
                })
            }
            GraphSetConditional | GraphLaunch => None,
        };
        done.map(|done| done.map(|()| 0))
    }

    /// The kernel that a pointer in the parent's code names.
    fn function(&self, pointer: u64) -> Result<Arc<Function>> {
        let id = self.parent.kernel().source.program.function_at(pointer);
        let module = self.parent.module()?;
        let kernel = id.and_then(|id| module.library().kernel_with(id));
        Ok(module.functions()[kernel.ok_or(Status::InvalidDeviceFunction)?.index].clone())
    }

    fn buffer(&self, size: u64, target: Option<Target>) -> Result<Address> {
        Status::InvalidValue.unless(size <= PARAM_WINDOW.into())?;
        let block = INTERNAL.allocate(size)?;
        let address = block.start();
        let tracked =
            Tracked::new("launch's argument buffer", address..address + size, Some(&block.mapping));
        self.state.lock().buffers.insert(address, ((tracked, block), target));
        Ok(address)
    }

    fn launch(&self, buffer: Address, target: Option<Target>, stream: u64) -> Result {
        let (block, noted) = self.state.lock().buffers.remove(&buffer).unzip();
        let (pointer, config) = target.or(noted.flatten()).ok_or(Status::InvalidValue)?;
        let function = self.function(pointer)?;
        let mut arguments = block.map(|(_, block)| block.read()).unwrap_or_default();
        arguments.truncate(function.kernel().signature().size);
        let launch = Launch::new(function, config, arguments)
            .inspect_err(|error| check::note_failure(check::Kind::Launch, error))?;
        self.push(Child::Launch(launch), stream);
        Ok(())
    }

    fn push(&self, child: Child, stream: u64) {
        let mut state = self.state.lock();
        if stream == TAIL_STREAM { &mut state.tail } else { &mut state.ordinary }.push_back(child);
    }
}

/// Decodes a grid and a block, each a `dim3` in two words, and the size of shared memory.
fn config([grid_xy, grid_z, block_xy, block_z, shared]: [u64; 5]) -> LaunchConfig {
    let dim3 = |xy: u64, z: u64| [xy as u32, (xy >> 32) as u32, z as u32];
    LaunchConfig {
        grid: dim3(grid_xy, grid_z),
        block: dim3(block_xy, block_z),
        dynamic_shared: (shared as u32).into(),
        cluster: None,
        cooperative: false,
    }
}

fn words<const N: usize>(args: &[u64]) -> Option<[u64; N]> {
    args.try_into().ok()
}

/// Stores a result where a kernel asked for it.
fn store<T>(address: Address, value: T) -> Result {
    Status::InvalidValue.unless(address != 0)?;
    // SAFETY: the kernel answers for its pointer. A fault is caught, and no lock is held.
    unsafe { (to_host(address) as *mut T).write_unaligned(value) };
    note_write(address, size_of::<T>() as u64, None);
    Ok(())
}
