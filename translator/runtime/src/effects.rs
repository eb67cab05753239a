//! What the runtime does for one thread: the functions that a GPU's driver provides, the special
//! registers that only the device knows, and the memory operations that the IR lacks.

use std::sync::atomic::Ordering::SeqCst;

use portable_atomic::AtomicU128;
use rouge_ir::abi::Context;
use rouge_ir::intrinsic::{External, Library, Register, WideAccess};
use rouge_ir::tensor_map::LINE;

use crate::memory::Memory;
use crate::printf::{self, string};
use crate::{Caller, Fault, FaultKind, Host};

/// What `malloc` aligns to.
const MALLOC_ALIGN: u64 = 16;

/// `index` is the number of an `%envreg`.
pub(crate) fn read(register: Register, index: u32, host: &dyn Host, context: &Context) -> u64 {
    match register {
        Register::Clock | Register::Timer => host.nanoseconds(),
        Register::Env => host.envreg(index).into(),
        Register::GridId => host.grid_id(),
        Register::CurrentGraph => host.current_graph(),
        Register::SmCount => host.multiprocessors().into(),
        Register::ClusterWidth => context.cluster[0].into(),
        Register::ClusterHeight => context.cluster[1].into(),
        Register::ClusterDepth => context.cluster[2].into(),
        Register::ClusterRank => context.cluster_rank().into(),
        Register::SharedWindow => context.device_address(context.shared),
        // Blocks are dealt to the multiprocessors in turn.
        Register::SmId => {
            let ([x, y, z], [width, height, _]) =
                (context.ctaid.map(u64::from), context.nctaid.map(u64::from));
            (x + width * (y + height * z)) % u64::from(host.multiprocessors())
        }
    }
}

/// Calls a function of the driver's, and gives its result if it has one.
///
/// # Safety
/// The addresses in `args` must be [valid or trapped](crate#kernel-addresses).
pub(crate) unsafe fn call(
    external: &External,
    memory: &mut Memory,
    caller: Caller,
    args: &[u64],
) -> Result<u64, Fault> {
    let host = memory.launch.host;
    match external.function {
        Library::Printf if args[0] == 0 => Ok(u32::MAX.into()),
        Library::Printf => {
            // SAFETY: the caller vouches for the format, and for the values that it asks for.
            let (text, count) = unsafe { printf::format(memory, args[0], args[1]) };
            host.print(&text);
            Ok(count.into())
        }
        // SAFETY: the caller vouches for the addresses in `args`.
        Library::AssertFail => Err(unsafe { assertion_failed(memory, caller, args) }),
        Library::Malloc => match args.get(1).copied().unwrap_or(MALLOC_ALIGN) {
            align if align.is_power_of_two() => Ok(host.malloc(args[0], align.max(MALLOC_ALIGN))),
            _ => Ok(0),
        },
        Library::Free if args[0] == 0 => Ok(0),
        Library::Free => host.free(args[0]).map(|()| 0),
        Library::Device(call) => host.call(call, caller, args),
        Library::Unsupported => Err(Fault::new(
            FaultKind::Unsupported,
            format!("`{}` is not supported", external.symbol),
        )),
    }
}

/// # Safety
/// As for [`call`].
unsafe fn assertion_failed(memory: &mut Memory, caller: Caller, args: &[u64]) -> Fault {
    // SAFETY: `__assertfail` takes strings here, and the caller vouches for their addresses.
    let [condition, file, function] =
        [0, 1, 3].map(|at| unsafe { string(memory, args[at]) }.to_string_lossy());
    let [block, thread] = [caller.ctaid, caller.tid].map(|[x, y, z]| format!("[{x},{y},{z}]"));
    let line = args[2];
    memory.launch.host.report_assertion(&format!(
        "{file}:{line}: {function}: block: {block}, thread: {thread} \
         Assertion `{condition}` failed."
    ));
    Fault::new(FaultKind::Assert, format!("the assertion `{condition}` at {file}:{line} failed"))
}

/// # Safety
/// The address `args[0]` must be aligned, and [valid or trapped](crate#kernel-addresses).
pub(crate) unsafe fn access_wide(access: WideAccess, args: &[u64], results: &mut [u64]) {
    // SAFETY: the caller vouches for the address and its alignment.
    let cell = unsafe { AtomicU128::from_ptr(args[0] as *mut u128) };
    let operand = |at: usize| u128::from(args[at]) | u128::from(args[at + 1]) << 64;
    let old = match access {
        WideAccess::Load => cell.load(SeqCst),
        WideAccess::Store | WideAccess::Exchange => cell.swap(operand(1), SeqCst),
        WideAccess::CompareExchange => {
            cell.compare_exchange(operand(1), operand(3), SeqCst, SeqCst).unwrap_or_else(|old| old)
        }
    };
    results.iter_mut().zip([old, old >> 64]).for_each(|(result, half)| *result = half as u64);
}

/// [`Intrinsic::CopyRow`](rouge_ir::Intrinsic::CopyRow).
///
/// # Safety
/// Both rows must be [valid or trapped](crate#kernel-addresses).
pub(crate) unsafe fn copy_row([to, from, bytes, flips, rounds]: [u64; 5]) {
    let to_tf32 = |bits: u32| match f32::from_bits(bits).is_nan() {
        true => 0x7fff_e000,
        false => (bits + 0xfff + (bits >> 13 & 1)) & !0x1fff,
    };
    for offset in (0..bytes).step_by(LINE as usize) {
        // SAFETY: the caller vouches for the rows, and a swizzle keeps a line within its own.
        unsafe {
            let line = ((from + offset) as *const [u32; 4]).read_unaligned();
            let line = if rounds == 0 { line } else { line.map(to_tf32) };
            ((to + (offset ^ flips)) as *mut [u32; 4]).write_unaligned(line);
        }
    }
}
