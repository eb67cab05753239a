//! What the runtime does for one thread: the functions that a GPU's driver provides, the special
//! registers that only the device knows, and the memory operations that the IR lacks.
//!
//! Every address is a host address. A routine that can fail has a last result, a predicate, that
//! says so.

use std::ffi::CStr;
use std::sync::{Mutex, PoisonError};

use super::{Block, Fault, FaultKind, Host, mbarrier, printf};
use crate::ir::RoutineData;

/// The routines that stand for no function, each with `(arguments) -> results`.
pub(crate) mod names {
    /// `() -> b64`: cycles, which on a CPU are nanoseconds.
    pub const CLOCK: &str = "%clock64";
    /// `() -> b64`: nanoseconds.
    pub const TIMER: &str = "%globaltimer";
    /// `(index) -> b32`.
    pub const ENVREG: &str = "%envreg";
    /// `() -> b64`.
    pub const GRIDID: &str = "%gridid";
    /// `() -> b64`.
    pub const CURRENT_GRAPH: &str = "%current_graph_exec";
    /// `() -> b32`.
    pub const SMID: &str = "%smid";
    /// `() -> b32`.
    pub const NSMID: &str = "%nsmid";
    /// `(to, from, bytes) -> ()`.
    pub const COPY: &str = "cp.bytes";
    /// `(address) -> low, high`.
    pub const LOAD_128: &str = "ld.b128";
    /// `(address, low, high) -> ()`.
    pub const STORE_128: &str = "st.b128";
    /// `(address, low, high) -> the old low, high`.
    pub const EXCHANGE_128: &str = "atom.exch.b128";
    /// `(address, the expected low, high, the new low, high) -> the old low, high`.
    pub const COMPARE_EXCHANGE_128: &str = "atom.cas.b128";
    /// `(address, count) -> ()`.
    pub const MBARRIER_INIT: &str = "mbarrier.init";
    /// `(address, arrivals, drops, bytes) -> the old state`.
    pub const MBARRIER_UPDATE: &str = "mbarrier.update";
}

/// One thread's call of a routine.
pub(super) struct Request<'a> {
    pub block: &'a Block<'a>,
    pub routine: &'a RoutineData,
    pub thread: u32,
    pub args: &'a [u64],
}

impl Request<'_> {
    fn host(&self) -> &dyn Host {
        self.block.launch.host
    }
}

/// It is unsafe because it uses whatever addresses it is given.
pub(super) type Effect = unsafe fn(&Request, &mut [u64]) -> Result<(), Fault>;

