//! One kernel for a GPU: its thread IR, and the instructions that all vendors lower alike.

use rouge_compiler::front::Kernel;
use rouge_compiler::pipeline;
use rouge_ir::abi::{RESERVED_AREAS, Status};
use rouge_ir::{
    Access, Atomic, Builder, DeviceModel, Function, InstData, Op, Order, Space, Special, Value,
    Values, rewrite,
};
use rouge_isa::Semantics;
use rouge_ptx::{FunctionId, Variable, VariableId};

use super::address_spaces::{AddressSpaces, has};
use super::target::{Gpu, Lowered, Unit, Vendor, signature, variable};
use super::{amdgpu, nvptx};
use crate::Error;
use crate::expand::{Native, expand};
use crate::llvm::body::{Body, TargetLowering};
use crate::llvm::syntax::{Operand, Ty, Writer};

impl Gpu {
    fn vendor(self) -> &'static dyn Vendor {
        match self {
            Gpu::Nvptx => &nvptx::Nvptx,
            Gpu::Amdgpu => &amdgpu::Amdgpu,
        }
    }

    /// The thread IR that LLVM is given for a kernel.
    pub fn lower(self, kernel: &Kernel) -> Function {
        let mut func = kernel.func.clone();
        pipeline::prepare(&mut func);
        func.apply(|func| rewrite::each_inst(func, |b, inst| self.expand_form(b, inst)));
        let native = Native {
            fma: true,
            round: true,
            half: true,
            bit_counts: true,
            multiply_high: true,
            dot: false,
        };
        func.apply(|func| expand(func, native));
        func
    }

    /// Replaces a form that the vendor has no instruction for by arithmetic. An atomic becomes a
    /// compare-and-swap loop; only sums of floats differ between spaces, and vendors keep those.
    fn expand_form(self, b: &mut Builder, inst: &InstData) -> Option<Values> {
        let (Op::Pure(routine) | Op::Atomic(Atomic::Combine { global: routine, .. }, _)) = inst.op
        else {
            return None;
        };
        let form = b.func.form(routine).filter(|form| !self.vendor().is_native(form))?;
        let semantics = Semantics::of(form);
        let Op::Atomic(_, access) = inst.op else { return semantics.expand(b, &inst.args) };
        let old = b.begin_update(access, inst.args[0]);
        let new = semantics.expand(b, &[old, inst.args[1]]).expect("every atomic has an expansion");
        b.end_update(access, inst.args[0], old, new[0]);
        Some(Values::from_elem(old, 1))
    }
}

pub fn define(w: &mut Writer, unit: Unit, id: FunctionId) -> Result<(), Error> {
    let Unit { gpu, program, .. } = unit;
    let kernel = program.translate(id, &DeviceModel::DEFAULT).map_err(Error::refused)?;
    let (func, source) = (gpu.lower(&kernel), &program.module()[id]);
    if gpu != Gpu::Nvptx && RESERVED_AREAS.iter().any(|&at| has(&func, Op::Const(at.into()))) {
        return Err(refusal(&func, "%reserved_smem_offset"));
    }
    if let (Gpu::Nvptx, Some(what)) = (gpu, &kernel.cpu_only) {
        return Err(refusal(&func, what));
    }
    let params = begin_definition(w, gpu, source);
    gpu.vendor().prologue(w, program.module());
    let spaces = AddressSpaces::allocate(w, gpu, program, &func, kernel.resources, source, &params);
    Body::new(&func, w, 1).write(&mut ThreadLowering { unit, spaces })?;
    w.text += "}\n\n";
    Ok(())
}

fn refusal(func: &Function, what: &str) -> Error {
    let kernel = &func.name;
    Error::Refused(format!(
        "kernel `{kernel}` has `{what}`, and Rouge has no instruction for it on this GPU"
    ))
}

/// Defines a kernel that fails when it is launched.
pub fn define_trap(w: &mut Writer, gpu: Gpu, source: &rouge_ptx::Function) {
    begin_definition(w, gpu, source);
    ret(w, Status::Trap);
    w.text += "}\n\n";
}

/// Starts a kernel's definition, and gives its parameters.
fn begin_definition(w: &mut Writer, gpu: Gpu, source: &rouge_ptx::Function) -> Vec<Operand> {
    let (signature, params) = signature(gpu, source);
    w.text += &format!("define {signature} {{\n");
    w.start_block("start".into());
    params
}

fn ret(w: &mut Writer, status: Status) {
    if status != Status::Done {
        w.call_void("llvm.trap", &[]);
    }
    w.effect("ret void");
}

struct ThreadLowering<'a> {
    unit: Unit<'a>,
    spaces: AddressSpaces<'a>,
}

