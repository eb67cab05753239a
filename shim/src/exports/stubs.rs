//! The machine code of the exports, for each processor.
//!
//! A stub takes 16 bytes. It puts its index in a scratch register and jumps through its slot, and
//! leaves the arguments and the stack as they are.

use std::arch::{global_asm, naked_asm};

use super::{SLOTS, bind};

const STUB_SIZE: usize = 16;
/// The most bytes that [`jump_to`] returns.
pub const JUMP_SIZE: usize = 16;

unsafe extern "C" {
    static rouge_stubs: u8;
}

/// The address of the stub with this index.
pub fn address(index: usize) -> usize {
    (&raw const rouge_stubs).addr() + index * STUB_SIZE
}

/// Emits every stub, given the instructions of the one with the index `\index`.
macro_rules! stubs {
    ($($instruction:literal),*) => {
        global_asm!(
            r".macro rouge_export name, index",
            r".globl \name",
            r".type \name, %function",
            r"\name:",
            $($instruction,)*
            r".balign {size}",
            r".size \name, {size}",
            r".endm",
            r#".pushsection .text.rouge_stubs, "ax""#,
            r".balign {size}",
            r".globl rouge_stubs",
            r".hidden rouge_stubs",
            r"rouge_stubs:",
            include_str!(concat!(env!("OUT_DIR"), "/stubs.s")),
            r".popsection",
            slots = sym SLOTS,
            size = const STUB_SIZE,
        );
    };
}

#[cfg(target_arch = "x86_64")]
stubs!(r"mov r11d, \index", r"jmp qword ptr [rip + {slots} + 8 * \index]");

#[cfg(target_arch = "aarch64")]
stubs!(
    r"mov w17, #\index",
    r"adrp x16, {slots} + 8 * \index",
    r"ldr x16, [x16, :lo12:{slots} + 8 * \index]",
    r"br x16"
);

/// What every slot holds at first: saves the arguments, fills the slot, and goes where that leads.
/// No CUDA function takes more than two floating-point arguments.
#[unsafe(naked)]
pub unsafe extern "C" fn bind_and_jump() {
    #[cfg(target_arch = "x86_64")]
    naked_asm!(
        "push rdi; push rsi; push rdx; push rcx; push r8; push r9",
        "sub rsp, 24; movq [rsp], xmm0; movq [rsp + 8], xmm1",
        "mov edi, r11d; call {bind}",
        "movq xmm0, [rsp]; movq xmm1, [rsp + 8]; add rsp, 24",
        "pop r9; pop r8; pop rcx; pop rdx; pop rsi; pop rdi",
        "jmp rax",
        bind = sym bind,
    );
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        "stp x0, x1, [sp, #-96]!; stp x2, x3, [sp, #16]; stp x4, x5, [sp, #32]",
        "stp x6, x7, [sp, #48]; stp x8, x30, [sp, #64]; stp d0, d1, [sp, #80]",
        "mov w0, w17; bl {bind}; mov x16, x0",
        "ldp d0, d1, [sp, #80]; ldp x8, x30, [sp, #64]; ldp x6, x7, [sp, #48]",
        "ldp x4, x5, [sp, #32]; ldp x2, x3, [sp, #16]; ldp x0, x1, [sp], #96",
        "br x16",
        bind = sym bind,
    );
}

/// Code that jumps to `target` from anywhere, and changes no argument.
pub fn jump_to(target: usize) -> Vec<u8> {
    let target = target.to_le_bytes();
    if cfg!(target_arch = "x86_64") {
        // mov rax, target; jmp rax
        [&[0x48, 0xb8][..], &target, &[0xff, 0xe0]].concat()
    } else {
        // ldr x16, target; br x16
        [&0x5800_0050_u32.to_le_bytes()[..], &0xd61f_0200_u32.to_le_bytes(), &target].concat()
    }
}
