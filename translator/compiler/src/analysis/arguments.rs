//! Finds the arguments that code would gain by knowing: strides, divisors, and the *flags* that
//! choose a path. Offsets and bounds would gain it little, and change from launch to launch.

use std::array::from_fn;
use std::collections::{BTreeMap, BTreeSet};

use cranelift_entity::{EntitySet, SecondaryMap};
use rouge_ir::abi::{Argument, Wanted};
use rouge_ir::cfg::Cfg;
use rouge_ir::{Binary, Block, Function, InstData, Op, Space, Terminator, Value, eval};
use rustc_hash::FxHashMap;

use super::shapes::{Assumptions, Group, Shapes};

/// A set of the values below 32 that a flag may have.
type Cases = u32;

/// The most flags whose cases are told apart, since each takes a sweep of the kernel.
const MAX_FLAGS: usize = 16;

/// `func` must be in the form of [`passes::loop_simplify`](crate::passes::loop_simplify).
pub fn worth_knowing(func: &Function) -> Vec<Wanted> {
    let uses = Uses::new(func);
    let all = uses.arguments(|_| Cases::MAX).into_keys();
    let mut wanted = Vec::from_iter(all.map(|argument| Wanted { argument, unless: Vec::new() }));
    for flag in uses.flags().into_iter().take(MAX_FLAGS) {
        let reached = uses.reached(flag);
        let cases = uses.arguments(|block| reached[block]);
        for Wanted { argument, unless } in &mut wanted {
            let unused = !cases.get(argument).unwrap_or(&0);
            unless.extend((unused != 0).then_some((flag, unused)));
        }
    }
    wanted
}

/// The arguments that an instruction loads, if it is known which.
pub fn loaded(func: &Function, inst: &InstData) -> Option<Vec<Argument>> {
    let Op::Load(access) = inst.op else { return None };
    let start = func.constant(inst.args[0]).filter(|_| access.space == Space::Param)? as u32;
    let offsets =
        access.elements(inst.results.len()).map(|it| start.wrapping_add_signed(it.offset));
    Some(offsets.map(|offset| Argument { offset, bytes: access.bytes }).collect())
}

struct Uses<'f> {
    func: &'f Function,
    cfg: Cfg,
    /// The instructions that would be constants if the arguments were, in order.
    foldable: Vec<&'f InstData>,
    /// Where code would gain by one of their results being a constant.
    gains: Vec<(Block, Value)>,
}

impl<'f> Uses<'f> {
    fn new(func: &'f Function) -> Self {
        use Binary::*;
        let cfg = Cfg::new(func);
        let shapes = Shapes::new(func, &cfg, Group::block(None), &Assumptions::default());
        let (mut foldable, mut results, mut gains) = (Vec::new(), EntitySet::new(), Vec::new());
        for &block in &cfg.order {
            for inst in func[block].insts.iter().map(|&inst| &func[inst]) {
                let is_integral = inst.op.is_lanewise() && !inst.op.reads_floats();
                let folds = is_integral && inst.args.iter().all(|&arg| results.contains(arg));
                if folds || matches!(inst.op, Op::Const(_)) || loaded(func, inst).is_some() {
                    foldable.push(inst);
                    results.extend(inst.results.iter().copied());
                    continue;
                }
                let varies = || !shapes.is_uniform(inst.results[0]);
                let operands = match inst.op {
                    Op::Binary(DivS | DivU | RemS | RemU) => &inst.args[1..],
                    Op::Binary(Mul | MulHighS | MulHighU | And | Shl | ShrS | ShrU) if varies() => {
                        &inst.args[..]
                    }
                    Op::Select => &inst.args[..1],
                    _ => &[],
                };
                gains.extend(operands.iter().map(|&operand| (block, operand)));
            }
            gains.extend(func[block].terminator.selector().map(|selector| (block, selector)));
        }
        gains.retain(|&(_, value)| results.contains(value));
        Uses { func, cfg, foldable, gains }
    }

    /// The arguments behind the gains, each with the cases in which one of its gains is `reached`.
    fn arguments(&self, reached: impl Fn(Block) -> Cases) -> BTreeMap<Argument, Cases> {
        let (mut cases, mut found) = (SecondaryMap::<Value, Cases>::new(), BTreeMap::new());
        self.gains.iter().for_each(|&(block, value)| cases[value] |= reached(block));
        for inst in self.foldable.iter().rev() {
            let own = cases[inst.results[0]];
            inst.args.iter().for_each(|&arg| cases[arg] |= own);
            for (argument, &result) in
                loaded(self.func, inst).into_iter().flatten().zip(&inst.results)
            {
                *found.entry(argument).or_default() |= cases[result];
            }
        }
        found.retain(|_, cases| *cases != 0);
        found
    }

    /// The arguments that are compared with a small constant.
    fn flags(&self) -> BTreeSet<Argument> {
        let flag = |inst: &&InstData| {
            let (Op::Compare(_), &[x, y]) = (inst.op, &inst.args[..]) else { return None };
            let is_small =
                |value| self.func.constant(value).is_some_and(|it| it < Cases::BITS.into());
            let (value, _) = [(x, y), (y, x)].into_iter().find(|it| is_small(it.1))?;
            let load = self.func.inst_of(value)?;
            Some(loaded(self.func, load)?[load.results.iter().position(|&it| it == value)?])
        };
        self.foldable.iter().filter_map(flag).collect()
    }

    /// For each block, the cases of `flag` in which it can run.
    fn reached(&self, flag: Argument) -> SecondaryMap<Block, Cases> {
        let (values, mut reached) = (self.evaluate(flag), SecondaryMap::<Block, Cases>::new());
        reached[Function::ENTRY] = Cases::MAX;
        for &block in &self.cfg.order {
            let (terminator, here) = (&self.func[block].terminator, reached[block]);
            let taken = match terminator {
                Terminator::Branch(condition, _) => values.get(condition),
                _ => None,
            };
            let taken =
                taken.map(|bits| bits.iter().rfold(0, |cases, &bit| cases << 1 | bit as Cases));
            for (n, edge) in terminator.edges().iter().enumerate() {
                reached[edge.block] |=
                    here & taken.map_or(here, |it| if n == 0 { it } else { !it });
            }
        }
        reached
    }

    /// The values that depend on no other argument, in each case of `flag`.
    fn evaluate(&self, flag: Argument) -> FxHashMap<Value, [u64; Cases::BITS as usize]> {
        let mut values = FxHashMap::default();
        for inst in &self.foldable {
            let result = inst.results[0];
            if let Some(arguments) = loaded(self.func, inst) {
                let own = inst.results.iter().zip(arguments).filter(|it| it.1 == flag);
                values.extend(own.map(|(&result, _)| (result, from_fn(|case| case as u64))));
            } else if let Op::Const(bits) = inst.op {
                values.insert(result, [bits; _]);
            } else if inst.args.iter().all(|arg| values.contains_key(arg)) {
                let [from, to] = [inst.args[0], result].map(|it| self.func.ty(it).scalar);
                let args =
                    |case: usize| Vec::from_iter(inst.args.iter().map(|arg| values[arg][case]));
                let cases = from_fn(|case| eval::lanewise(inst.op, from, to, &args(case)));
                values.insert(result, cases);
            }
        }
        values
    }
}
