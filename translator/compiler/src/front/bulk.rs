//! `cp.async.bulk` and `cp.reduce.async.bulk`, which are done as soon as they are issued.

use rouge_ir::{Binary, Cond, Op, Scalar, Space, Terminator, Value};
use rouge_ptx::{Operand, Type};

use super::Result;
use super::address::Pointer;
use super::atomic::{OPERATIONS, unflushed};
use super::lowering::Lowering;
use super::operand::scalar;
use super::syntax::Syntax;

impl Lowering<'_> {
    /// A `mask` says which of every 16 bytes are copied.
    pub fn bulk_copy(&mut self, syntax: &mut Syntax, mask: Option<&Operand>) -> Result {
        let (to_space, from_space) = (syntax.space(), syntax.space());
        if let Some(blocks) = syntax.take_last_operand("multicast::cluster") {
            syntax.require(&["mbarrier::complete_tx::bytes"])?;
            let [to, from, size, object] = syntax.operands()?;
            let (from, size) = (self.pointer(from, from_space)?, self.read(size, Type::U32)?);
            return self.multicast(Some(blocks), [to, object], |this, addresses| {
                let [to, object] = addresses.map(|it| this.shared_pointer(it));
                this.copy_bytes(to, from, size);
                this.complete(object, size)
            });
        }
        let object = syntax.take_last_operand("mbarrier::complete_tx::bytes");
        if object.is_none() {
            syntax.require(&["mbarrier::complete_tx::bytes", "bulk_group"])?;
        }
        let ignored = syntax.take("ignore_oob").then(|| syntax.operands::<5>()).transpose()?;
        let [to, from, size] = match ignored {
            Some([to, from, size, ..]) => [to, from, size],
            None => syntax.operands()?.each_ref(),
        };
        let ends = [self.pointer(to, to_space)?, self.pointer(from, from_space)?];
        let size = self.read(size, Type::U32)?;
        if let Some([.., left, right]) = ignored {
            // The bytes at either end are not read, and their destination may hold anything.
            let (left, right) = (self.read(left, Type::U32)?, self.read(right, Type::U32)?);
            let [to, from] = self.advance(ends, left);
            let skipped = self.b.binary(Binary::Add, left, right);
            let skipped = self.b.binary(Binary::MinU, skipped, size);
            let rest = self.b.binary(Binary::Sub, size, skipped);
            self.copy_bytes(to, from, rest);
        } else if let Some(mask) = mask {
            let mask = self.read(mask, Type::B16)?;
            self.for_each_element(ends, size, Type::B8, |this, at, to, byte| {
                let place = this.b.binary_imm(Binary::And, at, 15);
                let shifted = this.b.binary(Binary::ShrU, mask, place);
                let bit = this.b.binary_imm(Binary::And, shifted, 1);
                let is_copied = this.b.compare_imm(Cond::Ne, bit, 0);
                this.when(is_copied, |this| this.store_parts(to, 1, &[byte]));
            });
        } else if syntax.take("reduce") {
            syntax.take("noftz");
            let (operation, ty) = (syntax.require(&OPERATIONS)?, syntax.ty()?);
            let atomic = unflushed(self.atomic_operation(operation, ty, true)?);
            self.for_each_element(ends, size, ty, |this, _, to, element| {
                this.apply_atomic(atomic, to, ty, &[element]);
            });
        } else {
            self.copy_bytes(ends[0], ends[1], size);
        }
        let Some(object) = object else { return Ok(()) };
        let object = self.pointer(object, Space::Shared)?;
        self.complete(object, size)
    }

    pub fn advance(&mut self, pointers: [Pointer; 2], bytes: Value) -> [Pointer; 2] {
        pointers.map(|pointer| {
            let bytes = self.b.resize(bytes, pointer.space.address());
            Pointer { base: self.b.binary(Binary::Add, pointer.base, bytes), ..pointer }
        })
    }

    /// A loop over a source. `body` gets each element's offset, destination and value.
    pub fn for_each_element(
        &mut self,
        ends: [Pointer; 2],
        size: Value,
        ty: Type,
        body: impl FnOnce(&mut Self, Value, Pointer, Value),
    ) {
        let step = self.word(ty.size() as u32);
        self.for_each_step(size, step, |this, at| {
            let [to, from] = this.advance(ends, at);
            let element = this.b.op(Op::Load(from.access(ty.size())), &[from.base], scalar(ty));
            body(this, at, to, element);
        });
    }

    /// A loop over the multiples of `step` that are below `limit`.
    pub fn for_each_step<T>(
        &mut self,
        limit: Value,
        step: Value,
        body: impl FnOnce(&mut Self, Value) -> T,
    ) -> T {
        let (done, zero) = (self.b.func.vars.push(Scalar::B32), self.word(0));
        self.set(done, zero);
        let head = self.b.func.add_block();
        self.continue_in(head);
        let at = self.get(done);
        let more = self.b.compare(Cond::LtU, at, limit);
        self.when(more, |this| {
            let outcome = body(this, at);
            let next = this.b.binary(Binary::Add, at, step);
            this.set(done, next);
            this.end(Terminator::Jump(head.into()));
            outcome
        })
    }
}
