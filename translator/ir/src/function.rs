//! A function: blocks, instructions and values, named by typed handles.

use std::ops::{self, Range};

use cranelift_entity::{EntityRef, EntitySet, PrimaryMap, SecondaryMap};
use smallvec::SmallVec;

use crate::abi::Status;
use crate::intrinsic::{Form, Intrinsic};
use crate::{Binary, Block, Inst, Op, Routine, RoutineData, Scalar, Slot, Table, Type, Value, Var};

pub type Values = SmallVec<[Value; 4]>;

/// A kernel, with everything that it calls folded in.
///
/// Nothing jumps to the entry block. In thread IR it has no parameters; in lane IR it has one, the
/// address of the [`Context`](crate::abi::Context). Blocks that cannot be reached, and instructions
/// that are in no block, are garbage.
#[derive(Clone)]
pub struct Function {
    pub name: String,
    pub blocks: PrimaryMap<Block, BlockData>,
    pub insts: PrimaryMap<Inst, InstData>,
    pub(crate) values: PrimaryMap<Value, (Type, Def)>,
    pub vars: PrimaryMap<Var, Scalar>,
    pub slots: PrimaryMap<Slot, SlotData>,
    pub routines: PrimaryMap<Routine, RoutineData>,
    pub tables: PrimaryMap<Table, Vec<u64>>,
    /// Lane IR: pieces of a long kernel that are compiled as functions of their own.
    pub parts: Vec<Function>,
}

#[derive(Clone, Default)]
pub struct BlockData {
    pub params: Vec<Value>,
    pub insts: Vec<Inst>,
    pub terminator: Terminator,
    /// Seldom runs, so it belongs out of line.
    pub cold: bool,
}

#[derive(Clone)]
pub struct InstData {
    pub op: Op,
    pub args: Values,
    pub results: Values,
    /// The line of PTX that it came from, or zero.
    pub line: u32,
}

impl InstData {
    /// The offsets from its address that a GPU accesses, to whose size they must be aligned. ptxas
    /// narrows a vector load to the half, or the quarter, that `is_used`.
    pub fn extent(&self, is_used: impl Fn(Value) -> bool) -> Option<Range<i32>> {
        let access = self.op.access()?;
        let (first, count) = match self.op {
            Op::Load(_) => {
                let mut used = (0..).zip(&self.results).filter(|it| is_used(*it.1)).map(|it| it.0);
                let first: u32 = used.next().unwrap_or(0);
                let count = (used.last().map_or(0, |last| first ^ last) + 1).next_power_of_two();
                (first / count * count, count)
            }
            Op::Store(_) => (0, self.args.len() as u32 - 1),
            _ => (0, 1),
        };
        let [start, end] = [first, first + count].map(|it| access.element(it.into()).offset);
        Some(start..end)
    }
}

/// Where a value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Def {
    Inst(Inst),
    Param(Block),
}

#[derive(Clone, Copy, Debug)]
pub struct SlotData {
    pub size: u32,
    pub align: u32,
}

/// A jump's target, and the values of its parameters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edge {
    pub block: Block,
    pub args: Values,
}

impl Edge {
    pub fn new(block: Block, args: &[Value]) -> Edge {
        Edge { block, args: args.into() }
    }
}

impl From<Block> for Edge {
    fn from(block: Block) -> Edge {
        Edge::new(block, &[])
    }
}

#[derive(Clone, Debug, Default)]
pub enum Terminator {
    Jump(Edge),
    /// Takes the first edge if the scalar predicate is true.
    Branch(Value, [Edge; 2]),
    /// Takes the edge that the `B32` numbers, or the last if there are too few.
    Switch(Value, Vec<Edge>),
    /// Thread IR: the thread is done.
    #[default]
    Exit,
    /// The whole block stops. Thread IR uses this for faults alone.
    Return(Status),
}

impl Terminator {
    pub fn edges(&self) -> &[Edge] {
        match self {
            Terminator::Jump(edge) => std::slice::from_ref(edge),
            Terminator::Branch(_, edges) => edges,
            Terminator::Switch(_, edges) => edges,
            Terminator::Exit | Terminator::Return(_) => &[],
        }
    }

