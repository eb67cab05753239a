//! The processor's mode in which subnormals are zeros, for code whose layout
//! [asks for it](crate::abi::Layout::flushes).
//!
//! Rust assumes the default mode. So the switch is made right round the call of compiled code, and
//! undone first thing in its callbacks.

/// Runs `run` in the default mode or in the flushing one, and then goes over to the other.
#[inline]
pub(super) fn with_flushing<T>(flushing: bool, run: impl FnOnce() -> T) -> T {
    set(flushing);
    let result = run();
    set(!flushing);
    result
}

#[cfg(target_arch = "x86_64")]
#[inline]
fn set(flushing: bool) {
    const EXCEPTIONS_MASKED: u32 = 0x1f80;
    const FLUSH_RESULTS_AND_OPERANDS: u32 = 0x8040;
    let mxcsr = EXCEPTIONS_MASKED | if flushing { FLUSH_RESULTS_AND_OPERANDS } else { 0 };
    // SAFETY: it reads a valid mode from a live variable. No Rust arithmetic runs while flushing.
    unsafe { std::arch::asm!("ldmxcsr [{}]", in(reg) &mxcsr, options(nostack)) };
}

/// Other processors flush by other rules, so no code for them asks for it.
#[cfg(not(target_arch = "x86_64"))]
fn set(_flushing: bool) {}
