//! Lane IR's loads and stores. Each tells LLVM which spaces it cannot alias.

use rouge_ir::{Access, Index, InstData, Op, Order, Space, Value};

use super::target::Cpu;
use crate::llvm::body::{Body, UNLIKELY};
use crate::llvm::syntax::{Operand, Ty, list};

/// The spaces that do not alias each other, numbered as their scopes are. Only the last is out of
/// reach of a generic address.
const SCOPES: [Space; 6] =
    [Space::Global, Space::Shared, Space::Local, Space::Const, Space::Param, Space::State];

/// A stack slot that inactive lanes may read.
pub const DUMMY_SLOT: &str = "%idle";

/// The metadata that defines the scopes.
pub fn alias_scopes() -> String {
    let domain = SCOPES.len();
    let scope = |(id, space)| format!("!{id} = !{{!\"{space:?}\", !{domain}}}\n");
    String::from_iter(SCOPES.iter().enumerate().map(scope))
        + &format!("!{domain} = !{{!\"Space\"}}\n")
}

/// The metadata for an access.
fn aliasing(access: Access) -> String {
    let reaches =
        |space| space == access.space || (access.space == Space::Generic && space != Space::State);
    let [inside, outside] = [true, false].map(|wanted| {
        let ids = (0..SCOPES.len()).filter(|&id| reaches(SCOPES[id]) == wanted);
        list(ids.map(|id| format!("!{id}")))
    });
    match access.order {
        Order::Constant => ", !invariant.load !{}".into(),
        Order::Plain => format!(", !alias.scope !{{{inside}}}, !noalias !{{{outside}}}"),
        Order::Volatile => String::new(),
        Order::Streaming => ", !nontemporal !{i32 1}".into(),
    }
}

