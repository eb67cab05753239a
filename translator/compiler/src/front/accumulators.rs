//! Finds, for the sanitizer, uses of `wgmma`'s accumulators that come before the wait for them.
//!
//! A thread counts the groups of products that it has committed, and those that it has waited for.
//! The first and the last register of an accumulator each have a variable with the number of their
//! group, which a `mov` passes on.

use rouge_ir::{Asynchrony, Binary, Cond, Function, Hint, Op, Scalar, Value, Var};
use rouge_ptx::{Instruction, Operand, RegisterId};

use super::debug_info::{Counter, groups_left};
use super::lowering::Lowering;

impl Lowering<'_> {
    pub fn follow_accumulators(&mut self, instruction: &Instruction) {
        let has = |word| instruction.modifiers().any(|it| it == word);
        let frame = self.current;
        let group = |register| Counter::Group(frame, register);
        match (instruction.opcode(), &instruction.operands[..]) {
            ("wgmma", operands) => {
                let committed = self.count(Counter::Committed);
                let open = self.b.binary_imm(Binary::Add, committed, 1);
                if has("commit_group") {
                    self.set_count(Counter::Committed, open);
                } else if has("wait_group") {
                    let left = groups_left(instruction).into();
                    let waited = self.b.binary_imm(Binary::Sub, committed, left);
                    let before = self.count(Counter::Completed);
                    let completed = self.b.binary(Binary::MaxS, waited, before);
                    self.set_count(Counter::Completed, completed);
                } else if let [Operand::Vector(all), ..] = operands {
                    let ends = all.first().into_iter().chain(all.last()).flat_map(registers);
                    ends.for_each(|register| self.set_count(group(register), open));
                }
            }
            _ if self.counters.is_empty() => {}
            ("mov", [to, from]) => {
                let source = registers(from).find_map(|it| self.counters.get(&group(it)).copied());
                for register in registers(to) {
                    if source.is_some() || self.counters.contains_key(&group(register)) {
                        let number = source.map(|it| self.get(it)).unwrap_or_else(|| self.word(0));
                        self.set_count(group(register), number);
                    }
                }
            }
            (_, operands) => {
                let mut used = operands.iter().flat_map(registers);
                if let Some(number) = used.find_map(|it| self.counters.get(&group(it)).copied()) {
                    self.check_completed(number);
                }
            }
        }
    }

    fn check_completed(&mut self, group: Var) {
        let (group, completed) = (self.get(group), self.count(Counter::Completed));
        let mut is_early = self.b.compare(Cond::LtS, completed, group);
        if let Some(guard) = self.guard {
            is_early = self.b.binary(Binary::And, is_early, guard);
        }
        self.when(is_early, |this| {
            this.b.func[this.b.block].cold = true;
            this.b.effect(Op::Hint(Hint { asynchrony: Asynchrony::Early, ..Hint::default() }), &[]);
        });
    }

    fn count(&mut self, counter: Counter) -> Value {
        let var = self.variable_for(counter);
        self.get(var)
    }

    fn set_count(&mut self, counter: Counter, value: Value) {
        let var = self.variable_for(counter);
        self.set(var, value);
    }

    /// It starts at zero.
    fn variable_for(&mut self, counter: Counter) -> Var {
        if let Some(&var) = self.counters.get(&counter) {
            return var;
        }
        let var = self.b.func.vars.push(Scalar::B32);
        self.in_block(Function::ENTRY, |this| {
            let zero = this.word(0);
            this.b.effect(Op::Set(var), &[zero]);
        });
        self.counters.insert(counter, var);
        var
    }
}

fn registers(operand: &Operand) -> impl Iterator<Item = RegisterId> {
    let elements = match operand {
        Operand::Vector(elements) => elements,
        _ => std::slice::from_ref(operand),
    };
    elements.iter().filter_map(|it| if let Operand::Register(id) = it { Some(*id) } else { None })
}
