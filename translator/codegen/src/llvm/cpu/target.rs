//! The CPUs that LLVM compiles lane IR for.

use rouge_compiler::Target;

use crate::expand::Native;

/// A kind of CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cpu {
    pub(super) family: Family,
    /// Whether the code is for this very machine, and may use all its features.
    pub(super) is_host: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Family {
    /// The levels of x86-64.
    Sse2,
    Sse4,
    Avx2,
    Avx512,
    Neon,
    RiscV,
    Mips,
}

const X86: &str = "x86_64-unknown-linux-gnu";

impl Cpu {
    /// The machine that this runs on, if it is of a known kind.
    pub fn host() -> Option<Cpu> {
        #[cfg(target_arch = "x86_64")]
        let family = Some(x86_level());
        #[cfg(not(target_arch = "x86_64"))]
        let family = Cpu::named(std::env::consts::ARCH).map(|cpu| cpu.family);
        family.map(|family| Cpu { family, is_host: true })
    }

    /// Any CPU of an architecture, or of a level of x86-64 such as `x86-64-v3`.
    pub fn named(name: &str) -> Option<Cpu> {
        let family = match name {
            "x86_64" | "x86-64" => Family::Sse2,
            "x86-64-v2" => Family::Sse4,
            "x86-64-v3" => Family::Avx2,
            "x86-64-v4" => Family::Avx512,
            "aarch64" | "arm64" => Family::Neon,
            "riscv64" | "riscv64gc" | "riscv64gcv" => Family::RiscV,
            "mips64el" => Family::Mips,
            _ => return None,
        };
        Some(Cpu { family, is_host: false })
    }

    /// Its target triple, and LLVM's names for its processor and its extra features.
    pub(super) fn names(self) -> (&'static str, &'static str, &'static str) {
        match self.family {
            Family::Sse2 => (X86, "x86-64", ""),
            Family::Sse4 => (X86, "x86-64-v2", ""),
            Family::Avx2 => (X86, "x86-64-v3", ""),
            Family::Avx512 => (X86, "x86-64-v4", ""),
            Family::Neon => ("aarch64-unknown-linux-gnu", "generic", "+neon"),
            Family::RiscV => ("riscv64-unknown-linux-gnu", "generic-rv64", "+m,+a,+f,+d,+c,+v"),
            Family::Mips => ("mips64el-unknown-linux-gnuabi64", "mips64r2", ""),
        }
    }

    pub fn target(self, width: Option<u32>) -> Target {
        let (vector_bits, registers) = match self.family {
            Family::Sse2 | Family::Sse4 => (128, 16),
            Family::Avx2 => (256, 16),
            Family::Avx512 => (512, 32),
            Family::Neon | Family::RiscV | Family::Mips => (128, 32),
        };
        Target { vector_bits, registers, width, can_flush: false, is_llvm: true }
    }

    /// What LLVM compiles for it without calling a library.
    pub(crate) fn native(self) -> Native {
        use Family::*;
        Native {
            fma: matches!(self.family, Avx2 | Avx512 | Neon | RiscV),
            round: matches!(self.family, Sse4 | Avx2 | Avx512 | Neon),
            half: matches!(self.family, Avx2 | Avx512 | Neon),
            bit_counts: true,
            dot: true,
            multiply_high: !matches!(self.family, Avx2 | Avx512),
        }
    }

    /// Whether it has registers for masks, and instructions that take them.
    pub(super) fn has_mask_registers(self) -> bool {
        matches!(self.family, Family::Avx512 | Family::RiscV)
    }

    /// The size of a mask's lanes. Where there are no mask registers, LLVM packs a vector of
    /// `i1` into bytes whenever it leaves a block, so there they are kept as 32 bits.
    pub(super) fn mask_lane_bits(self) -> u32 {
        if self.has_mask_registers() { 1 } else { 32 }
    }
}

#[cfg(target_arch = "x86_64")]
fn x86_level() -> Family {
    macro_rules! has {
        ($($feature:tt),*) => { $(is_x86_feature_detected!($feature))&&* };
    }
    match () {
        () if has!("avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl") => Family::Avx512,
        () if has!("avx2", "fma", "f16c", "bmi2") => Family::Avx2,
        () if has!("sse4.2", "popcnt") => Family::Sse4,
        () => Family::Sse2,
    }
}
