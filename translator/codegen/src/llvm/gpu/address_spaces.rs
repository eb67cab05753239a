//! Maps thread IR's shared, local, constant and parameter windows to a GPU's memory.
//!
//! Shared and local memory are one array each. On AMD's GPUs the parameters are copied into an
//! array too, which LLVM removes unless it is indexed. The constant variables must keep their
//! names, so that the host can write them; an offset in the constant bank is first matched to its
//! variable.

use std::ops::Range;

use cranelift_entity::SecondaryMap;
use rouge_compiler::front::{Program, Resources, Storage};
use rouge_ir::abi::{PARAM_WINDOW, RESERVED_AREAS, RESERVED_SIZE, SCRATCH_WORD};
use rouge_ir::{Access, Function, Op, Slot, Space, Special, Value};
use rouge_ptx::{Module, VariableId};

use super::nvptx;
use super::target::{GLOBAL, Gpu, PRIVATE, SHARED, variable};
use crate::llvm::body::Body;
use crate::llvm::syntax::{Element, Operand, Ty, Writer};
use crate::llvm::variables;

/// The stack of a kernel that recurses.
const STACK_SIZE: u64 = 4 << 10;
/// The least alignment of each array.
const ALIGN: u64 = 128;

/// A contiguous part of a window: its offset, its address and its size.
type Segment = (u64, Operand, u64);

pub struct AddressSpaces<'a> {
    gpu: Gpu,
    program: &'a Program,
    shared: Vec<Segment>,
    local: Operand,
    params: Operand,
    /// The local address of each slot.
    pub slots: SecondaryMap<Slot, u64>,
    pub stack: Range<u64>,
}

impl<'a> AddressSpaces<'a> {
    /// Allocates a kernel's memory, at its start.
    pub fn allocate(
        w: &mut Writer,
        gpu: Gpu,
        program: &'a Program,
        func: &Function,
        resources: Resources,
        source: &rouge_ptx::Function,
        args: &[Operand],
    ) -> AddressSpaces<'a> {
        let (mut slots, mut end) = (SecondaryMap::new(), 0u64);
        for (slot, data) in &func.slots {
            slots[slot] = end.next_multiple_of(data.align.into());
            end = slots[slot] + u64::from(data.size);
        }
        let base = end.next_multiple_of(ALIGN);
        let stack =
            base..base + if has(func, Op::Special(Special::StackBase)) { STACK_SIZE } else { 0 };
        let align = func.slots.values().fold(ALIGN, |most, slot| most.max(slot.align.into()));
        let local = private_array(w, gpu, stack.end, align);
        let params = match gpu {
            Gpu::Nvptx if !args.is_empty() => nvptx::parameters(w, source),
            _ => copy_params(w, gpu, source, args),
        };
        let shared = shared_segments(w, gpu, program, func, resources.shared_size.into());
        AddressSpaces { gpu, program, shared, local, params, slots, stack }
    }

    /// The pointer that an access uses.
    pub fn pointer(&self, body: &mut Body, access: Access, address: Value) -> Operand {
        let address = body.int(address);
        let address = body.w.binary_imm("add", &address, access.offset as u64);
        match access.space {
            Space::Generic => body.w.cast("inttoptr", &address, Ty::POINTER),
            Space::Global => body.w.cast("inttoptr", &address, Ty::pointer(GLOBAL)),
            window => self.within(body.w, window, &address),
        }
    }

    pub fn to_generic(&self, body: &mut Body, space: Space, offset: Value) -> Operand {
        let offset = body.int(offset);
        let pointer = self.within(body.w, space, &offset);
        generic_address(body.w, &pointer)
    }

    /// The reverse of [`AddressSpaces::to_generic`].
    pub fn offset_of(&self, body: &mut Body, space: Space, address: Value) -> Operand {
        let (address, w) = (body.int(address), &mut *body.w);
        let mut offset = Ty::I64.constant(0);
        for (at, (start, segment, size)) in self.segments(space).into_iter().enumerate() {
            let distance = distance_from(w, &segment, &address);
            let here = w.binary_imm("add", &distance, start);
            let is_here = w.compare_imm("icmp ult", &distance, size);
            offset = if at == 0 { here } else { w.select(&is_here, &here, &offset) };
        }
        w.resize(&offset, 32)
    }

    /// Whether a generic address lies in a window.
    pub fn contains(&self, body: &mut Body, space: Space, address: Value) -> Operand {
        let (address, w) = (body.int(address), &mut *body.w);
        let test = match (self.gpu, space) {
            (Gpu::Nvptx, Space::Shared) => "llvm.nvvm.isspacep.shared",
            (Gpu::Nvptx, Space::Local) => "llvm.nvvm.isspacep.local",
            (Gpu::Amdgpu, Space::Shared) => "llvm.amdgcn.is.shared",
            (Gpu::Amdgpu, Space::Local) => "llvm.amdgcn.is.private",
            _ => {
                let mut found = Ty::I1.constant(0);
                for (_, segment, size) in self.segments(space) {
                    let distance = distance_from(w, &segment, &address);
                    let is_here = w.compare_imm("icmp ult", &distance, size);
                    found = w.binary("or", &found, &is_here);
                }
                return found;
            }
        };
        let pointer = w.cast("inttoptr", &address, Ty::POINTER);
        w.call(Ty::I1, test, &[&pointer])
    }

    fn within(&self, w: &mut Writer, space: Space, offset: &Operand) -> Operand {
        let mut pointer: Option<Operand> = None;
        for (start, segment, _) in self.segments(space) {
            let distance = w.binary_imm("sub", offset, start);
            let here = w.offset(&segment, &distance);
            let is_here = w.compare_imm("icmp sge", offset, start);
            pointer =
                Some(pointer.map_or(here.clone(), |earlier| w.select(&is_here, &here, &earlier)));
        }
        pointer.unwrap_or_else(|| Ty::POINTER.named("null"))
    }

    /// The segments of a window in ascending order.
    fn segments(&self, space: Space) -> Vec<Segment> {
        let constant = |(id, storage): (VariableId, Storage)| match storage {
            Storage::Const(start) => {
                Some((start.into(), variable(self.program, id), self.program.module()[id].size))
            }
            _ => None,
        };
        let whole = match space {
            Space::Const => return variables::defined(self.program).filter_map(constant).collect(),
            Space::Shared => return self.shared.clone(),
            Space::Local => &self.local,
            _ => &self.params,
        };
        vec![(0, whole.clone(), PARAM_WINDOW.into())]
    }
}

