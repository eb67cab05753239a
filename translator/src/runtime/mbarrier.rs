//! The mbarrier: a barrier in 8 bytes of shared memory, which counts arrivals and bytes.
//!
//! Its bits, from the lowest: 20 for the arrivals that are pending, 20 for those that each phase
//! expects, 23 for the bytes that are pending (which may be fewer than none), and 1 for the parity
//! of the phase. Only one worker ever touches it.

use super::Fault;
use super::effects::Request;

const COUNT_BITS: u32 = 20;
pub(crate) const COUNT_MASK: u64 = (1 << COUNT_BITS) - 1;
pub(crate) const PHASE_BIT: u32 = 63;
const BYTES_MASK: u64 = (1 << (PHASE_BIT - 2 * COUNT_BITS)) - 1;

fn pack(phase: u64, bytes: u64, expected: u64, pending: u64) -> u64 {
    phase << PHASE_BIT | bytes << (2 * COUNT_BITS) | expected << COUNT_BITS | pending
}

/// The state after some arrivals, of which `drops` will not come again, and a change in the bytes.
fn advance(state: u64, arrivals: u64, drops: u64, bytes: u64) -> u64 {
    let phase = state >> PHASE_BIT;
    let bytes = (state >> (2 * COUNT_BITS)).wrapping_add(bytes) & BYTES_MASK;
    let expected = (state >> COUNT_BITS).wrapping_sub(drops) & COUNT_MASK;
    match state.wrapping_sub(arrivals) & COUNT_MASK {
        0 if bytes == 0 => pack(phase ^ 1, 0, expected, expected),
        pending => pack(phase, bytes, expected, pending),
    }
}

pub(super) unsafe fn init(request: &Request, _: &mut [u64]) -> Result<(), Fault> {
    let (object, count) = (request.args[0] as *mut u64, request.args[1] & COUNT_MASK);
    // SAFETY: the kernel's addresses are its own business.
    unsafe { object.write_unaligned(pack(0, 0, count, count)) };
    Ok(())
}

pub(super) unsafe fn update(request: &Request, results: &mut [u64]) -> Result<(), Fault> {
    let (object, args) = (request.args[0] as *mut u64, request.args);
    // SAFETY: the kernel's addresses are its own business.
    unsafe {
        results[0] = object.read_unaligned();
        object.write_unaligned(advance(results[0], args[1], args[2], args[3]));
    }
    Ok(())
}
