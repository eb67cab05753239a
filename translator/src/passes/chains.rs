//! Runs a chain of f64 arithmetic raw, and fixes its NaNs only if it ends in one.
//!
//! Which NaN an f64 instruction gives depends on which of its sources were NaNs, so each fix needs
//! the fixes before it, and none can be dropped. But a NaN spreads: a chain that ends in a number
//! needed no fix. So only the end is tested, and a cold block does the chain again exactly.

use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::nans::reads_floats;
use super::rewrite;
use crate::ir::{Builder, Cond, Edge, Function, InstData, Op, Type, Value, Values};

/// How long a chain may grow. What it reads stays live until its end, and costs the most.
const MAX_WEIGHT: u32 = 64;
const INPUT_WEIGHT: u32 = 4;

pub fn run(func: &mut Function) {
    let links = find_links(func);
    rewrite::each_inst(func, |b, inst| {
        if !is_fix(b.func, inst) || links.contains(inst.results[0]) {
            return None;
        }
        let (raw, cold, after) = (inst.args[0], b.func.add_block(), b.func.add_block());
        let is_nan = b.compare(Cond::FUnordered, raw, raw);
        b.branch(is_nan, cold, Edge { block: after, args: smallvec![raw] });
        b.block = cold;
        b.func[cold].cold = true;
        let exact = Redo { b, links: &links, done: FxHashMap::default() }.fix(&inst.args);
        b.jump(after, &[exact]);
        b.block = after;
        Some(smallvec![b.func.add_param(after, Type::B64)])
    });
    rewrite::each_inst(func, |_, inst| links.contains(*inst.results.first()?).then(|| smallvec![inst.args[0]]));
}

fn is_fix(func: &Function, inst: &InstData) -> bool {
    inst.op == Op::FixNan && func.ty(inst.results[0]) == Type::B64
}

/// The fixes in the middle of chains: only later fixes in their block care for their bits.
fn find_links(func: &Function) -> EntitySet<Value> {
    let mut ends = EntitySet::new();
    let mut fixes = Vec::new();
    let mut weights = SecondaryMap::<Value, Option<_>>::new();
    for block in func.reverse_postorder() {
        for inst in func[block].insts.iter().map(|&inst| &func[inst]) {
            if is_fix(func, inst) {
                let mut weight = 1;
                for &source in inst.args[1..].iter().filter(|&&source| func.constant(source).is_none()) {
                    match weights[source] {
                        Some((home, more)) if home == block && weight + more <= MAX_WEIGHT => weight += more,
                        _ => {
                            ends.insert(source);
                            weight += INPUT_WEIGHT;
                        }
                    }
                }
                weights[inst.results[0]] = Some((block, weight));
                fixes.push(inst.results[0]);
                ends.insert(inst.args[0]);
            } else if !reads_floats(inst.op) {
                ends.extend(inst.args.iter().copied());
            }
        }
        ends.extend(func[block].terminator.uses());
    }
    super::set_of(fixes.into_iter().filter(|&fix| !ends.contains(fix)))
}

/// Computes a chain again from its inputs, so that the hot path need not keep what lies between.
struct Redo<'a, 'f> {
    b: &'a mut Builder<'f>,
    links: &'a EntitySet<Value>,
    done: FxHashMap<Value, Value>,
}

impl Redo<'_, '_> {
    fn fix(&mut self, args: &[Value]) -> Value {
        let mut args: Values = args.iter().map(|&arg| self.exact(arg)).collect();
        if let Some(raw) = self.b.func.inst_of(args[0]).filter(|raw| reads_floats(raw.op)).cloned() {
            let operands: Values = raw.args.iter().map(|&arg| self.exact(arg)).collect();
            args[0] = self.b.op(raw.op, &operands, Type::B64);
        }
        self.b.op(Op::FixNan, &args, Type::B64)
    }

    fn exact(&mut self, value: Value) -> Value {
        match (self.done.get(&value), self.b.func.expr(value)) {
            (Some(&exact), _) => exact,
            (None, Some((_, args))) if self.links.contains(value) => {
                let exact = self.fix(&Values::from(args));
                self.done.insert(value, exact);
                exact
            }
            _ => value,
        }
    }
}
