//! The x86-64 code of the puppets. Wherever it gets to, it calls the stage for a [`Cue`] and obeys
//! that.

use crate::script::{EPILOGUE, PROLOGUE, STEP, STUBS, Script};

/// What to do next.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Cue {
    /// Where to jump.
    pub target: u64,
    /// The puppet to call there, or the result to return.
    pub operand: u64,
    /// The values of the frame that a call makes.
    pub values: u64,
}

/// Places in a step. gdb puts a breakpoint at its start, and one where a call returns while it is
/// stepping over that call.
pub const QUIET: u64 = 1;
pub const AFTER_CUE: u64 = 6;
pub const TRAP: u64 = 8;
pub const CALL: u64 = 11;
pub const AFTER_CALL: u64 = 13;

/// The stubs are a function that calls the stage, and one that the puppets are called from.
pub const BASE: u64 = 40;
/// That has a step too.
pub const BASE_STEP: u64 = STUBS - STEP;
/// Where a frame keeps the address of its values, from `rbp`.
pub const VALUES: i64 = -8;
pub const BREAKPOINT: u8 = 0xcc;

const PUSH_FRAME: [u8; 4] = [0x55, 0x48, 0x89, 0xe5]; // push rbp; mov rbp, rsp
const NOP: u8 = 0x90;

pub fn assemble(script: &Script, stage: u64) -> Vec<u8> {
    let mut code = Vec::from(PUSH_FRAME);
    code.extend([0x48, 0xb8].into_iter().chain(stage.to_le_bytes())); // mov rax, stage
    code.extend([0xff, 0xd0]); // call rax
    code.extend([0x48, 0x8b, 0x50, 8, 0x48, 0x8b, 0x70, 16]); // mov rdx, [rax + 8]; mov rsi, [rax + 16]
    code.extend([0x48, 0x8b, 0x00, 0x5d, 0xc3]); // mov rax, [rax]; pop rbp; ret
    code.resize(BASE as usize, NOP);
    code.extend(PUSH_FRAME);
    code.extend([0x31, 0xed]); // xor ebp, ebp: backtraces end here
    code.resize(BASE_STEP as usize, NOP);
    add_step(&mut code);
    for puppet in &script.puppets {
        code.extend(PUSH_FRAME);
        code.extend([0x56, 0x56]); // push rsi; push rsi
        add_cue(&mut code);
        code.resize((puppet.start + PROLOGUE) as usize, NOP);
        puppet.steps.iter().for_each(|_| add_step(&mut code));
        let end = code.len() + EPILOGUE as usize;
        code.extend([0x48, 0x89, 0xd0, 0x66, 0x48, 0x0f, 0x6e, 0xc2]); // mov rax, rdx; movq xmm0, rdx
        code.extend([0xc9, 0xc3]); // leave; ret
        code.resize(end, NOP);
    }
    code
}

fn add_step(code: &mut Vec<u8>) {
    code.push(NOP);
    add_cue(code);
    let back_from = |end: u64| QUIET.wrapping_sub(end) as u8;
    code.extend([BREAKPOINT, 0xeb, back_from(CALL)]); // int3; jmp QUIET
    code.extend([0xff, 0xd2, 0xeb, back_from(AFTER_CALL + 2), NOP]); // call rdx; jmp QUIET
}

fn add_cue(code: &mut Vec<u8>) {
    let distance = -(code.len() as i32 + 5);
    code.extend([0xe8].into_iter().chain(distance.to_le_bytes())); // call 0
    code.extend([0xff, 0xe0]); // jmp rax
}
