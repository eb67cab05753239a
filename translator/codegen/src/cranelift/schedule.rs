//! Orders the quads of wide operations, to limit register pressure.
//!
//! Finishing each operation before the next makes every temporary as wide as the vector, and the
//! registers group out. So a block is cut into *groups*, and a group is emitted whole for its first
//! quad, then for its second, and so on. Its temporaries then take one quad each, and out-of-order
//! execution overlaps the copies as long as they are short. A group that grows too long is cut
//! where the fewest wide values are live.
//!
//! Only the first instruction of a group may store, or read a vector across its quads.

use cranelift_entity::{EntitySet, SecondaryMap};
use rouge_ir::{Block, Def, Function, Inst, InstData, Op, Order, Value};

/// The most vector operations in a group: a few copies should fit in the CPU's scheduler together.
const MAX_OPERATIONS: usize = 32;
/// The most splats in a group, each of which holds a register until the last quad is done.
const MAX_SPLATS: usize = 4;

/// How an instruction takes part in a group.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Each quad of its result needs only the same quad of its arguments.
    PerQuad,
    /// It reads no vector and changes nothing, so it is done once, along with the first quad.
    Once,
    /// It needs every quad of the instructions before it, so it starts a group.
    Boundary,
}

impl Role {
    pub fn of(func: &Function, inst: &InstData) -> Role {
        let is_load = matches!(inst.op, Op::Load(access) if access.order != Order::Volatile);
        match inst.op {
            Op::Const(_) | Op::Undef | Op::Lanes(_) | Op::Splat => Role::Once,
            op if !op.is_lanewise() && !is_load => Role::Boundary,
            _ if func.ty(inst.results[0]).is_vector() => Role::PerQuad,
            _ => Role::Once,
        }
    }
}

pub struct Scheduler<'f> {
    func: &'f Function,
    /// The last instruction to use each value that no terminator and no other block uses.
    last_uses: SecondaryMap<Value, Option<Inst>>,
}

impl<'f> Scheduler<'f> {
    pub fn new(func: &'f Function, blocks: &[Block]) -> Scheduler<'f> {
        let mut blocks_of: SecondaryMap<Inst, Option<Block>> = SecondaryMap::new();
        let mut last_uses = SecondaryMap::new();
        let mut live_out = EntitySet::new();
        for &block in blocks {
            for &inst in &func[block].insts {
                blocks_of[inst] = Some(block);
                for &arg in &func[inst].args {
                    let defined_in = match func.def(arg) {
                        Def::Inst(def) => blocks_of[def],
                        Def::Param(block) => Some(block),
                    };
                    last_uses[arg] = Some(inst);
                    live_out.extend((defined_in != Some(block)).then_some(arg));
                }
            }
            live_out.extend(func[block].terminator.uses());
        }
        live_out.iter().for_each(|value| last_uses[value] = None);
        Scheduler { func, last_uses }
    }

    /// Whether `inst` is known to be the last use of `value`.
    pub fn is_last_use(&self, value: Value, inst: Inst) -> bool {
        self.last_uses[value] == Some(inst)
    }

    /// How many of `insts` make up their first group.
    pub fn group_length(&self, insts: &[Inst]) -> usize {
        let (mut operations, mut splats, mut live) = (0, 0, 0);
        let mut narrowest = (i32::MAX, 1);
        for (at, &inst) in insts.iter().enumerate() {
            let data = &self.func[inst];
            let role = Role::of(self.func, data);
            if role == Role::Boundary && at > 0 {
                return at;
            }
            operations += usize::from(role == Role::PerQuad);
            splats += usize::from(data.op == Op::Splat);
            if operations > MAX_OPERATIONS || splats > MAX_SPLATS {
                return narrowest.1;
            }
            live += self.pressure_change(inst);
            if role == Role::PerQuad && live <= narrowest.0 {
                narrowest = (live, at + 1);
            }
        }
        insts.len()
    }

    /// How many more bits of wide values are live after `inst` than before.
    fn pressure_change(&self, inst: Inst) -> i32 {
        let InstData { args, results, .. } = &self.func[inst];
        let is_first = |&(at, arg): &(usize, &Value)| !args[..at].contains(arg);
        let distinct = args.iter().enumerate().filter(is_first).map(|(_, &arg)| arg);
        let killed = distinct.filter(|&arg| self.is_last_use(arg, inst));
        let defined: i32 = results.iter().map(|&result| self.wide_bits(result)).sum();
        defined - killed.map(|arg| self.wide_bits(arg)).sum::<i32>()
    }

    fn wide_bits(&self, value: Value) -> i32 {
        let ty = self.func.ty(value);
        match self.func.inst_of(value).map(|inst| Role::of(self.func, inst)) {
            Some(Role::Once) => 0,
            _ if ty.is_vector() => ty.scalar.bits().max(32) as i32 * i32::from(ty.lanes),
            _ => 0,
        }
    }
}