/// A function that programs declare `.extern`: its name, the sizes of its results and its
/// parameters, and what it does.
type External = (&'static str, &'static [u64], &'static [u64], Effect);

const EXTERNALS: [External; 6] = [
    ("vprintf", &[4], &[8, 8], vprintf),
    ("__assertfail", &[], &[8, 8, 4, 8, 8], assertion_failed),
    ("malloc", &[8], &[8], malloc),
    ("__nv_aligned_device_malloc", &[8], &[8, 8], malloc),
    ("__nv_aligned_device_malloc_impl", &[8], &[8, 8], malloc),
    ("free", &[], &[8], free),
];

/// What `malloc` aligns to.
const MALLOC_ALIGN: u64 = 16;

fn is_device_function(name: &str) -> bool {
    name.starts_with("cuda") || name.starts_with("__cuda")
}

/// Says why a function with no body, whose results and parameters have these sizes, cannot be
/// called.
pub(crate) fn check_external(name: &str, results: &[u64], params: &[u64]) -> Result<(), String> {
    match EXTERNALS.iter().find(|external| external.0 == name) {
        Some(external) if (external.1, external.2) == (results, params) => Ok(()),
        Some(_) => Err(format!("`{name}` is declared with the wrong parameters")),
        None if is_device_function(name) => Ok(()),
        None => Err(format!("`{name}` has no definition")),
    }
}

pub(super) fn named(name: &str) -> Option<Effect> {
    Some(match name {
        names::CLOCK | names::TIMER => |request, out| give(out, request.host().nanoseconds()),
        names::ENVREG => |request, out| give(out, request.host().envreg(request.args[0] as u32)),
        names::GRIDID => |request, out| give(out, request.host().grid_id()),
        names::CURRENT_GRAPH => |request, out| give(out, request.host().current_graph()),
        names::SMID => multiprocessor,
        names::NSMID => |request, out| give(out, request.host().multiprocessors()),
        names::COPY => copy,
        names::LOAD_128 | names::STORE_128 | names::EXCHANGE_128 | names::COMPARE_EXCHANGE_128 => {
            access_128
        }
        names::MBARRIER_INIT => mbarrier::init,
        names::MBARRIER_UPDATE => mbarrier::update,
        _ if is_device_function(name) => ask_host,
        _ => EXTERNALS.iter().find(|external| external.0 == name)?.3,
    })
}

fn give(results: &mut [u64], value: impl Into<u64>) -> Result<(), Fault> {
    results[0] = value.into();
    Ok(())
}

/// The host is not told of the result that means failure.
fn ask_host(request: &Request, results: &mut [u64]) -> Result<(), Fault> {
    let (caller, count) = (request.block.caller(request.thread), results.len() - 1);
    let results = &mut results[..count];
    request.host().call(request.routine, caller, request.args, results)?;
    results.iter_mut().zip(&request.routine.results).for_each(|(value, ty)| *value &= ty.ones());
    Ok(())
}

/// Blocks are dealt to the multiprocessors in turn.
fn multiprocessor(request: &Request, results: &mut [u64]) -> Result<(), Fault> {
    let context = &request.block.context;
    let ([x, y, z], [width, height, _]) =
        (context.ctaid.map(u64::from), context.nctaid.map(u64::from));
    give(results, (x + width * (y + height * z)) % u64::from(request.host().multiprocessors()))
}

unsafe fn vprintf(request: &Request, results: &mut [u64]) -> Result<(), Fault> {
    let (format, args) = (request.args[0], request.args[1]);
    if format == 0 {
        return give(results, u32::MAX);
    }
    // SAFETY: the kernel passes a string, and the arguments that it names.
    let (text, count) = unsafe { printf::format(string(format).to_bytes(), args as *const u8) };
    request.host().print(&text);
    give(results, count)
}

unsafe fn assertion_failed(request: &Request, _: &mut [u64]) -> Result<(), Fault> {
    let (args, caller) = (request.args, request.block.caller(request.thread));
    // SAFETY: the kernel passes strings.
    let [condition, file, function] =
        [0, 1, 3].map(|at| unsafe { string(args[at]) }.to_string_lossy());
    let [block, thread] = [caller.ctaid, caller.tid].map(|[x, y, z]| format!("[{x},{y},{z}]"));
    let line = args[2];
    request.host().report_assertion(&format!(
        "{file}:{line}: {function}: block: {block}, thread: {thread} \
         Assertion `{condition}` failed."
    ));
    Err(Fault::new(
        FaultKind::Assert,
        format!("the assertion `{condition}` at {file}:{line} failed"),
    ))
}

/// # Safety
/// The address is null, or that of a string that outlives the result.
pub(super) unsafe fn string<'a>(address: u64) -> &'a CStr {
    // SAFETY: the caller's promise.
    if address == 0 { c"(null)" } else { unsafe { CStr::from_ptr(address as *const _) } }
}

fn malloc(request: &Request, results: &mut [u64]) -> Result<(), Fault> {
    let align = request.args.get(1).copied().unwrap_or(MALLOC_ALIGN);
    let allocate = || request.host().malloc(request.args[0], align.max(MALLOC_ALIGN));
    give(results, if align.is_power_of_two() { allocate() } else { 0 })
}

fn free(request: &Request, _: &mut [u64]) -> Result<(), Fault> {
    match request.args[0] {
        0 => Ok(()),
        address => request.host().free(address),
    }
}

unsafe fn copy(request: &Request, _: &mut [u64]) -> Result<(), Fault> {
    let (to, from, size) =
        (request.args[0] as *mut u8, request.args[1] as *const u8, request.args[2]);
    // SAFETY: the kernel's addresses are its own business.
    unsafe { to.copy_from(from, size as usize) };
    Ok(())
}

/// Loads, replaces or compares and replaces 16 bytes, as the number of arguments says. Few hosts
/// have such atomics, so these keep out of each other's way with locks.
unsafe fn access_128(request: &Request, results: &mut [u64]) -> Result<(), Fault> {
    #[repr(align(64))]
    struct Stripe(Mutex<()>);
    static STRIPES: [Stripe; 64] = [const { Stripe(Mutex::new(())) }; 64];

    let (address, operands) = (request.args[0], &request.args[1..]);
    let halves = [address, address + 8].map(|half| half as *mut u64);
    // SAFETY: the kernel's addresses are its own business.
    let read = || halves.map(|half| unsafe { half.read_volatile() });
    // A bad address must fault before the lock is held.
    read();
    let stripe = &STRIPES[(address / 16) as usize % STRIPES.len()];
    let _held = stripe.0.lock().unwrap_or_else(PoisonError::into_inner);
    let old = read();
    if let Some((expected, new)) = operands.split_last_chunk::<2>()
        && (expected.is_empty() || expected == old)
    {
        // SAFETY: as above.
        halves.iter().zip(new).for_each(|(half, &value)| unsafe { half.write_volatile(value) });
    }
    results.iter_mut().zip(old).for_each(|(result, half)| *result = half);
    Ok(())
}
