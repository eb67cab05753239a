//! Leaves `.ftz` to the processor, in a kernel that has no use for subnormals.
//!
//! Flushing by hand takes several times as long as the arithmetic. x86 has a mode that reads
//! subnormals as zero and flushes results by a GPU's rule, but it holds for every float operation.
//! So it is used only if each form in the kernel gives the same bits in that mode, as is usual with
//! `-use_fast_math`. The forms that then need no flushing get the note `.moded` on their result:
//! they are evaluated as before, and expanded as if they had no `.ftz`.

use cranelift_entity::PrimaryMap;
use rouge_ptx::Type;

use crate::ir::{Atomic, Collective, Function, Inst, Op, Routine, RoutineData, Space};
use crate::isa::{Form, Name};

/// What the mode does to a form's expansion.
#[derive(Clone, Copy, PartialEq)]
enum Effect {
    None,
    /// It does the form's flushing, unless an operand has these bits, less the sign: compilers drop
    /// a product with one, and a sum with zero.
    Helps {
        unless: Option<u64>,
    },
    Breaks,
}

fn effect(name: &str) -> Effect {
    let Ok(form) = Form::decode(name) else { return Effect::Breaks };
    let (signature, name) = (form.signature(), Name::new(name));
    let has = |ty| signature.sources.contains(&ty) || signature.results.contains(&ty);
    let directed = ["rz", "rm", "rp"].iter().any(|word| name.has(word));
    let from_single = signature.sources[0] == Type::F32;
    let helps =
        |unless| if name.notes.is_empty() { Effect::Helps { unless } } else { Effect::None };
    match name.opcode {
        "selp" | "copysign" | "tanh" => Effect::None,
        "cvt" if has(Type::F64) || (from_single && directed) => Effect::Breaks,
        "cvt" if from_single && name.has("ftz") => Effect::None,
        "cvt" if name.has("rmi") || name.has("rpi") || name.has("sat") || name.has("relu") => {
            if from_single || has(Type::Bf16) {
                Effect::Breaks
            } else {
                Effect::None
            }
        }
        "cvt" if has(Type::Bf16) && directed => Effect::Breaks,
        "cvt" => Effect::None,
        _ if has(Type::F64) || has(Type::Bf16) || has(Type::Bf16x2) || directed => Effect::Breaks,
        _ if !from_single && !name.has("f32") && !name.has("f32x2") => Effect::None,
        _ if !name.has("ftz") => Effect::Breaks,
        "add" | "sub" => helps(Some(0)),
        "mul" | "div" => helps(Some(1f32.to_bits().into())),
        "fma" | "mad" | "rcp" | "sqrt" | "rsqrt" | "setp" | "set" => helps(None),
        _ => Effect::None,
    }
}

/// Runs on thread IR, before its forms are annotated. If it returns true, the kernel's own code
/// must run with subnormals flushed, and the runtime's routines without.
pub fn run(func: &mut Function) -> bool {
    let effects: PrimaryMap<Routine, _> =
        func.routines.values().map(|it| effect(&it.name)).collect();
    let mut helped: Vec<(Inst, Routine)> = Vec::new();
    for &inst in func.reverse_postorder().iter().flat_map(|&block| &func[block].insts) {
        let constants = func[inst].args.iter().filter_map(|&arg| func.constant(arg));
        let mut sizes = constants.map(|bits| Some(bits & 0x7fff_ffff));
        match func[inst].op {
            Op::Pure(routine) => match effects[routine] {
                Effect::Breaks => return false,
                Effect::Helps { unless } if sizes.all(|size| size != unless) => {
                    helped.push((inst, routine))
                }
                _ => {}
            },
            // Only in global memory does `atom.add.f32` flush.
            Op::Atomic(Atomic::Combine { global, .. }, access) => {
                let flushes =
                    func.routines[global].name.ends_with(".f32") && access.space == Space::Global;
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
        let plain = &func.routines[routine];
        let moded = RoutineData { name: format!("{} _.moded", plain.name), ..plain.clone() };
        func[inst].op = Op::Pure(func.routine(moded));
    }
    !helped.is_empty()
}