impl TargetLowering for ThreadLowering<'_> {
    fn inst(&mut self, body: &mut Body, inst: &InstData) -> Result<Vec<Operand>, Error> {
        let lowered = match inst.op.access() {
            Some(_) if self.is_reference(body.func, inst.args[0]) => {
                Some(vec![body.int(inst.args[0])])
            }
            Some(access) => self.access(body, inst, access),
            None => self.other(body, inst),
        };
        lowered.ok_or_else(|| {
            if let Op::Symbol(index) = inst.op {
                let Variable { ty, name, .. } = &self.unit.program.module()[VariableId(index)];
                return refusal(body.func, &format!("{ty} {name}"));
            }
            let text = body.func.inst_text(inst);
            refusal(body.func, text.split('"').nth(1).unwrap_or(&text))
        })
    }

    fn ret(&mut self, w: &mut Writer, status: Status) {
        ret(w, status);
    }
}

impl ThreadLowering<'_> {
    fn vendor_inst(&self, body: &mut Body, inst: &InstData, pointer: Option<&Operand>) -> Lowered {
        self.unit.gpu.vendor().inst(body, self.unit, inst, pointer)
    }

    /// Whether this is the address of a texture's or a surface's reference, which thread IR takes
    /// only to load the handle. On a GPU there is no such memory, and the name gives the handle.
    fn is_reference(&self, func: &Function, address: Value) -> bool {
        matches!(func.expr(address), Some((Op::Symbol(index), _))
            if self.unit.program.module()[VariableId(index)].ty.is_opaque())
    }

    /// Thread IR does not say how strongly an access is ordered, so fences make it the strongest.
    fn access(&self, body: &mut Body, inst: &InstData, access: Access) -> Lowered {
        let pointer = self.spaces.pointer(body, access, inst.args[0]);
        let is_ordered = access.order == Order::Volatile
            && matches!(access.space, Space::Generic | Space::Global | Space::Shared);
        let fence = |body: &mut Body, wanted: bool| {
            if is_ordered && wanted {
                self.unit.gpu.vendor().fence(body.w, access.space == Space::Shared);
            }
        };
        fence(body, !matches!(inst.op, Op::Load(_)));
        let results = match inst.op {
            Op::Atomic(Atomic::Combine { .. }, _) => {
                self.vendor_inst(body, inst, Some(&pointer))?
            }
            Op::Atomic(op, _) => {
                vec![body.atomic(op, &pointer, access.bytes, &inst.args[1..], "monotonic")]
            }
            _ => load_or_store(body, inst, access, &pointer),
        };
        fence(body, !matches!(inst.op, Op::Store(_)));
        Some(results)
    }

    fn other(&self, body: &mut Body, inst: &InstData) -> Lowered {
        let result = match inst.op {
            Op::Symbol(index) if !self.is_reference(body.func, inst.results[0]) => {
                let own = variable(self.unit.program, VariableId(index));
                let generic = body.w.cast("addrspacecast", &own, Ty::POINTER);
                body.w.cast("ptrtoint", &generic, Ty::I64)
            }
            Op::Slot(slot) => Ty::I32.constant(self.spaces.slots[slot]),
            Op::Special(Special::StackBase) => Ty::I32.constant(self.spaces.stack.start),
            Op::Special(Special::StackLimit) => Ty::I32.constant(self.spaces.stack.end),
            Op::Special(Special::ThreadIndex) => self.thread_index(body, inst)?,
            Op::ToGeneric(space) => self.spaces.to_generic(body, space, inst.args[0]),
            Op::FromGeneric(space) => self.spaces.offset_of(body, space, inst.args[0]),
            Op::InSpace(space) => self.spaces.contains(body, space, inst.args[0]),
            Op::BlockFence => {
                self.unit.gpu.vendor().fence(body.w, true);
                return Some(Vec::new());
            }
            _ => return self.vendor_inst(body, inst, None),
        };
        Some(vec![result])
    }

    fn thread_index(&self, body: &mut Body, inst: &InstData) -> Option<Operand> {
        let read = |body: &mut Body, special| {
            let inst = InstData { op: Op::Special(special), ..inst.clone() };
            self.vendor_inst(body, &inst, None)?.pop()
        };
        let mut index = read(body, Special::Tid(2))?;
        for axis in [1, 0] {
            let (size, place) = (read(body, Special::Ntid(axis))?, read(body, Special::Tid(axis))?);
            let before = body.w.binary("mul", &index, &size);
            index = body.w.binary("add", &before, &place);
        }
        Some(index)
    }
}

/// A load or a store, an element at a time.
fn load_or_store(
    body: &mut Body,
    inst: &InstData,
    access: Access,
    pointer: &Operand,
) -> Vec<Operand> {
    let (bytes, element) = (u64::from(access.bytes), Ty::int(8 * u32::from(access.bytes)));
    let volatile = if access.order == Order::Volatile { "volatile " } else { "" };
    for (&x, at) in inst.args[1..].iter().zip(0..) {
        let (x, to) = (body.int(x), body.w.offset(pointer, &Ty::I64.constant(at * bytes)));
        let x = body.w.resize(&x, element.bits());
        body.w.effect(format_args!("store {volatile}{x}, {to}, align {bytes}"));
    }
    let load = |at| {
        let from = body.w.offset(pointer, &Ty::I64.constant(at * bytes));
        let x =
            body.w.value(element, format_args!("load {volatile}{element}, {from}, align {bytes}"));
        body.w.resize(&x, access.scalar().bits())
    };
    (0..inst.results.len() as u64).map(load).collect()
}
