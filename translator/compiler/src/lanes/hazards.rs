//! Finds where a program could tell that a warp does not move in step.
//!
//! A GPU runs a converged warp one instruction at a time, and programs count on that, whatever the
//! ISA allows. A strand that is narrower than a warp runs all of a region before the next strand
//! starts, so one lane's later access comes before another's earlier one. Two such accesses that
//! may not commute are a *hazard*. Any two addresses in one memory are taken to alias.

use cranelift_entity::EntitySet;
use rouge_ir::cfg::Cfg;
use rouge_ir::intrinsic::Effects;
use rouge_ir::{Atomic, Binary, Function, InstData, Op, Order, Space, Value};

/// A set of the memories that lanes share.
type Memories = u8;

const GLOBAL: Memories = 1;
const SHARED: Memories = 2;

fn memories(space: Space) -> Memories {
    match space {
        Space::Global => GLOBAL,
        Space::Shared => SHARED,
        Space::Generic => GLOBAL | SHARED,
        Space::Local | Space::Const | Space::Param | Space::State => 0,
    }
}

/// What some instructions do to the memory that lanes share.
#[derive(Clone, Copy, Default)]
pub struct Accesses {
    reads: Memories,
    writes: Memories,
    /// Atomic sums whose results are unused, which commute with each other.
    sums: Memories,
    /// Whether they read what another block or the host may be changing. All the lanes of a warp
    /// must see the same, or only some of them would take a lock that one lane releases.
    observes: bool,
}

impl Accesses {
    /// `used` holds the values of `func` that are used.
    pub fn of(func: &Function, used: &EntitySet<Value>, inst: &InstData) -> Accesses {
        let none = Accesses::default();
        let memory = inst.op.access().map_or(GLOBAL | SHARED, |access| memories(access.space));
        let is_global = memory & GLOBAL != 0;
        let is_used = || used.contains(inst.results[0]);
        match inst.op {
            Op::Load(access) => {
                let observes = is_global && access.order == Order::Volatile;
                Accesses { reads: memory, observes, ..none }
            }
            Op::Store(_) => Accesses { writes: memory, ..none },
            Op::Atomic(Atomic::Apply(Binary::Add) | Atomic::Combine { .. }, _) if !is_used() => {
                Accesses { sums: memory, ..none }
            }
            Op::Atomic(..) => Accesses { writes: memory, observes: is_global && is_used(), ..none },
            Op::Effect(routine) => match func.routines[routine].intrinsic.effects() {
                Effects::None | Effects::ReadsInvariant | Effects::ReadsClock => none,
                Effects::Communicates | Effects::Frees => {
                    Accesses { writes: memory, observes: !inst.results.is_empty(), ..none }
                }
            },
            _ => none,
        }
    }

    pub fn union(self, other: Accesses) -> Accesses {
        Accesses {
            reads: self.reads | other.reads,
            writes: self.writes | other.writes,
            sums: self.sums | other.sums,
            observes: self.observes || other.observes,
        }
    }

    /// Whether a region that has both these and the `others` needs whole warps.
    pub fn conflict(self, others: Accesses) -> bool {
        let disturbs = |a: Accesses, b: Accesses| {
            a.observes || a.writes & (b.reads | b.writes | b.sums) != 0 || a.sums & b.reads != 0
        };
        disturbs(self, others) || disturbs(others, self)
    }

    /// Whether a loop that has these needs whole warps.
    pub fn conflict_if_repeated(self) -> bool {
        self.conflict(self)
    }
}

/// Whether a region's function has a hazard.
pub fn any(func: &Function, cfg: &Cfg) -> bool {
    let used = func.used_values();
    let mut before = Accesses::default();
    cfg.order.iter().any(|&block| {
        func.insts_in(&[block]).any(|inst| {
            let accesses = Accesses::of(func, &used, inst);
            let repeats = cfg.innermost(block).is_some() && accesses.conflict_if_repeated();
            let conflicts = accesses.conflict(before);
            before = before.union(accesses);
            repeats || conflicts
        })
    })
}
