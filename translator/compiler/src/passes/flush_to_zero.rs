//! Leaves `.ftz` to the processor, in a kernel that has no use for subnormals.
//!
//! Flushing by hand takes several times as long as the arithmetic. x86 has a mode that reads
//! subnormals as zero and flushes results by a GPU's rule, but it holds for every float operation.
//! So it is used only if each form in the kernel gives the same bits in that mode, as is usual with
//! `-use_fast_math`. The forms that then need no flushing get [`Form::hardware_flushes`]:
//! they are evaluated as before, and expanded as if they had no `.ftz`.

use cranelift_entity::PrimaryMap;
use rouge_ir::intrinsic::Form;
use rouge_ir::intrinsic::Modifier::{F32, F32x2, Ftz, Relu, Rmi, Rpi, Sat};
use rouge_ir::intrinsic::Opcode::*;
use rouge_ir::{Atomic, Collective, Function, Inst, Op, Routine, Space};
use rouge_isa::Semantics;
use rouge_ptx::Type;

/// What the mode does to a form's expansion.
#[derive(Clone, Copy, PartialEq)]
enum Effect {
    None,
    /// It does the form's flushing.
    Helps,
    Breaks,
}

fn effect(form: &Form) -> Effect {
    let semantics = Semantics::of(form);
    let signature = semantics.signature();
    let has = |ty| signature.sources.contains(&ty) || signature.results.contains(&ty);
    let directed = form.is_directed();
    let from_single = signature.sources[0] == Type::F32;
    match form.opcode {
        Selp | Copysign | Tanh => Effect::None,
        Cvt if has(Type::F64) || (from_single && directed) => Effect::Breaks,
        Cvt if from_single && form.has(Ftz) => Effect::None,
        Cvt if form.has_any(&[Rmi, Rpi, Sat, Relu]) => match from_single || has(Type::Bf16) {
            true => Effect::Breaks,
            false => Effect::None,
        },
        Cvt if has(Type::Bf16) && directed => Effect::Breaks,
        Cvt => Effect::None,
        _ if has(Type::F64) || has(Type::Bf16) || has(Type::Bf16x2) || directed => Effect::Breaks,
        _ if !from_single && !form.has_any(&[F32, F32x2]) => Effect::None,
        _ if !form.has(Ftz) => Effect::Breaks,
        Add | Sub | Mul | Div | Fma | Mad | Rcp | Sqrt | Rsqrt | Setp | Set => Effect::Helps,
        _ => Effect::None,
    }
}

/// Runs on thread IR, before [`float_facts`](super::float_facts). If it returns true, the kernel's
/// own code must run with subnormals flushed, and the runtime's routines without.
pub fn run(func: &mut Function) -> bool {
    let effects: PrimaryMap<Routine, _> =
        func.routines.values().map(|it| it.form().map_or(Effect::Breaks, effect)).collect();
    let mut helped: Vec<(Inst, Routine)> = Vec::new();
    for &inst in func.reverse_postorder().iter().flat_map(|&block| &func[block].insts) {
        match func[inst].op {
            Op::Pure(routine) => match effects[routine] {
                Effect::Breaks => return false,
                Effect::Helps => helped.push((inst, routine)),
                Effect::None => {}
            },
            // Only in global memory does `atom.add.f32` flush.
            Op::Atomic(Atomic::Combine { global, .. }, access) => {
                let flushes = func.form(global).is_some_and(|form| form.has(F32))
                    && access.space == Space::Global;
                if effects[global] == Effect::Breaks && !flushes {
                    return false;
                }
            }
            Op::Warp(Collective::Aligned(_)) => return false,
            op if op.reads_floats() => return false,
            _ => {}
        }
    }
    for &(inst, routine) in &helped {
        func[inst].op = Op::Pure(func.refine(routine, |form| form.hardware_flushes = true));
    }
    !helped.is_empty()
}