/// Lowers an instruction that accesses memory.
pub fn access(body: &mut Body, cpu: Cpu, inst: &InstData) -> Option<Operand> {
    let (op, args) = (inst.op, inst.args.as_slice());
    let access = op.access().unwrap_or_else(|| unreachable!("{op:?} is not in lane IR"));
    let mut address = body.int(args[0]);
    if matches!(op, Op::Gather(..)) && body.func.constant(args[0]).is_some() {
        // LLVM 22 can take minutes moving a constant between a gather's base and its indices.
        address =
            body.w.value(Ty::I64, format_args!(r#"call i64 asm "", "=r,0"({address}) readnone"#));
    }
    let base = body.w.cast("inttoptr", &address, Ty::POINTER);
    let mut pointer = body.w.offset(&base, &Ty::I64.constant(access.offset as u64));
    if let Op::Gather(_, index) = op {
        pointer = lane_pointers(body, &pointer, index, args[1]);
    }
    let mask = match op {
        Op::Atomic(op, _) => {
            return Some(body.atomic(op, &pointer, access.bytes, &args[1..], "seq_cst"));
        }
        Op::Prefetch(_) => {
            let [read, into_all_caches, data] = [0, 3, 1].map(|code| Ty::I32.constant(code));
            body.w.call_void("llvm.prefetch.p0", &[&pointer, &read, &into_all_caches, &data]);
            return None;
        }
        Op::Load(_) | Op::Store(_) => None,
        _ => args.last().copied(),
    };
    let operand = MemoryOperand { access, pointer };
    if let Some(&result) = inst.results.first() {
        let ty = operand.element_type(body.preferred_type(result));
        let loaded = operand
            .guarded(body, cpu, mask, |operand, body, mask| Some(operand.load(body, ty, mask)))?;
        return Some(if access.bytes < 4 { body.w.resize(&loaded, 32) } else { loaded });
    }
    let x = args[1];
    let x = if access.bytes < 4 {
        let whole = body.int(x);
        body.w.resize(&whole, 8 * u32::from(access.bytes))
    } else {
        body.raw(x)
    };
    operand.guarded(body, cpu, mask, |operand, body, mask| {
        operand.store(body, &x, mask);
        None
    })
}

/// A vector of `base + extend(index) * scale`.
fn lane_pointers(body: &mut Body, base: &Operand, index: Index, indices: Value) -> Operand {
    let (mut base, mut indices) = (base.clone(), body.int(indices));
    if indices.ty.bits() == 32 && !index.signed {
        // Gathers take signed indices, so count from the middle of the range.
        base = body.w.offset(&base, &Ty::I64.constant(u64::from(index.scale) << 31));
        indices = body.w.binary_imm("xor", &indices, 1 << 31);
    }
    let (step, ty) = (Ty::int(8 * u32::from(index.scale)), Ty::POINTER.by(indices.ty.lanes));
    body.w.value(ty, format_args!("getelementptr {step}, {base}, {indices}"))
}

/// An access, and the address that it uses.
struct MemoryOperand {
    access: Access,
    /// One for consecutive elements, or one for each lane.
    pointer: Operand,
}

impl MemoryOperand {
    /// The type in memory of a value that is a `ty`.
    fn element_type(&self, ty: Ty) -> Ty {
        if self.access.bytes < 4 { ty.ints(8 * u32::from(self.access.bytes)) } else { ty }
    }

    fn is_indexed(&self) -> bool {
        self.pointer.ty.lanes > 1
    }

    fn is_masking_cheap(&self, cpu: Cpu) -> bool {
        match self.is_indexed() {
            // No gather is narrower than a word.
            true => cpu.has_mask_registers() && self.access.bytes >= 4,
            // The vectoriser has a copy with no mask for memory that is no window.
            false => {
                cpu.has_mask_registers()
                    || cpu.target(None).masks_memory() && !self.access.space.is_window()
            }
        }
    }

    /// Emits an access. Where a mask is costly, a copy without it runs when every lane is active.
    fn guarded(
        &self,
        body: &mut Body,
        cpu: Cpu,
        mask: Option<Value>,
        emit: impl Fn(&MemoryOperand, &mut Body, Option<&Operand>) -> Option<Operand>,
    ) -> Option<Operand> {
        let Some(mask) = mask.filter(|&mask| body.func.constant(mask) != Some(1)) else {
            return emit(self, body, None);
        };
        if self.is_masking_cheap(cpu) {
            let mask = body.pred(mask);
            return emit(self, body, Some(&mask));
        }
        let [whole, partial, join] = ["whole", "partial", "join"].map(|name| body.w.fresh(name));
        let bits = body.bitmask(mask);
        let all_active = body.w.compare_imm("icmp eq", &bits, u64::MAX);
        body.w.effect(format_args!(
            "br {all_active}, label %{whole}, label %{partial}{}",
            UNLIKELY[1]
        ));
        let arms = [(whole, None), (partial, Some(mask))].map(|(label, mask)| {
            body.w.start_block(label.clone());
            let result = match mask.map(|mask| body.pred(mask)) {
                Some(mask) if self.is_indexed() => {
                    emit(&self.redirect_inactive(body, &mask), body, None)
                }
                mask => emit(self, body, mask.as_ref()),
            };
            body.w.effect(format_args!("br label %{join}"));
            result.map(|result| (result.ty, format!("[ {}, %{label} ]", result.name)))
        });
        body.w.start_block(join);
        let [Some((ty, whole)), Some((_, partial))] = arms else { return None };
        Some(body.w.value(ty, format_args!("phi {ty} {whole}, {partial}")))
    }

    /// Points inactive lanes at [`DUMMY_SLOT`]. LLVM would emit an unpredictable branch for each.
    fn redirect_inactive(&self, body: &mut Body, mask: &Operand) -> MemoryOperand {
        let dummy = body.w.splat(&Ty::POINTER.named(DUMMY_SLOT), mask.ty.lanes);
        MemoryOperand { access: self.access, pointer: body.w.select(mask, &self.pointer, &dummy) }
    }

    fn load(&self, body: &mut Body, ty: Ty, mask: Option<&Operand>) -> Operand {
        let (pointer, metadata) = (&self.pointer, aliasing(self.access));
        let load = match self.masked(if self.is_indexed() { "gather" } else { "load" }, ty, mask) {
            Some((name, mask)) => body.w.call_text(
                ty,
                &name,
                &[pointer, &Ty::I32.constant(1), &mask, &ty.constant(0)],
            ),
            None => self.plain("load", ty, ty, "acquire"),
        };
        body.w.value(ty, load + &metadata)
    }

    fn store(&self, body: &mut Body, x: &Operand, mask: Option<&Operand>) {
        let store = match self.masked("store", x.ty, mask) {
            Some((name, mask)) => {
                body.w.call_text("void", &name, &[x, &self.pointer, &Ty::I32.constant(1), &mask])
            }
            None => self.plain("store", x, x.ty, "release"),
        };
        body.w.effect(store + &aliasing(self.access));
    }

    /// The intrinsic and its mask, unless a plain instruction will do.
    fn masked(&self, name: &str, ty: Ty, mask: Option<&Operand>) -> Option<(String, Operand)> {
        let mask = mask.cloned().or_else(|| self.is_indexed().then(|| ty.ints(1).constant(1)))?;
        Some((format!("llvm.masked.{name}.{}.{}", ty.suffix(), self.pointer.ty.suffix()), mask))
    }

    fn plain(&self, op: &str, what: impl std::fmt::Display, ty: Ty, ordering: &str) -> String {
        let (MemoryOperand { access, pointer }, bytes) = (self, ty.lanes * ty.bits() / 8);
        match access.order {
            Order::Volatile => {
                format!("{op} atomic volatile {what}, {pointer} {ordering}, align {}", access.bytes)
            }
            // LLVM would narrow a store that sets one bit, and the next load would wait for it.
            Order::Plain if (op, access.space, ty) == ("store", Space::State, Ty::I64) => {
                format!("store volatile {what}, {pointer}, align 1")
            }
            Order::Plain | Order::Constant => format!("{op} {what}, {pointer}, align 1"),
            Order::Streaming => format!("{op} {what}, {pointer}, align {}", bytes.min(64)),
        }
    }
}
