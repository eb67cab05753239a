//! Tells CPUs apart, so that cached code never meets an instruction that its CPU lacks.

use std::sync::LazyLock;

use super::Machine;

/// Names this CPU's features, for the key of code that was compiled for them.
pub fn fingerprint() -> &'static str {
    // Asking the CPU is slow in a virtual machine.
    static FINGERPRINT: LazyLock<String> = LazyLock::new(describe);
    &FINGERPRINT
}

fn describe() -> String {
    // Cranelift's list says what the operating system has enabled. LLVM may use more than that.
    let enabled: Vec<_> = Machine::host().into_iter().flat_map(Machine::features).collect();
    format!("{} {:x?} {}", std::env::consts::ARCH, feature_words(), enabled.join(" "))
}

#[cfg(target_arch = "x86_64")]
fn feature_words() -> [u32; 7] {
    let leaves = [(1, 0), (7, 0), (7, 1), (0x8000_0001, 0)];
    let [basic, extended, more, amd] =
        leaves.map(|(leaf, part)| std::arch::x86_64::__cpuid_count(leaf, part));
    [basic.ecx, extended.ebx, extended.ecx, extended.edx, more.eax, more.edx, amd.ecx]
}

#[cfg(not(target_arch = "x86_64"))]
fn feature_words() -> [libc::c_ulong; 2] {
    // SAFETY: it only reads what the kernel told the process at its start.
    [libc::AT_HWCAP, libc::AT_HWCAP2].map(|key| unsafe { libc::getauxval(key) })
}
