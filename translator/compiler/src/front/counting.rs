//! The probes of `rouge profile --gpu`: one before each instruction that a GPU's counters would
//! count.

use rouge_ir::abi::WARP;
use rouge_ir::{Op, Probe, Skip, Space, Value};
use rouge_ptx::Instruction;

use super::Result;
use super::lowering::Lowering;
use super::purpose::{Counted, Operation};
use super::syntax::{Syntax, literal};

impl Lowering<'_> {
    /// Counts an instruction that comes next.
    pub fn count_instruction(&mut self, instruction: &Instruction) -> Result {
        use Operation::*;
        let mut syntax = Syntax::new(instruction);
        let (mut space, line) = (syntax.space(), self.b.line);
        let elements = syntax.ty().map_or(0, |ty| ty.size() as u32) * syntax.vector_width() as u32;
        let matrices = syntax.choose(&[("x1", 1), ("x2", 2), ("x4", 4)]).unwrap_or(4);
        let rows = Some(u32::MAX >> (WARP - 8 * matrices));
        let (operation, at, size, rows) = match (syntax.opcode, syntax.operands) {
            ("bra", _) if let Some(guard) = self.guard => {
                let branch = Counted { line, operation: Branch, space, size: 0, rows: None };
                self.add_counter(branch, &[]);
                self.when(guard, |this| {
                    this.add_counter(Counted { operation: Taken, ..branch }, &[])
                });
                return Ok(());
            }
            ("ld" | "ldu", [_, at, ..]) => (Load, at, elements, None),
            ("st", [at, ..]) => (Store, at, elements, None),
            ("atom", [_, at, ..]) | ("red", [at, ..]) => (Atomic, at, elements, None),
            ("ldmatrix", [_, at]) => (Load, at, 16, rows),
            ("stmatrix", [at, _]) => (Store, at, 16, rows),
            ("cp", [_, at, size, ..]) if syntax.take_any(&["ca", "cg"]).is_some() => {
                space = Space::Global;
                (Load, at, literal(size).unwrap_or(0) as u32, None)
            }
            _ => return Ok(()),
        };
        if matches!(space, Space::Global | Space::Shared | Space::Generic)
            && (1..=32).contains(&size)
        {
            let pointer = self.window_pointer(at, space)?;
            if matches!(pointer.space, Space::Global | Space::Shared | Space::Generic) {
                let address = self.address(pointer);
                self.add_counter(
                    Counted { line, operation, space: pointer.space, size, rows },
                    &[address],
                );
            }
        }
        Ok(())
    }

    fn add_counter(&mut self, counted: Counted, operands: &[Value]) {
        let probe = Probe { site: self.counted.len() as u32, skip: Skip::Never };
        self.counted.push(counted);
        self.b.effect(Op::Probe(probe), operands);
    }
}
