//! The table of known expressions, and the placing of new ones.

use cranelift_entity::SecondaryMap;
use cranelift_entity::packed_option::PackedOption;
use rouge_ir::cfg::Cfg;

use rouge_ir::{Binary, Block, Function, Inst, Op, Type, Value, Values};
use rustc_hash::FxHashMap;

/// Which loops an invariant instruction leaves.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hoist {
    /// In thread IR, what leaves a loop may have to be kept for every thread.
    Never,
    Always,
    /// The outermost loop is the scheduler's, and each region keeps its own invariants.
    WithinOutermost,
}

/// Gives a simpler value that is equal to an operation on some arguments.
pub type Simplify = fn(&mut Numbering, Op, &[Value], Type) -> Option<Value>;

/// The sweep's state. Rules make new values through it, so that those are simplified too.
pub struct Numbering<'a> {
    pub func: &'a mut Function,
    cfg: &'a Cfg,
    hoist: Hoist,
    /// The latest value of each expression.
    known: FxHashMap<(Op, Values, Type), Value>,
    homes: SecondaryMap<Value, PackedOption<Block>>,
    simplify: Simplify,
    block: Block,
    pub line: u32,
}

impl<'a> Numbering<'a> {
    pub fn new(func: &'a mut Function, cfg: &'a Cfg, hoist: Hoist, simplify: Simplify) -> Self {
        let (known, homes) =
            (FxHashMap::default(), SecondaryMap::with_capacity(func.value_count()));
        Numbering { func, cfg, hoist, known, homes, simplify, block: Function::ENTRY, line: 0 }
    }

    pub fn make(&mut self, op: Op, args: &[Value], ty: Type) -> Value {
        let mut args = Values::from(args);
        self.find(op, &mut args, ty).unwrap_or_else(|| {
            let inst = self.func.add_inst(op, &args, &[ty], self.line);
            self.place_pure(inst);
            self.func[inst].results[0]
        })
    }

    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        self.make(Op::Const(bits & ty.scalar.ones()), &[], ty)
    }

    pub fn binary(&mut self, op: Binary, x: Value, y: Value) -> Value {
        self.make(Op::Binary(op), &[x, y], self.func.ty(x))
    }

    pub fn binary_imm(&mut self, op: Binary, x: Value, bits: u64) -> Value {
        let y = self.constant(self.func.ty(x), bits);
        self.binary(op, x, y)
    }

    /// Starts on a block, and takes its instructions out to be [visited](Self::visit).
    pub fn enter(&mut self, block: Block) -> Vec<Inst> {
        self.block = block;
        for &param in &self.func[block].params {
            self.homes[param] = block.into();
        }
        std::mem::take(&mut self.func[block].insts)
    }

    /// Places an instruction, or else gives the value that replaces its one result.
    pub fn visit(&mut self, inst: Inst) -> Option<Value> {
        let data = &self.func[inst];
        let (true, &[result]) = (data.op.is_pure(), &data.results[..]) else {
            self.place(inst, self.block);
            return None;
        };
        let mut args = data.args.clone();
        let better = self.find(data.op, &mut args, self.func.ty(result));
        if better.is_none() {
            self.func[inst].args = args;
            self.place_pure(inst);
        }
        better
    }

    /// An equal value that is available here. Puts `args` in their canonical order.
    fn find(&mut self, op: Op, args: &mut Values, ty: Type) -> Option<Value> {
        if matches!(op, Op::Binary(op) if op.commutes()) {
            args.sort_by_key(|&arg| (self.func.constant(arg).is_some(), arg));
        }
        (self.simplify)(self, op, args, ty).or_else(|| {
            let known = *self.known.get(&(op, args.clone(), ty))?;
            self.cfg.dominates(self.homes[known].expand()?, self.block).then_some(known)
        })
    }

    fn place_pure(&mut self, inst: Inst) {
        let data = &self.func[inst];
        let result = data.results[0];
        let key = (data.op, data.args.clone(), self.func.ty(result));
        if self.func[self.block].cold {
            self.known.entry(key).or_insert(result);
        } else {
            self.known.insert(key, result);
        }
        self.place(inst, self.best_block(&data.args));
    }

    fn place(&mut self, inst: Inst, block: Block) {
        self.func[block].insts.push(inst);
        for &result in &self.func[inst].results {
            self.homes[result] = block.into();
        }
    }

    fn best_block(&self, args: &[Value]) -> Block {
        if self.hoist == Hoist::Never {
            return if args.is_empty() { Function::ENTRY } else { self.block };
        }
        let mut best = self.block;
        // What only a cold block needs would cost the hot path a register.
        while let Some(header) = self.cfg.innermost(best).filter(|_| !self.func[best].cold) {
            let outside = self.cfg.parent(header).expect("the entry is in no loop");
            let available = |&arg: &Value| self.cfg.dominates(self.homes[arg].unwrap(), outside);
            let allowed = self.hoist == Hoist::Always || self.cfg.innermost(outside).is_some();
            if !allowed || !args.iter().all(available) {
                break;
            }
            best = outside;
        }
        best
    }
}

/// The scalar that is in every lane of `value`.
pub fn splatted(n: &mut Numbering, value: Value) -> Option<Value> {
    match n.func.expr(value)? {
        (Op::Splat, &[scalar]) => Some(scalar),
        (Op::Const(bits), _) => Some(n.constant(n.func.ty(value).by(1), bits)),
        _ => None,
    }
}
