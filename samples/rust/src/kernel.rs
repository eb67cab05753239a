//! A kernel in Rust. `build-kernel` compiles it to PTX.

#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

mod collatz;

use core::arch::nvptx::{_block_dim_x, _block_idx_x, _thread_idx_x};

/// # Safety
///
/// `steps` must have room for `n` numbers.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn collatz(steps: *mut u32, n: u32) {
    // SAFETY: these only read special registers.
    let i = unsafe { _block_idx_x() * _block_dim_x() + _thread_idx_x() };
    if i < n {
        // SAFETY: `i` is within the array, and no other thread has the same one.
        unsafe { steps.add(i as usize).write(collatz::steps(u64::from(i) + 1)) };
    }
}
