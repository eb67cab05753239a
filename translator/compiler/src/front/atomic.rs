//! `atom` and `red`. Every atomic is sequentially consistent, whatever order it asks for, and each
//! element of a vector is an atomic of its own.

use rouge_ir::intrinsic::{Form, Modifier, WideAccess};
use rouge_ir::{Atomic, Binary, Intrinsic, Op, Scalar, Space, Value, Values};
use rouge_ptx::{Operand, Type};

use super::Result;
use super::address::Pointer;
use super::lowering::Lowering;
use super::operand::{Fit, scalar};
use super::syntax::Syntax;

pub const OPERATIONS: [&str; 10] =
    ["add", "min", "max", "inc", "dec", "and", "or", "xor", "exch", "cas"];

/// The same with subnormals kept, as an atomic keeps them in shared memory alone.
pub fn unflushed(atomic: Atomic) -> Atomic {
    match atomic {
        Atomic::Combine { shared, .. } => Atomic::Combine { global: shared, shared },
        _ => atomic,
    }
}

impl Lowering<'_> {
    pub fn atomic(&mut self, syntax: &mut Syntax) -> Result {
        syntax.ordering();
        syntax.drop_cache_hints();
        syntax.take("noftz");
        let (space, operation) = (syntax.space(), syntax.require(&OPERATIONS)?);
        let (width, ty) = (syntax.vector_width(), syntax.ty()?);
        let returns = syntax.opcode == "atom";
        if !returns && matches!(operation, "exch" | "cas") {
            return Err(format!("it cannot have .{operation}"));
        }
        let count = usize::from(returns) + if operation == "cas" { 3 } else { 2 };
        if syntax.operands.len() != count {
            return Err(syntax.wrong_count(count));
        }
        let (destination, rest) = syntax.operands.split_at(returns.into());
        let pointer = self.pointer(&rest[0], space)?;
        if !matches!(pointer.space, Space::Generic | Space::Global | Space::Shared) {
            return Err("atomics work on global and shared memory only".into());
        }
        let mut sources = Values::new();
        for source in &rest[1..] {
            sources.extend(self.read_parts(source, ty, width, Fit::Exact)?);
        }
        let old = match ty {
            Type::B128 if width == 1 => self.wide_atomic(operation, pointer, &sources)?,
            _ => {
                let atomic = self.atomic_operation(operation, ty, width > 1)?;
                let elements = sources.chunks(sources.len() / width).zip(0..);
                let apply = |(sources, index)| {
                    self.apply_atomic(atomic, pointer.plus(index * ty.size()), ty, sources)
                };
                elements.map(apply).collect()
            }
        };
        self.write_parts(destination.first().unwrap_or(&Operand::Sink), ty, Fit::Exact, &old)
    }

    /// The device makes no multicast address. On any other, a GPU stores and reduces as usual, and
    /// faults on a load.
    pub fn multimem(&mut self, syntax: &mut Syntax) -> Result {
        self.cpu_only = Some("multimem".into());
        syntax.take("weak");
        match syntax.require(&["ld_reduce", "st", "red"])? {
            "st" => self.st(syntax),
            "red" => self.atomic(syntax),
            _ => {
                syntax.take_all();
                let nowhere = Pointer::at(Space::Global, self.b.constant(Scalar::B64, 0));
                self.b.load(nowhere.volatile(4), nowhere.base);
                syntax.operands::<2>().map(drop)
            }
        }
    }

    pub fn apply_atomic(
        &mut self,
        atomic: Atomic,
        at: Pointer,
        ty: Type,
        sources: &[Value],
    ) -> Value {
        let args = [&[at.base], sources].concat();
        self.b.op(Op::Atomic(atomic, at.volatile(ty.size())), &args, scalar(ty))
    }

    /// What an operation does to one element. Some take half floats only `in_bulk`.
    pub fn atomic_operation(&mut self, operation: &str, ty: Type, in_bulk: bool) -> Result<Atomic> {
        use Type::*;
        let is_half = matches!(ty, F16 | F16x2 | Bf16 | Bf16x2);
        let combines = match operation {
            "add" => is_half || matches!(ty, F32 | F64),
            "min" | "max" => is_half && in_bulk,
            "inc" | "dec" => ty == U32,
            _ => false,
        };
        if combines {
            let form = Form::parse(&format!("atom.{operation}{ty}"))?;
            let [global, shared] = [Modifier::Global, Modifier::Shared].map(|space| {
                self.routine(&Form::new(form.opcode, [&[space], &form.modifiers[..]].concat()))
            });
            return Ok(Atomic::Combine { global: global?, shared: shared? });
        }
        Ok(match (operation, ty) {
            ("add", U32 | S32 | U64 | S64) => Atomic::Apply(Binary::Add),
            ("min", U32 | U64) => Atomic::Apply(Binary::MinU),
            ("min", S32 | S64) => Atomic::Apply(Binary::MinS),
            ("max", U32 | U64) => Atomic::Apply(Binary::MaxU),
            ("max", S32 | S64) => Atomic::Apply(Binary::MaxS),
            ("and", B32 | B64) => Atomic::Apply(Binary::And),
            ("or", B32 | B64) => Atomic::Apply(Binary::Or),
            ("xor", B32 | B64) => Atomic::Apply(Binary::Xor),
            ("exch", B32 | B64) if !in_bulk => Atomic::Exchange,
            ("cas", B16 | B32 | B64) if !in_bulk => Atomic::CompareExchange,
            _ => return Err(format!(".{operation} does not work on {ty}")),
        })
    }

    fn wide_atomic(&mut self, operation: &str, at: Pointer, sources: &[Value]) -> Result<Values> {
        let access = match operation {
            "exch" => WideAccess::Exchange,
            "cas" => WideAccess::CompareExchange,
            _ => return Err(format!(".{operation} does not work on .b128")),
        };
        // This load is what marks a loop as polling.
        self.b.load(at.volatile(8), at.base);
        let address = self.generic(at);
        let args = [&[address], sources].concat();
        Ok(self.b.invoke(Intrinsic::Wide(access), &args, &[Scalar::B64; 2]))
    }
}
