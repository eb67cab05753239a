//! Code that is compiled twice: for the kernel, and for the host that checks it.

/// The `3n + 1` steps that take `start` down to 1.
pub fn steps(start: u64) -> u32 {
    let next = |&n: &u64| (n > 1).then(|| if n % 2 == 0 { n / 2 } else { 3 * n + 1 });
    core::iter::successors(Some(start), next).count() as u32 - 1
}
