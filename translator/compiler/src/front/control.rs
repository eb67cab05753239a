//! Branches, and the ways out of a function.

use rouge_ir::Terminator;
use rouge_ir::abi::Status;
use rouge_ptx::{Operand, Type};

use super::Result;
use super::lowering::Lowering;
use super::purpose::{Event, Purpose};
use super::syntax::Syntax;

impl Lowering<'_> {
    pub fn bra(&mut self, syntax: &mut Syntax) -> Result {
        syntax.take("uni");
        let &[Operand::Label(label)] = syntax.operands()? else {
            return Err("its operand is not a label".into());
        };
        let (target, next) = (self.label(label), self.b.func.add_block());
        match self.guard {
            Some(pred) => self.b.branch(pred, target, next),
            None => self.b.jump(target, &[]),
        }
        self.b.block = next;
        Ok(())
    }

    pub fn brx(&mut self, syntax: &mut Syntax) -> Result {
        syntax.require(&["idx"])?;
        syntax.take("uni");
        let (index, labels) = match syntax.operands()? {
            [index, Operand::BranchTargets(list)] => (index, &self.frame().body[*list]),
            _ => return Err("its second operand is not a .branchtargets list".into()),
        };
        if labels.is_empty() {
            return Err("its list of targets is empty".into());
        }
        self.usage.size += labels.len();
        let index = self.read(index, Type::U32)?;
        let edges = labels.iter().map(|&label| self.label(label).into()).collect();
        self.end(Terminator::Switch(index, edges));
        Ok(())
    }

    /// `ret`, `exit`, `trap`, and `brkpt`, which traps when there is no debugger.
    pub fn leave(&mut self, syntax: &mut Syntax) -> Result {
        let [] = syntax.operands()?;
        match syntax.opcode {
            "ret" => {
                syntax.take("uni");
                self.tell_return()?;
                self.end(Terminator::Jump(self.frame().exit.into()));
            }
            "exit" => {
                if self.purpose == Purpose::Debug {
                    self.tell(Event::Exit, None);
                }
                self.end(Terminator::Exit);
            }
            "brkpt" if self.purpose == Purpose::Debug => self.tell(Event::Break, None),
            _ => self.fault(Status::Trap),
        }
        Ok(())
    }

    /// What does nothing here: a sleep may last no time, nothing counts events, and a grid starts
    /// only when those that it depends on are done.
    pub fn scheduling_hint(&mut self, syntax: &mut Syntax) -> Result {
        match syntax.opcode {
            "griddepcontrol" => {
                syntax.require(&["launch_dependents", "wait"])?;
                syntax.operands::<0>().map(drop)
            }
            opcode => {
                syntax.take(if opcode == "nanosleep" { "u32" } else { "mask" });
                let [operand] = syntax.operands()?;
                self.read(operand, Type::U32).map(drop)
            }
        }
    }
}
