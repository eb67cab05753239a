//! NVIDIA's GPUs.
//!
//! An instruction on floats goes back out as inline PTX under its own name, so that it gives the
//! hardware's bits and LLVM can neither fold nor fuse it. Integer arithmetic is left to LLVM.

mod calls;
mod inline;
mod matrix;
mod module;
mod texture;
mod updates;

use rouge_ptx::{Module, VariableId};

use self::inline::{assemble, operands};
pub use self::module::{annotations, processor, restore_header};
pub use self::texture::define_reference;
use super::{SHARED, Spelled, Unit, Vendor};
use crate::backend::llvm::body::Body;
use crate::backend::llvm::syntax::{Operand, Ty, Writer};
use crate::ir::{Atomic, Collective, Function, InstData, Op, Space, Special};
use crate::isa::Form;
use crate::runtime::{BARRIERS, names};

pub const PARAMETER_POINTER: Ty = Ty::pointer(101);

pub struct Nvptx;

impl Vendor for Nvptx {
    fn keeps(&self, form: &str) -> bool {
        let is_float =
            |word: &str| ["f16", "f32", "f64", "e4m3", "e5m2"].iter().any(|ty| word.contains(ty));
        !form.starts_with("selp") && form.split('.').any(is_float)
    }

    /// Thread IR drops `griddepcontrol`, so a kernel that is launched early must wait at once.
    fn begin(&self, w: &mut Writer, module: &Module) {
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
    ) -> Spelled {
        let func = body.func;
        let mut args: Vec<_> = inst.args.iter().map(|&arg| body.int(arg)).collect();
        let results: Vec<_> = inst.results.iter().map(|&result| body.int_type(result)).collect();
        let (w, name) = (&mut *body.w, |routine| func.routines[routine].name.as_str());
        let text = match inst.op {
            Op::Pure(routine) => return compute(w, name(routine), &args),
            Op::Atomic(Atomic::Combine { global, .. }, access) => {
                return Some(vec![combine(
                    w,
                    name(global),
                    access.space,
                    access.bytes,
                    pointer?,
                    &args[1],
                )]);
            }
            Op::Effect(routine) => {
                let name = name(routine);
                return effect(w, name, &args, &results).or_else(|| {
                    let mut results = texture::access(w, name, &args, &results)
                        .or_else(|| calls::call(w, unit, name, &args))?;
                    // Their last result means failure, which a GPU deals with itself.
                    results.push(Ty::I1.constant(0));
                    Some(results)
                });
            }
            Op::Symbol(reference) => {
                let name = &unit.program.module()[VariableId(reference)].name;
                format!("mov.u64 $0, {};", inline::escape(name))
            }
            Op::Special(special) => {
                return Some(assemble(
                    w,
                    &format!("mov.u32 $0, %{};", register(special)?),
                    &results,
                    &[],
                    false,
                ));
            }
            Op::Fence => "membar.sys;".into(),
            Op::Sync => format!("barrier.sync {};", free_barrier(func)?),
            Op::Barrier(routine) => {
                let is_counted = func.constant(inst.args[1]) != Some(0);
                args.drain(1..2 - usize::from(is_counted));
                barrier(name(routine), results.len() + args.len())?
            }
            Op::ActiveMask => "activemask.b32 $0;".into(),
            Op::Warp(Collective::Sync) => "bar.warp.sync $0;".into(),
            Op::Warp(Collective::Shuffle) => "shfl.sync.idx.b32 $0, $2, $3, 31, $1;".into(),
            Op::Warp(Collective::Ballot) => "vote.sync.ballot.b32 $0, $2, $1;".into(),
            Op::Warp(Collective::Aligned(routine)) => {
                args.remove(0);
                matrix::text(name(routine), results.len(), &args)?
            }
            Op::Warp(Collective::Routine(routine)) => match name(routine).split_once('.')? {
                ("match", mode) => format!("match.{mode}.sync.b{} $0, $2, $1;", args[1].ty.bits()),
                ("redux", operation) => format!("redux.sync.{operation} $0, $2, $1;"),
                _ => return None,
            },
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

/// A computing instruction. Its registers have their PTX sizes, and no fewer than 16 bits.
fn compute(w: &mut Writer, name: &str, args: &[Operand]) -> Spelled {
    let form = Form::decode(name).ok()?;
    let bits =
        |ty: &rouge_ptx::Type| if *ty == rouge_ptx::Type::Pred { 1 } else { 8 * ty.size() as u32 };
    let register = |ty| if bits(ty) == 8 { 16 } else { bits(ty) };
    let signature = form.signature();
    let args: Vec<_> =
        args.iter().zip(&signature.sources).map(|(x, ty)| w.resize(x, register(ty))).collect();
    let types: Vec<_> = signature.results.iter().map(|ty| Ty::int(register(ty))).collect();
    let mnemonic = explicitly_rounded(name.split(' ').next()?);
    // Only a comparison of single halves cannot have a second result.
    let is_single = types.len() == 1 || (mnemonic.starts_with("setp") && mnemonic.ends_with("f16"));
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
    Some(results.iter().zip(&signature.results).map(widen).collect())
}

/// Rouge has already fused what a GPU would. Naming the rounding stops it from fusing more.
fn explicitly_rounded(mnemonic: &str) -> String {
    let is_rounded = mnemonic.split('.').any(|word| ["rn", "rz", "rm", "rp"].contains(&word));
    match mnemonic.split_once('.') {
        Some((opcode @ ("add" | "sub" | "mul" | "mad"), rest)) if !is_rounded => {
            format!("{opcode}.rn.{rest}")
        }
        _ => mnemonic.into(),
    }
}

/// An atomic whose form, in global memory, is `name`.
fn combine(
    w: &mut Writer,
    name: &str,
    space: Space,
    bytes: u8,
    at: &Operand,
    x: &Operand,
) -> Operand {
    let space = match space {
        Space::Global => ".global",
        Space::Shared => ".shared",
        _ => "",
    };
    let (operation, ty) =
        name.trim_start_matches("atom.global").rsplit_once('.').unwrap_or_default();
    let (flushing, bits) = (if ty.contains("f16") { ".noftz" } else { "" }, 8 * bytes);
    let text = match operation {
        // These exist only for whole vectors, and thread IR takes each element by itself.
        ".min" | ".max" => {
            updates::exchange_loop(space, bits, &format!("{}.{ty} new, old, $2;", &operation[1..]))
        }
        _ => format!("atom{space}{operation}{flushing}.{ty} $0, [$1], $2;"),
    };
    let args = [w.cast("ptrtoint", at, Ty::I64), w.resize(x, bits.into())];
    let old = assemble(w, &text, &[args[1].ty], &args, true);
    w.resize(&old[0], x.ty.bits())
}

fn effect(w: &mut Writer, name: &str, args: &[Operand], results: &[Ty]) -> Spelled {
    let text = match name {
        names::CLOCK
        | names::TIMER
        | names::GRIDID
        | names::CURRENT_GRAPH
        | names::SMID
        | names::NSMID => {
            format!("mov.u{} $0, {name};", results[0].bits())
        }
        names::ENVREG => format!("mov.u32 $0, {name}{};", args[0].name),
        names::LOAD_128 => "ld.volatile.v2.b64 {$0, $1}, [$2]; membar.gl;".into(),
        names::STORE_128 => "membar.gl; st.volatile.v2.b64 [$0], {$1, $2};".into(),
        names::EXCHANGE_128 => updates::exchange_128(false),
        names::COMPARE_EXCHANGE_128 => updates::exchange_128(true),
        names::MBARRIER_INIT => updates::mbarrier_init(),
        names::MBARRIER_UPDATE => updates::mbarrier_update(),
        names::COPY => {
            let [to, from] = [0, 1].map(|at| w.cast("inttoptr", &args[at], Ty::POINTER));
            let name = format!("llvm.memcpy.p0.p0.{}", args[2].ty.suffix());
            w.call_void(&name, &[&to, &from, &args[2], &Ty::I1.constant(0)]);
            return Some(Vec::new());
        }
        _ => return None,
    };
    Some(assemble(w, &text, results, args, true))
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

fn barrier(name: &str, count: usize) -> Option<String> {
    let mnemonic = match name.strip_prefix("barrier.")? {
        "popc" => "barrier.red.popc.u32".into(),
        operation @ ("and" | "or") => format!("barrier.red.{operation}.pred"),
        _ => name.to_owned(),
    };
    Some(format!("{mnemonic} {};", operands(0, count)))
}
