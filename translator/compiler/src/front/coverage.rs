//! The flags of `rouge coverage`: a byte for each basic block of the PTX and for each way out of a
//! branch, which a kernel sets as it gets there. Their address is the symbol after the module's
//! own.

use rouge_ir::{Cond, Op, Scalar, Space, Value};
use rouge_ptx::{Function, Instruction, Loc, Module, SourceLine, Statement};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::address::Pointer;
use super::lowering::Lowering;

/// What a flag says, once it is set.
#[derive(Debug, Serialize, Deserialize)]
pub enum Point {
    Lines(Vec<SourceLine>),
    /// `number` counts the branches on that line, within their function.
    Branch {
        source: SourceLine,
        number: u32,
        is_taken: bool,
    },
}

#[derive(Debug, Default)]
pub struct Coverage {
    /// One for each flag.
    pub points: Vec<Point>,
    /// By an instruction's line of PTX: the flag of the block that it starts, and the first of its
    /// two if it branches.
    blocks: FxHashMap<u32, usize>,
    branches: FxHashMap<u32, usize>,
}

impl Coverage {
    pub fn of(module: &Module) -> Coverage {
        let mut coverage = Coverage::default();
        if !module.files.is_empty() {
            module.functions.iter().for_each(|function| coverage.add(module, function));
        }
        coverage
    }

    fn add(&mut self, module: &Module, function: &Function) {
        let source = |loc: Loc| {
            let file = module.files.get(&loc.file).filter(|_| loc.line > 0)?;
            Some(SourceLine { file: file.clone(), line: loc.line })
        };
        let (mut current, mut pending, mut block) = (None, Vec::new(), None);
        let mut numbers = FxHashMap::<SourceLine, u32>::default();
        for statement in function.body().map_or(&[][..], |body| &body.statements) {
            let instruction = match *statement {
                Statement::Instruction(ref instruction) => instruction,
                Statement::Label(_) => {
                    block = None;
                    continue;
                }
                Statement::Loc { at, inlined_at, .. } => {
                    current = source(at);
                    pending = Vec::from_iter(
                        current.clone().into_iter().chain(inlined_at.and_then(source)),
                    );
                    continue;
                }
            };
            let line = function.line_at(instruction.position);
            if !pending.is_empty() {
                let flag = *block.get_or_insert_with(|| {
                    self.blocks.insert(line, self.points.len());
                    self.points.push(Point::Lines(Vec::new()));
                    self.points.len() - 1
                });
                if let Point::Lines(lines) = &mut self.points[flag] {
                    lines.append(&mut pending);
                }
            }
            let leaves = matches!(instruction.opcode(), "bra" | "brx" | "ret" | "exit" | "trap");
            if let Some(source) = current.as_ref().filter(|_| leaves && instruction.guard.is_some())
            {
                let number = *numbers.entry(source.clone()).and_modify(|it| *it += 1).or_default();
                self.branches.insert(line, self.points.len());
                self.points.extend([true, false].map(|is_taken| Point::Branch {
                    source: source.clone(),
                    number,
                    is_taken,
                }));
            }
            if leaves || instruction.opcode() == "call" {
                block = None;
            }
        }
    }
}

impl Lowering<'_> {
    /// Sets the flags of an instruction that comes next.
    pub fn cover(&mut self, instruction: &Instruction, guard: Option<Value>) {
        let Some(coverage) = self.program.coverage() else { return };
        let line = self.frame().function.line_at(instruction.position);
        if let Some(&flag) = coverage.blocks.get(&line) {
            self.set_flag(flag, None);
        }
        if let Some((&flag, taken)) = coverage.branches.get(&line).zip(guard) {
            let other = self.b.not(taken);
            self.set_flag(flag, Some(taken));
            self.set_flag(flag + 1, Some(other));
        }
    }

    /// It looks first, or all the workers would fight over the flag's cache line.
    fn set_flag(&mut self, flag: usize, condition: Option<Value>) {
        let symbol = Op::Symbol(self.program.module().variables.len() as u32);
        let at = Pointer::at(Space::Global, self.b.op(symbol, &[], Scalar::B64)).plus(flag as u64);
        let old = self.load_parts(at, 1, 1)[0];
        let is_clear = self.b.compare_imm(Cond::Eq, old, 0);
        self.when(is_clear, |this| {
            this.b.func[this.b.block].cold = true;
            let (one, always) = (this.word(1), this.b.constant(Scalar::Pred, 1));
            this.when(condition.unwrap_or(always), |this| this.store_parts(at, 1, &[one]));
        });
    }
}
