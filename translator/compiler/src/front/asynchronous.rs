//! `mbarrier`, and the asynchronous copies.
//!
//! A copy is done as soon as it is issued, so there is never one to wait for.

use rouge_ir::intrinsic::{Form, Modifier, Opcode};
use rouge_ir::{Atomic, Binary, Cond, Intrinsic, Scalar, Space, Value};
use rouge_isa::mbarrier;
use rouge_ptx::{Operand, Type};

use super::Result;
use super::address::Pointer;
use super::lowering::Lowering;
use super::purpose::Purpose;
use super::syntax::{Syntax, literal};

/// What one instruction does to an mbarrier. Each amount is zero if it is missing.
#[derive(Default)]
struct Update {
    arrivals: Option<Value>,
    /// How many of the arrivals leave for good.
    drops: Option<Value>,
    /// Added to the bytes that the phase waits for.
    bytes: Option<Value>,
}

impl Lowering<'_> {
    pub fn mbarrier(&mut self, syntax: &mut Syntax) -> Result {
        syntax.ordering();
        syntax.require(&["b64"])?;
        let space = syntax.space();
        if let Some(action) = syntax.take_any(&["arrive", "arrive_drop"]) {
            return self.arrive(syntax, space, action == "arrive_drop");
        }
        let actions =
            ["init", "inval", "expect_tx", "complete_tx", "test_wait", "try_wait", "pending_count"];
        match syntax.require(&actions)? {
            "test_wait" | "try_wait" => self.test_phase(syntax, space),
            "inval" => self.pointer(&syntax.operands::<1>()?[0], space).map(drop),
            "pending_count" => {
                let [destination, state] = syntax.operands()?;
                let state = self.read(state, Type::B64)?;
                let count = self.b.binary_imm(Binary::And, state, mbarrier::PENDING);
                let count = self.b.resize(count, Scalar::B32);
                self.write(destination, Type::U32, count)
            }
            action => {
                let [object, amount] = syntax.operands()?;
                let object = self.pointer(object, space)?;
                let amount = self.read(amount, Type::U32)?;
                match action {
                    "init" => {
                        let none = self.word(0);
                        let state = mbarrier::pack(&mut self.b, [amount, amount, none]);
                        self.b.store(object.volatile(8), object.base, state);
                        Ok(())
                    }
                    "expect_tx" => self
                        .update(object, Update { bytes: Some(amount), ..Update::default() })
                        .map(drop),
                    _ => self.complete(object, amount),
                }
            }
        }
    }

    fn arrive(&mut self, syntax: &mut Syntax, space: Space, leaves: bool) -> Result {
        syntax.take("noComplete");
        let ([destination, object], amount) = syntax.operands_and_option()?;
        let object = self.pointer(object, space)?;
        let amount = amount.map(|amount| self.read(amount, Type::U32)).transpose()?;
        let (count, bytes) = match syntax.take("expect_tx") {
            true => (None, Some(amount.ok_or_else(|| syntax.wrong_count(3))?)),
            false => (amount, None),
        };
        let arrivals = count.or_else(|| Some(self.word(1)));
        let state =
            self.update(object, Update { arrivals, drops: arrivals.filter(|_| leaves), bytes })?;
        self.write(destination, Type::B64, state)
    }

    /// Looks with a volatile load, so that a loop around it lets other threads run.
    fn test_phase(&mut self, syntax: &mut Syntax, space: Space) -> Result {
        let ([destination, object, phase], _time_limit) = syntax.operands_and_option()?;
        let awaited = if syntax.take("parity") {
            let parity = self.read(phase, Type::U32)?;
            let parity = self.b.resize(parity, Scalar::B64);
            self.b.binary_imm(Binary::Shl, parity, mbarrier::PHASE.ilog2().into())
        } else {
            self.read(phase, Type::B64)?
        };
        let object = self.pointer(object, space)?;
        let state = self.b.load(object.volatile(8), object.base);
        let changed = self.b.binary(Binary::Xor, state, awaited);
        let changed = self.b.binary_imm(Binary::And, changed, mbarrier::PHASE);
        let over = self.b.compare_imm(Cond::Ne, changed, 0);
        self.write(destination, Type::Pred, over)
    }

    /// Changes an mbarrier, and gives the state that it had.
    fn update(
        &mut self,
        object: Pointer,
        Update { arrivals, drops, bytes }: Update,
    ) -> Result<Value> {
        let amounts = [arrivals, drops, bytes].map(|amount| amount.unwrap_or_else(|| self.word(0)));
        let change = mbarrier::pack(&mut self.b, amounts);
        let routine = self.routine(&Form::new(Opcode::Mbarrier, [Modifier::B64]))?;
        let atomic = Atomic::Combine { global: routine, shared: routine };
        Ok(self.apply_atomic(atomic, object, Type::B64, &[change]))
    }

    /// Tells an mbarrier that some bytes have arrived.
    pub fn complete(&mut self, object: Pointer, bytes: Value) -> Result {
        let zero = self.word(0);
        let bytes = Some(self.b.binary(Binary::Sub, zero, bytes));
        self.update(object, Update { bytes, ..Update::default() }).map(drop)
    }

    pub fn cp(&mut self, syntax: &mut Syntax) -> Result {
        syntax.require(&["async"])?;
        // It comes after the cache policy.
        let mask = syntax.take_last_operand("cp_mask");
        syntax.drop_cache_hints();
        let bulk = syntax.take("bulk");
        if bulk && mask.is_none() && syntax.take("tensor") {
            return self.tensor_copy(syntax);
        }
        match syntax.take_any(&["commit_group", "wait_all", "wait_group", "prefetch", "mbarrier"]) {
            None if bulk => self.bulk_copy(syntax, mask),
            _ if mask.is_some() => Err("it cannot have .cp_mask".into()),
            Some("commit_group" | "wait_all") => syntax.operands::<0>().map(drop),
            Some("wait_group") => {
                syntax.take("read");
                syntax.operands::<1>().map(drop)
            }
            Some("prefetch") => self.advice(syntax),
            Some(_) => self.arrive_after_copies(syntax),
            None => self.small_copy(syntax),
        }
    }

    /// Without `.noinc`, the arrival first adds itself to those pending, so nothing changes.
    /// Only the sanitizer then needs to see it.
    fn arrive_after_copies(&mut self, syntax: &mut Syntax) -> Result {
        syntax.require(&["arrive"])?;
        syntax.require(&["b64"])?;
        let [object] = syntax.operands()?;
        let object = self.pointer(object, syntax.space())?;
        let arrivals = syntax.take("noinc").then(|| self.word(1));
        if arrivals.is_some() || self.purpose == Purpose::Check {
            self.update(object, Update { arrivals, ..Update::default() })?;
        }
        Ok(())
    }

    fn small_copy(&mut self, syntax: &mut Syntax) -> Result {
        syntax.require(&["ca", "cg"])?;
        if (syntax.space(), syntax.space()) != (Space::Shared, Space::Global) {
            return Err("it needs .shared.global".into());
        }
        let ([to, from, size], limit) = syntax.operands_and_option()?;
        let (to, from) = (self.pointer(to, Space::Shared)?, self.pointer(from, Space::Global)?);
        let Some(size @ (4 | 8 | 16)) = literal(size).map(|size| size as u32) else {
            return Err("it copies 4, 8 or 16 bytes".into());
        };
        let words = size as usize / 4;
        let copy = |this: &mut Self| {
            let parts = this.load_parts(from, 4, words);
            this.store_parts(to, 4, &parts);
        };
        let Some(limit) = limit else {
            copy(self);
            return Ok(());
        };
        let limit = self.source_size(limit, size)?;
        let short = self.b.compare_imm(Cond::LtU, limit, size.into());
        let whole = self.b.not(short);
        self.when(whole, copy);
        self.when(short, |this| {
            let zero = this.word(0);
            this.store_parts(to, 4, &vec![zero; words]);
            let some = this.b.compare(Cond::Ne, limit, zero);
            this.when(some, |this| {
                this.b.func[this.b.block].cold = true;
                this.copy_bytes(to, from, limit);
            });
        });
        Ok(())
    }

    /// How many bytes of a copy are read. The operand is that, or a predicate that means none.
    fn source_size(&mut self, operand: &Operand, size: u32) -> Result<Value> {
        if !self.is_predicate(operand) {
            return self.read(operand, Type::U32);
        }
        let ignored = self.read(operand, Type::Pred)?;
        let (none, all) = (self.word(0), self.word(size));
        Ok(self.b.select(ignored, none, all))
    }

    pub fn copy_bytes(&mut self, to: Pointer, from: Pointer, size: Value) {
        let args = [self.generic(to), self.generic(from), size];
        self.b.invoke(Intrinsic::Copy, &args, &[]);
    }
}