    pub fn edges_mut(&mut self) -> &mut [Edge] {
        match self {
            Terminator::Jump(edge) => std::slice::from_mut(edge),
            Terminator::Branch(_, edges) => edges,
            Terminator::Switch(_, edges) => edges,
            Terminator::Exit | Terminator::Return(_) => &mut [],
        }
    }

    /// The value that chooses among the edges.
    pub fn selector(&self) -> Option<Value> {
        match *self {
            Terminator::Branch(value, _) | Terminator::Switch(value, _) => Some(value),
            _ => None,
        }
    }

    /// The selector and every edge's arguments.
    pub fn uses(&self) -> impl Iterator<Item = Value> {
        let args = self.edges().iter().flat_map(|edge| edge.args.iter().copied());
        self.selector().into_iter().chain(args)
    }

    pub fn map_uses(&mut self, mut map: impl FnMut(Value) -> Value) {
        if let Terminator::Branch(value, _) | Terminator::Switch(value, _) = self {
            *value = map(*value);
        }
        for arg in self.edges_mut().iter_mut().flat_map(|edge| &mut edge.args) {
            *arg = map(*arg);
        }
    }
}

impl Function {
    pub const ENTRY: Block = Block::FIRST;

    /// A function whose entry block is empty.
    pub fn new(name: impl Into<String>) -> Function {
        Function {
            name: name.into(),
            blocks: [BlockData::default()].into_iter().collect(),
            insts: PrimaryMap::new(),
            values: PrimaryMap::new(),
            vars: PrimaryMap::new(),
            slots: PrimaryMap::new(),
            routines: PrimaryMap::new(),
            tables: PrimaryMap::new(),
            parts: Vec::new(),
        }
    }

    pub fn add_block(&mut self) -> Block {
        self.blocks.push(BlockData::default())
    }

    pub fn add_param(&mut self, block: Block, ty: Type) -> Value {
        let value = self.values.push((ty, Def::Param(block)));
        self.blocks[block].params.push(value);
        value
    }

    /// Makes an instruction, which is in no block yet.
    pub fn add_inst(&mut self, op: Op, args: &[Value], results: &[Type], line: u32) -> Inst {
        let def = Def::Inst(self.insts.next_key());
        let results = results.iter().map(|&ty| self.values.push((ty, def))).collect();
        self.insts.push(InstData { op, args: args.into(), results, line })
    }

    /// Finds or adds a routine.
    pub fn routine(&mut self, data: RoutineData) -> Routine {
        intern(&mut self.routines, data)
    }

    /// Finds or adds a routine whose form is a changed copy of another's, with the same operands.
    pub fn refine(&mut self, routine: Routine, change: impl FnOnce(&mut Form)) -> Routine {
        let mut data = self.routines[routine].clone();
        if let Intrinsic::Compute(form) = &mut data.intrinsic {
            change(form);
        }
        self.routine(data)
    }

    /// The intrinsic that an operation runs, if it runs one.
    pub fn intrinsic(&self, op: Op) -> Option<&Intrinsic> {
        Some(&self.routines[op.routine()?].intrinsic)
    }

    /// The form of a routine that only computes.
    pub fn form(&self, routine: Routine) -> Option<&Form> {
        self.routines[routine].form()
    }

    /// Finds or adds a table.
    pub fn table(&mut self, lanes: Vec<u64>) -> Table {
        intern(&mut self.tables, lanes)
    }

    /// One more than the highest value's index.
    pub fn value_count(&self) -> usize {
        self.values.len()
    }

    pub fn ty(&self, value: Value) -> Type {
        self.values[value].0
    }

    pub fn types(&self, values: &[Value]) -> Vec<Type> {
        values.iter().map(|&value| self.ty(value)).collect()
    }

    pub fn def(&self, value: Value) -> Def {
        self.values[value].1
    }

