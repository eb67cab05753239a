//! The probes of `rouge debug`: they say where each thread is, and what its variables hold.

use rouge_ir::{Op, Probe, Scalar, Skip, Space, Value};
use rouge_ptx::{Instruction, Operand, RegisterId, Symbol};

use super::Result;
use super::lowering::Lowering;
use super::purpose::{Event, Purpose, Watch, Watched};

impl<'a> Lowering<'a> {
    /// What is wanted of the current function.
    pub fn watched(&self) -> Option<&'a Watched> {
        let watchlist = self.program.watchlist().filter(|_| self.purpose == Purpose::Debug)?;
        watchlist.functions.get(&self.frame().id)
    }

    pub fn tell(&mut self, event: Event, operand: Option<Value>) {
        let operand = operand.map(|it| self.b.resize(it, Scalar::B64));
        self.b
            .effect(Op::Probe(Probe { site: event.site(), skip: Skip::Never }), operand.as_slice());
    }

    pub fn tell_entry(&mut self) {
        if self.purpose == Purpose::Debug && self.current == 0 {
            let variables = self.program.watchlist().map_or(&[][..], |it| &it.variables);
            for (&id, index) in variables.iter().zip(0..) {
                self.tell_address(Event::Variable(index), Symbol::Variable(id));
            }
        }
        let Some(watched) = self.watched() else { return };
        self.tell(Event::Enter(watched.number), None);
        for (&watch, index) in watched.values.iter().zip(0..) {
            if let Watch::Address(symbol) = watch {
                self.tell_address(Event::Value(index), symbol);
            }
        }
        self.frame()
            .function
            .params
            .iter()
            .flat_map(|it| it.register)
            .for_each(|it| self.tell_register(it));
    }

    /// A variable that has no place is left as optimised out.
    fn tell_address(&mut self, event: Event, symbol: Symbol) {
        if let Ok(place) = self.place(symbol) {
            let pointer = self.pointer_to(place);
            let address = self.generic(pointer);
            self.tell(event, Some(address));
        }
    }

    /// Called before the statement with this index.
    pub fn tell_step(&mut self, statement: usize) {
        let Some(watched) = self.watched() else { return };
        if let Ok(step) = watched.steps.binary_search(&statement) {
            // Every warp gets this far before any goes on, so that each thread has a frame to show.
            if self.current == 0 && step == watched.first_step {
                self.b.effect(Op::Cut, &[]);
            }
            self.tell(Event::Step(step as u32), None);
        }
    }

    /// Called after an instruction.
    pub fn tell_results(&mut self, instruction: &Instruction) {
        let written = match instruction.operands.first().filter(|_| self.watched().is_some()) {
            Some(Operand::Vector(all) | Operand::List(all)) => all.iter().collect(),
            Some(Operand::Pair(first, second)) => vec![&**first, second],
            only => Vec::from_iter(only),
        };
        for operand in written {
            if let Operand::Register(register) = *operand {
                self.tell_register(register);
            }
        }
    }

    fn tell_register(&mut self, register: RegisterId) {
        let values = self.watched().map_or(&[][..], |it| &it.values);
        if let Some(index) = values.iter().position(|&it| it == Watch::Register(register))
            && let Ok(value) =
                self.read(&Operand::Register(register), self.frame().body[register].ty)
        {
            self.tell(Event::Value(index as u32), Some(value));
        }
    }

    pub fn tell_return(&mut self) -> Result {
        if self.watched().is_some() {
            let result = match &self.frame().function.returns[..] {
                [only] if only.register.is_none() && matches!(only.size, 1 | 2 | 4 | 8) => {
                    let pointer = self.symbol_pointer(Symbol::Return(0), 0, Space::Generic)?;
                    self.load_parts(pointer, only.size, 1)[0]
                }
                _ => self.word(0),
            };
            self.tell(Event::Leave, Some(result));
        }
        Ok(())
    }
}
