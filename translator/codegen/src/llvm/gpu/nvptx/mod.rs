//! NVIDIA's GPUs.
//!
//! An instruction on floats goes back out as inline PTX under its own name, so that it gives the
//! hardware's bits and LLVM can neither fold nor fuse it. Integer arithmetic is left to LLVM.

mod calls;
mod inline;
mod intrinsic;
mod matrix;
mod module;
mod texture;

use rouge_ir::abi::BARRIERS;
use rouge_ir::intrinsic::{Form, Modifier, Opcode};
use rouge_ir::{Atomic, Collective, Function, InstData, Op, Special};
use rouge_ptx::{Module, VariableId};

use self::inline::assemble;
pub use self::module::{annotations, processor, restore_header};
pub use self::texture::define_reference;
use super::target::{Lowered, SHARED, Unit, Vendor};
use crate::llvm::body::Body;
use crate::llvm::syntax::{Operand, Ty, Writer};

pub const PARAMETER_POINTER: Ty = Ty::pointer(101);

pub struct Nvptx;

impl Vendor for Nvptx {
    /// Atomic minima and maxima of halves exist only for whole vectors, and thread IR takes each
    /// element by itself. A bulk sum keeps subnormals, which an atomic one in global memory flushes.
    /// Inline assembly has no operand of 8 bits, which a pair of fp4 is.
    fn is_native(&self, form: &Form) -> bool {
        match form.opcode {
            Opcode::Atom if form.has(Modifier::Shared) && form.has(Modifier::F32) => false,
            Opcode::Cvt if form.has(Modifier::E2m1x2) => false,
            Opcode::Atom => !form.has_any(&[Modifier::Min, Modifier::Max]),
            Opcode::Selp => false,
            _ => form
                .modifiers
                .iter()
                .any(|&it| rouge_isa::Ty::of(it).is_some_and(|ty| ty.format().is_some())),
        }
    }

    /// Thread IR drops `griddepcontrol`, so a kernel that is launched early must wait at once.
    fn prologue(&self, w: &mut Writer, module: &Module) {
        if module.target.sm >= 90 {
            assemble(w, "griddepcontrol.wait;", &[], &[], true);
        }
    }

    fn inst(
        &self,
        body: &mut Body,
        unit: Unit,
        inst: &InstData,
        pointer: Option<&Operand>,
    ) -> Lowered {
        let func = body.func;
        let mut args: Vec<_> = inst.args.iter().map(|&arg| body.int(arg)).collect();
        let results: Vec<_> = inst.results.iter().map(|&result| body.int_type(result)).collect();
        let w = &mut *body.w;
        let text = match inst.op {
            Op::Barrier(_) if func.constant(inst.args[1]) == Some(0) => {
                // A thread count of zero means that the instruction has none.
                args.remove(1);
                return intrinsic::lower(w, unit, func.intrinsic(inst.op)?, &args, &results);
            }
            op if let Some(it) = func.intrinsic(op) => {
                return intrinsic::lower(w, unit, it, &args, &results);
            }
            Op::Atomic(Atomic::Combine { global, .. }, access) => {
                let form = func.form(global)?;
                return Some(vec![intrinsic::atomic(w, form, access, pointer?, &args[1])]);
            }
            Op::Symbol(reference) => {
                let name = &unit.program.module()[VariableId(reference)].name;
                format!("mov.u64 $0, {};", inline::escape(name))
            }
            Op::Special(special) => {
                let text = format!("mov.u32 $0, %{};", register(special)?);
                return Some(assemble(w, &text, &results, &[], false));
            }
            Op::Fence => "membar.sys;".into(),
            Op::Sync => format!("barrier.sync {};", free_barrier(func)?),
            Op::ActiveMask => "activemask.b32 $0;".into(),
            Op::Warp(Collective::Sync) => "bar.warp.sync $0;".into(),
            Op::Warp(Collective::Shuffle) => "shfl.sync.idx.b32 $0, $2, $3, 31, $1;".into(),
            Op::Warp(Collective::Ballot) => "vote.sync.ballot.b32 $0, $2, $1;".into(),
            _ => return None,
        };
        Some(assemble(w, &text, &results, &args, true))
    }

    /// GPUs before sm_70 have no `fence`.
    fn fence(&self, w: &mut Writer, within_block: bool) {
        let scope = if within_block { "cta" } else { "gl" };
        assemble(w, &format!("membar.{scope};"), &[], &[], true);
    }
}

/// One of the areas of shared memory that the driver keeps for CUDA's headers.
pub fn reserved_shared(w: &mut Writer, index: usize) -> Operand {
    let text = format!("mov.u32 $0, %reserved_smem_offset_{index};");
    let offset = assemble(w, &text, &[Ty::I32], &[], false);
    w.cast("inttoptr", &offset[0], Ty::pointer(SHARED))
}

/// The start of a kernel's parameters, which lie together as they do in thread IR. LLVM must not
/// see the first one being indexed, or it would copy that to the stack.
pub fn parameters(w: &mut Writer, kernel: &rouge_ptx::Function) -> Operand {
    let text = format!("mov.u64 $0, {}_param_0;", inline::escape(&kernel.name));
    let start = assemble(w, &text, &[Ty::I64], &[], false);
    w.cast("inttoptr", &start[0], PARAMETER_POINTER)
}

/// The generic address of a [`PARAMETER_POINTER`], which not every LLVM can take.
pub fn generic_parameter(w: &mut Writer, pointer: &Operand) -> Operand {
    let offset = w.cast("ptrtoint", pointer, Ty::I64);
    assemble(w, "cvta.param.u64 $0, $1;", &[Ty::I64], &[offset], false).remove(0)
}

fn register(special: Special) -> Option<String> {
    let (name, axis) = match special {
        Special::Tid(axis) => ("tid", axis),
        Special::Ntid(axis) => ("ntid", axis),
        Special::Ctaid(axis) => ("ctaid", axis),
        Special::Nctaid(axis) => ("nctaid", axis),
        Special::DynamicSharedSize => return Some("dynamic_smem_size".into()),
        _ => return None,
    };
    Some(format!("{name}.{}", char::from(b'x' + axis)))
}

/// The lowest barrier that is never used with a count.
fn free_barrier(func: &Function) -> Option<u64> {
    let counted = func.insts.values().filter(|inst| matches!(inst.op, Op::Barrier(_)));
    let taken: Vec<_> = counted.filter_map(|inst| func.constant(inst.args[0])).collect();
    (0..BARRIERS as u64).find(|id| !taken.contains(id))
}
