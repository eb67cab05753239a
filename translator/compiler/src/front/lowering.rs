//! The state of a kernel's lowering, and what every family of instructions does with it.
//!
//! No [`Value`] outlives the instruction that made it: whatever lasts longer is a [`Var`]. So a
//! subroutine's caller can tell what to save from its variables alone.

use rouge_ir::abi::Status;
use rouge_ir::{
    Block, Builder, DeviceModel, Intrinsic, Op, Routine, Scalar, Slot, Terminator, Value, Values,
    Var,
};
use rouge_isa::Signature;
use rouge_ptx::{FunctionId, LabelId, Symbol, VariableId};
use rustc_hash::FxHashMap;

use super::Result;
use super::debug_info::{Counter, Origin};
use super::frame::{Frame, Subroutines};
use super::kernel_info::KernelInfo;
use super::limits::{MAX_SIZE, Usage, too_large};
use super::program::Program;
use super::purpose::{Counted, Purpose};

/// A kernel that is being translated.
pub struct Lowering<'a> {
    pub b: Builder<'a>,
    pub program: &'a Program,
    pub info: &'a KernelInfo,
    pub model: &'a DeviceModel,
    /// Every copy of a function, in the order in which they are lowered.
    pub frames: Vec<Frame<'a>>,
    /// The frame whose names operands use.
    pub current: usize,
    /// While an instruction only computes, the predicate that its results are written under.
    pub guard: Option<Value>,
    /// The flag of the extended-precision instructions.
    pub carry: Var,
    /// The forms that a mnemonic alone decides, once they have been decoded.
    pub forms: FxHashMap<&'a str, (Routine, Signature)>,
    /// Local variables that frames share: a function's large ones, and those of the module.
    pub common_slots: FxHashMap<(Option<FunctionId>, Symbol), Slot>,
    /// The parts of each register that is declared at module scope.
    pub module_registers: FxHashMap<VariableId, Vec<Var>>,
    pub subroutines: Subroutines,
    /// The stack pointer, once anything needs it.
    pub stack_top: Option<Var>,
    pub usage: Usage,
    /// What each instruction's line stands for, if the kernel is to be checked.
    pub origins: Vec<Origin>,
    pub counters: FxHashMap<Counter, Var>,
    pub purpose: Purpose,
    pub counted: Vec<Counted>,
    /// For [`Kernel::cpu_only`](super::Kernel::cpu_only).
    pub cpu_only: Option<String>,
    pub uses_reserved_shared: bool,
    /// Whether the shared addresses of this instruction may be in another block.
    pub names_peers: bool,
}

impl<'a> Lowering<'a> {
    /// How much more the kernel may grow. It is an error if it has grown too much.
    pub fn room(&self) -> Result<usize> {
        let size = self.usage.size + self.b.func.insts.len() + self.b.func.vars.len();
        MAX_SIZE.checked_sub(size).ok_or_else(too_large)
    }

    /// Makes a copy of a function, whose body is lowered later.
    pub fn add_frame(&mut self, id: FunctionId) -> usize {
        let function = &self.program.module()[id];
        let body =
            function.body().expect("`KernelInfo` has parsed every function that can be called");
        self.usage.size += body.statements.len() + body.registers.len();
        self.frames.push(Frame {
            id,
            function,
            body,
            call: 0,
            entry: self.b.func.add_block(),
            exit: self.b.func.add_block(),
            registers: vec![None; body.registers.len()],
            places: FxHashMap::default(),
            labels: FxHashMap::default(),
        });
        self.frames.len() - 1
    }

    pub fn frame(&self) -> &Frame<'a> {
        &self.frames[self.current]
    }

    /// Runs `lower` with the names of another frame.
    pub fn in_frame<T>(&mut self, frame: usize, lower: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.current, frame);
        let result = lower(self);
        self.current = outer;
        result
    }

    /// Runs `lower` with its instructions going to another block.
    pub fn in_block<T>(&mut self, block: Block, lower: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.b.block, block);
        let result = lower(self);
        self.b.block = outer;
        result
    }

    /// The block that a label starts.
    pub fn label(&mut self, label: LabelId) -> Block {
        *self.frames[self.current].labels.entry(label).or_insert_with(|| self.b.func.add_block())
    }

    /// Jumps to `block`, and goes on there.
    pub fn continue_in(&mut self, block: Block) {
        self.b.jump(block, &[]);
        self.b.block = block;
    }

    /// Ends the block. What follows is dead until the next label.
    pub fn end(&mut self, terminator: Terminator) {
        self.b.end(terminator);
        self.b.block = self.b.func.add_block();
    }

    /// Lowers something that happens only if `pred` is true.
    pub fn when<T>(&mut self, pred: Value, lower: impl FnOnce(&mut Self) -> T) -> T {
        let (then, after) = (self.b.func.add_block(), self.b.func.add_block());
        self.b.branch(pred, then, after);
        self.b.block = then;
        let result = lower(self);
        self.continue_in(after);
        result
    }

    /// Stops the whole block.
    pub fn fault(&mut self, status: Status) {
        self.b.func[self.b.block].cold = true;
        self.end(Terminator::Return(status));
    }

    pub fn get(&mut self, var: Var) -> Value {
        self.b.op(Op::Get(var), &[], self.b.func.vars[var])
    }

    /// Writes a variable, under the guard if there is one.
    pub fn set(&mut self, var: Var, mut value: Value) {
        if let Some(guard) = self.guard {
            let old = self.get(var);
            value = self.b.select(guard, value, old);
        }
        self.b.effect(Op::Set(var), &[value]);
    }

    /// Appends an intrinsic that may fault, which it says in one more result.
    pub fn invoke_checked(
        &mut self,
        intrinsic: Intrinsic,
        args: &[Value],
        results: &[Scalar],
    ) -> Values {
        let mut results = self.b.invoke(intrinsic, args, &[results, &[Scalar::Pred]].concat());
        let failed = results.remove(results.len() - 1);
        self.when(failed, |this| this.fault(Status::Trap));
        results
    }
}
