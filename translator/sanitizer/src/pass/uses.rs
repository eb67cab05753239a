//! How a kernel uses the values that it loads, which decides how strictly a read is judged.

use cranelift_entity::EntitySet;
use rouge_ir::cfg::Cfg;
use rouge_ir::{Atomic, Function, Intrinsic, Op, Value, set_of};

pub struct ValueUses {
    used: EntitySet<Value>,
    /// Those that are used other than by being stored.
    examined: EntitySet<Value>,
    /// Those that a compare-and-swap expects, or computes that from.
    guesses: EntitySet<Value>,
    /// Those that go into a matrix product.
    factors: EntitySet<Value>,
}

impl ValueUses {
    pub fn new(func: &Function, cfg: &Cfg) -> ValueUses {
        let blocks = || cfg.order.iter().map(|&block| &func[block]);
        let insts = || blocks().flat_map(|block| &block.insts).map(|&inst| &func[inst]);
        let args = insts().flat_map(|inst| match inst.op {
            Op::Store(_) => &inst.args[..1],
            _ => &inst.args[..],
        });
        let examined = set_of(args.copied().chain(blocks().flat_map(|it| it.terminator.uses())));

        let swaps =
            insts().filter(|inst| matches!(inst.op, Op::Atomic(Atomic::CompareExchange, _)));
        // A product is the one operation on matrices that has no memory.
        let is_product =
            |it: &Intrinsic| matches!(it, Intrinsic::Matrix(_)) && it.footprints().is_empty();
        let products = insts().filter(|inst| func.intrinsic(inst.op).is_some_and(is_product));
        let incoming = func.incoming(&cfg.order);
        let with_sources = |mut work: Vec<Value>| {
            let mut found = EntitySet::new();
            while let Some(value) = work.pop() {
                match func.expr(value) {
                    _ if !found.insert(value) => {}
                    None => work.extend(&incoming[value]),
                    Some((op, args)) if op.is_lanewise() => work.extend(args),
                    Some(_) => {}
                }
            }
            found
        };
        ValueUses {
            used: func.used_values(),
            examined,
            guesses: with_sources(swaps.map(|inst| inst.args[1]).collect()),
            factors: with_sources(products.flat_map(|inst| &inst.args[1..]).copied().collect()),
        }
    }

    /// Tensor cores take whole tiles, so a kernel multiplies rows that it never filled, and drops
    /// their results.
    pub fn is_factor(&self, value: Value) -> bool {
        self.factors.contains(value)
    }

    /// nvcc widens a read of some fields to a vector, of which the rest is not used.
    pub fn is_used(&self, value: Value) -> bool {
        self.used.contains(value)
    }

    /// A structure is copied with its padding.
    pub fn is_only_stored(&self, value: Value) -> bool {
        !self.examined.contains(value)
    }

    /// A loop around a compare-and-swap starts from a plain read, and does not mind if that is
    /// stale.
    pub fn is_guess(&self, value: Value) -> bool {
        self.guesses.contains(value)
    }
}
