//! Intrinsics, written back as the PTX that they came from.

use rouge_ir::intrinsic::Modifier::{Bf16, Bf16x2, F16, F16x2, Rn};
use rouge_ir::intrinsic::{BarrierAction, Form, Opcode, Register, WideAccess};
use rouge_ir::{Access, Intrinsic, Space};
use rouge_isa::Semantics;

use super::inline::{assemble, operands};
use super::{calls, matrix, texture};
use crate::llvm::gpu::target::{Lowered, Unit};
use crate::llvm::syntax::{Operand, Ty, Writer};

pub fn lower(
    w: &mut Writer,
    unit: Unit,
    intrinsic: &Intrinsic,
    args: &[Operand],
    results: &[Ty],
) -> Lowered {
    // These intrinsics' last result says that they faulted. It is false: a GPU faults by itself.
    let without_fault = |values: Lowered| Some([values?, vec![Ty::I1.constant(0)]].concat());
    let text = match intrinsic {
        Intrinsic::Compute(form) => return Some(compute(w, form, args)),
        Intrinsic::Register(Register::Env) => format!("mov.u32 $0, %envreg{};", args[0].name),
        Intrinsic::Register(register) => format!("mov.u{} $0, {register};", results[0].bits()),
        Intrinsic::External(external) => {
            return without_fault(calls::call(w, unit, external, args));
        }
        Intrinsic::Copy => {
            let [to, from] = [0, 1].map(|at| w.cast("inttoptr", &args[at], Ty::POINTER));
            let name = format!("llvm.memcpy.p0.p0.{}", args[2].ty.suffix());
            w.call_void(&name, &[&to, &from, &args[2], &Ty::I1.constant(0)]);
            return Some(Vec::new());
        }
        Intrinsic::Wide(access) => wide(*access),
        Intrinsic::Texture(it) => return without_fault(texture::access(w, it, args, results)),
        Intrinsic::MatchAny | Intrinsic::MatchAll => {
            format!("{intrinsic}.sync.b{} $0, $2, $1;", args[1].ty.bits())
        }
        Intrinsic::Redux(redux) => format!("redux.sync.{redux} $0, $2, $1;"),
        Intrinsic::Matrix(instruction) => {
            let text = matrix::text(instruction, results.len(), &args[1..])?;
            return Some(assemble(w, &text, results, &args[1..], true));
        }
        // Only the pipeline for CPUs makes these.
        Intrinsic::CopyRow | Intrinsic::Translate | Intrinsic::MatrixBatch(_) => return None,
        Intrinsic::Barrier(action) => {
            let modifiers = match action {
                BarrierAction::Sync | BarrierAction::Arrive => action.to_string(),
                BarrierAction::Popc => "red.popc.u32".into(),
                BarrierAction::And | BarrierAction::Or => format!("red.{action}.pred"),
            };
            format!("barrier.{modifiers} {};", operands(0, results.len() + args.len()))
        }
    };
    Some(assemble(w, &text, results, args, true))
}

/// An arithmetic instruction. Its registers have their PTX sizes, and no fewer than 16 bits.
fn compute(w: &mut Writer, form: &Form, args: &[Operand]) -> Vec<Operand> {
    let semantics = Semantics::of(form);
    let bits =
        |ty: &rouge_ptx::Type| if *ty == rouge_ptx::Type::Pred { 1 } else { 8 * ty.size() as u32 };
    let register = |ty| if bits(ty) == 8 { 16 } else { bits(ty) };
    let signature = semantics.signature();
    let args: Vec<_> =
        args.iter().zip(&signature.sources).map(|(x, ty)| w.resize(x, register(ty))).collect();
    let types: Vec<_> = signature.results.iter().map(|ty| Ty::int(register(ty))).collect();
    let mnemonic = explicitly_rounded(form);
    // Only a comparison of single halves cannot have a second result.
    let is_single = types.len() == 1 || (form.opcode == Opcode::Setp && form.has_any(&[F16, Bf16]));
    let sources = operands(types.len(), args.len());
    let text = format!("{mnemonic} {}, {sources};", if is_single { "$0" } else { "$0|$1" });
    let results = assemble(w, &text, &types, &args, false);
    let widen = |(x, ty): (&Operand, _)| match bits(ty) {
        size @ (8 | 16) => {
            let exact = w.resize(x, size);
            w.resize(&exact, 32)
        }
        _ => x.clone(),
    };
    results.iter().zip(&signature.results).map(widen).collect()
}

/// Rouge has already fused what a GPU would. Naming the rounding stops it from fusing more.
fn explicitly_rounded(form: &Form) -> Form {
    let mut form = form.clone();
    if matches!(form.opcode, Opcode::Add | Opcode::Sub | Opcode::Mul | Opcode::Mad)
        && !form.is_rounded()
    {
        form.modifiers.insert(0, Rn);
    }
    form
}

/// An atomic read-modify-write. `form` is the one for global memory.
pub fn atomic(w: &mut Writer, form: &Form, access: Access, at: &Operand, x: &Operand) -> Operand {
    let space = match access.space {
        Space::Global => ".global",
        Space::Shared => ".shared",
        _ => "",
    };
    let flushing = if form.has_any(&[F16, F16x2, Bf16, Bf16x2]) { ".noftz" } else { "" };
    let [_, operation, ty] = form.modifiers[..] else { unreachable!("`{form}` is no atomic") };
    let text = format!("atom{space}.{operation}{flushing}.{ty} $0, [$1], $2;");
    let args = [w.cast("ptrtoint", at, Ty::I64), w.resize(x, 8 * u32::from(access.bytes))];
    let old = assemble(w, &text, &[args[1].ty], &args, true);
    w.resize(&old[0], x.ty.bits())
}

fn wide(access: WideAccess) -> String {
    let update = match access {
        WideAccess::Load => return "ld.volatile.v2.b64 {$0, $1}, [$2]; membar.gl;".into(),
        WideAccess::Store => return "membar.gl; st.volatile.v2.b64 [$0], {$1, $2};".into(),
        WideAccess::Exchange => "atom.exch.b128 x, [$2], x;",
        WideAccess::CompareExchange => "mov.b128 y, {$5, $6}; atom.cas.b128 x, [$2], x, y;",
    };
    format!(
        "{{ .reg .b128 x, y; mov.b128 x, {{$3, $4}}; membar.gl; {update} \
         membar.gl; mov.b128 {{$0, $1}}, x; }}"
    )
}
