//! The distance between the two address spaces.
//!
//! A *device address*, which is what a program is given, lies where the process has nothing mapped,
//! so the host faults on it. Its bytes are at the *host address* that is [`bias`] further on.
//! Kernels add the bias to every address, and so fault on one of the host's own.

use std::sync::LazyLock;

/// An address as a CUDA program has it.
pub type Address = u64;

/// The address space is divided into this many steps, of which the bias is a multiple.
const STEPS: u64 = 64;

#[inline]
pub(crate) fn bias() -> u64 {
    static BIAS: LazyLock<u64> = LazyLock::new(|| {
        // SAFETY: these calls only read the process's own state.
        let (heap, stack, program) = unsafe {
            (libc::sbrk(0) as u64, libc::getauxval(libc::AT_RANDOM), libc::getauxval(libc::AT_PHDR))
        };
        // A shared library lies among the mappings, and a sanitizer has its own `malloc`.
        let (mappings, allocated) =
            (libc::mmap as *const () as u64, &raw const *Box::new(0u8) as u64);
        choose(mappings, &[0, mappings, heap, stack, program, allocated])
    });
    *BIAS
}

/// The bias that keeps all of the host's `landmarks` furthest from each other's biased places, and
/// leaves room for the device addresses of `mappings`.
fn choose(mappings: u64, landmarks: &[u64]) -> u64 {
    let step = landmarks.iter().fold(0, |most, &it| it.max(most)).next_power_of_two() / STEPS;
    let clearance = |&bias: &u64| {
        let distances = |from: &u64| {
            let from = from.wrapping_add(bias) as i64;
            landmarks.iter().map(move |&to| from.abs_diff(to as i64))
        };
        landmarks.iter().flat_map(distances).min()
    };
    let biases =
        (STEPS / 4..STEPS - 4).map(|place| (mappings / step * step).wrapping_sub(place * step));
    biases.max_by_key(clearance).expect("there are candidates")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_clear_of_the_host_in_every_usual_layout() {
        let layouts = [
            ("x86-64", 47, [0x7f12, 0x5634, 0x7ffd]),
            ("an unlimited stack", 47, [0x1499, 0x55f0, 0x7ffe]),
            ("the legacy layout, not PIE", 47, [0x2b00, 0, 0x7fff]),
            ("AArch64", 48, [0xff80, 0xaaab, 0xffff]),
            ("AArch64 with 39 bits", 39, [0x7f, 0x55, 0x7f]),
        ];
        for (name, bits, places) in layouts {
            let landmarks @ [mappings, ..] = places.map(|place: u64| place << 32);
            let landmarks = [&[0], &landmarks[..]].concat();
            let bias = choose(mappings, &landmarks);
            let is_clear = |it: u64| landmarks.iter().all(|&to| it.abs_diff(to) > 1 << (bits - 4));
            assert!(mappings.wrapping_sub(bias) < 1 << bits, "{name}");
            assert!(landmarks.iter().all(|it| is_clear(it.wrapping_add(bias))), "{name}");
        }
    }
}