pub fn has(func: &Function, op: Op) -> bool {
    func.insts.values().any(|inst| inst.op == op)
}

/// The kernel's variables, and those reserved areas at the top of the window that it uses.
fn shared_segments(
    w: &mut Writer,
    gpu: Gpu,
    program: &Program,
    func: &Function,
    size: u64,
) -> Vec<Segment> {
    let is_used = |address: u32| has(func, Op::Const(address.into()));
    // The GPU puts dynamic shared memory after the static, so the scratch word must come first.
    let scratch_size = if is_used(SCRATCH_WORD) { ALIGN } else { 0 };
    let scratch = shared_array(w, program.module(), scratch_size + size);
    let mut segments = vec![(0, w.offset(&scratch, &Ty::I32.constant(scratch_size)), size)];
    for (index, start) in RESERVED_AREAS.into_iter().enumerate() {
        if is_used(start) && gpu == Gpu::Nvptx {
            segments.push((start.into(), nvptx::reserved_shared(w, index), RESERVED_SIZE.into()));
        }
    }
    segments.extend(is_used(SCRATCH_WORD).then_some((SCRATCH_WORD.into(), scratch, scratch_size)));
    segments
}

fn generic_address(w: &mut Writer, pointer: &Operand) -> Operand {
    if pointer.ty == nvptx::PARAMETER_POINTER {
        return nvptx::generic_parameter(w, pointer);
    }
    let generic = w.cast("addrspacecast", pointer, Ty::POINTER);
    w.cast("ptrtoint", &generic, Ty::I64)
}

/// How many bytes a generic `address` lies after `pointer`.
fn distance_from(w: &mut Writer, pointer: &Operand, address: &Operand) -> Operand {
    let base = generic_address(w, pointer);
    w.binary("sub", address, &base)
}

fn private_array(w: &mut Writer, gpu: Gpu, size: u64, align: u64) -> Operand {
    let (space, size) = (if gpu == Gpu::Amdgpu { PRIVATE } else { 0 }, size.max(1));
    w.value(
        Ty::pointer(space),
        format_args!("alloca [{size} x i8], align {align}, addrspace({space})"),
    )
}

fn shared_array(w: &mut Writer, module: &Module, size: u64) -> Operand {
    let (mut name, definition) = match size {
        0 => ("rouge_dynamic".into(), "external addrspace(3) global [0 x i8]".into()),
        _ => (w.fresh("rouge_shared"), format!("internal addrspace(3) global [{size} x i8] undef")),
    };
    while module.function(&name).is_some() || module.variable(&name).is_some() {
        name.push('_');
    }
    w.declarations.insert(format!("@{name} = {definition}, align {ALIGN}"));
    Ty::pointer(SHARED).named(format!("@{name}"))
}

fn copy_params(
    w: &mut Writer,
    gpu: Gpu,
    source: &rouge_ptx::Function,
    args: &[Operand],
) -> Operand {
    let (offsets, size) = source.param_layout();
    let array = private_array(w, gpu, size, ALIGN);
    for ((arg, param), offset) in args.iter().zip(&source.params).zip(offsets) {
        let place = w.offset(&array, &Ty::I32.constant(offset));
        if let Element::Pointer(_) = arg.ty.element {
            let name = format!("llvm.memcpy.{}.{}.i64", place.ty.suffix(), arg.ty.suffix());
            w.call_void(&name, &[&place, arg, &Ty::I64.constant(param.size), &Ty::I1.constant(0)]);
        } else {
            w.effect(format_args!("store {arg}, {place}, align {}", param.align));
        }
    }
    array
}