    /// The instruction that computes `value`, unless it is a parameter.
    pub fn inst_of(&self, value: Value) -> Option<&InstData> {
        if let Def::Inst(inst) = self.def(value) { Some(&self.insts[inst]) } else { None }
    }

    /// The operation and arguments behind `value`, in a form that patterns can match.
    pub fn expr(&self, value: Value) -> Option<(Op, &[Value])> {
        self.inst_of(value).map(|inst| (inst.op, inst.args.as_slice()))
    }

    /// The bits of `value`, if they are known and the same in every lane.
    pub fn constant(&self, value: Value) -> Option<u64> {
        if let (Op::Const(bits), _) = self.expr(value)? { Some(bits) } else { None }
    }

    /// Every lane of a constant.
    pub fn lanes(&self, value: Value) -> Option<Vec<u64>> {
        match self.expr(value)?.0 {
            Op::Const(bits) => Some(vec![bits; self.ty(value).lanes.into()]),
            Op::Lanes(table) => Some(self.tables[table].clone()),
            _ => None,
        }
    }

    /// Splits `value` into `x op constant`.
    pub fn immediate(&self, value: Value) -> Option<(Binary, Value, u64)> {
        let (Op::Binary(op), &[x, y]) = self.expr(value)? else { return None };
        Some((op, x, self.constant(y)?))
    }

    /// The instructions of some blocks, in order.
    pub fn insts_in(&self, blocks: &[Block]) -> impl DoubleEndedIterator<Item = &InstData> {
        blocks.iter().flat_map(|&block| &self[block].insts).map(|&inst| &self[inst])
    }

    pub fn successors(&self, block: Block) -> impl Iterator<Item = Block> {
        self.blocks[block].terminator.edges().iter().map(|edge| edge.block)
    }

    /// The values that something uses.
    pub fn used_values(&self) -> EntitySet<Value> {
        let mut used = EntitySet::new();
        for block in self.blocks.values() {
            used.extend(block.insts.iter().flat_map(|&inst| self[inst].args.iter().copied()));
            used.extend(block.terminator.uses());
        }
        used
    }

    /// For each block parameter, the argument that each edge from `blocks` gives it.
    pub fn incoming(&self, blocks: &[Block]) -> SecondaryMap<Value, SmallVec<[Value; 2]>> {
        let mut incoming = SecondaryMap::<Value, SmallVec<_>>::new();
        for edge in blocks.iter().flat_map(|&block| self[block].terminator.edges()) {
            for (&param, &arg) in self[edge.block].params.iter().zip(&edge.args) {
                incoming[param].push(arg);
            }
        }
        incoming
    }

    /// The blocks that can be reached, each before those that it dominates.
    pub fn reverse_postorder(&self) -> Vec<Block> {
        let mut seen = EntitySet::new();
        let mut order = Vec::new();
        let mut path = vec![(Function::ENTRY, self[Function::ENTRY].terminator.edges())];
        while let Some((block, edges)) = path.last_mut() {
            match edges.split_off_last() {
                Some(edge) if seen.insert(edge.block) => {
                    path.push((edge.block, self[edge.block].terminator.edges()));
                }
                Some(_) => {}
                None => {
                    order.push(*block);
                    path.pop();
                }
            }
        }
        order.reverse();
        order
    }
}

fn intern<K: EntityRef, V: PartialEq>(map: &mut PrimaryMap<K, V>, value: V) -> K {
    let known = map.keys().find(|&key| map[key] == value);
    known.unwrap_or_else(|| map.push(value))
}

macro_rules! index_by {
    ($($handle:ident => $field:ident: $data:ty),*) => {$(
        impl ops::Index<$handle> for Function {
            type Output = $data;
            fn index(&self, handle: $handle) -> &$data {
                &self.$field[handle]
            }
        }

        impl ops::IndexMut<$handle> for Function {
            fn index_mut(&mut self, handle: $handle) -> &mut $data {
                &mut self.$field[handle]
            }
        }
    )*};
}

index_by!(Block => blocks: BlockData, Inst => insts: InstData);
