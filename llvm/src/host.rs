//! Tells CPUs apart by their features.

/// The features of a CPU, in the words in which it gives them.
pub type Features = Vec<u64>;

/// Those of the CPU that this process sees, which under an emulator is not the machine's.
#[cfg(target_arch = "x86_64")]
pub fn features() -> Features {
    let leaves = [(1, 0), (7, 0), (7, 1), (0x8000_0001, 0)];
    let [basic, extended, more, amd] =
        leaves.map(|(leaf, part)| std::arch::x86_64::__cpuid_count(leaf, part));
    let words = [basic.ecx, extended.ebx, extended.ecx, extended.edx, more.eax, more.edx, amd.ecx];
    words.map(u64::from).into()
}

/// Those of the CPU that this process sees, which under an emulator is not the machine's.
#[cfg(not(target_arch = "x86_64"))]
pub fn features() -> Features {
    // SAFETY: it only reads what the kernel told the process at its start.
    [libc::AT_HWCAP, libc::AT_HWCAP2].map(|key| unsafe { libc::getauxval(key) }).into()
}
