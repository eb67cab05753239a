//! Puts probes in a kernel's thread IR, once its variables are in registers where they can be.

mod accesses;
mod contention;
mod slots;
mod uses;

use std::collections::BTreeSet;

use cranelift_entity::EntitySet;
use rouge_compiler::analysis::reach;
use rouge_compiler::lanes::{split_blocks, whole_barriers};
use rouge_compiler::passes::loop_simplify;
use rouge_ir::cfg::Cfg;
use rouge_ir::intrinsic::{BarrierAction, Effects, Opcode};
use rouge_ir::{
    Asynchrony, Atomic, Block, Builder, Collective, Function, InstData, Intrinsic, Op, Probe,
    Scalar, Skip, Space, Special, Terminator, Value, Values, rewrite,
};
use rustc_hash::{FxHashMap, FxHashSet};

use self::accesses::Found;
use self::contention::Hints;
use self::uses::ValueUses;
use super::Metadata;
use super::metadata::{Event, Exempt, Extra, MemoryAccess, Scope, Site};

/// Completes `metadata`, which has the checks and the shared variables.
pub fn run(func: &mut Function, metadata: &mut Metadata) {
    metadata.local = slots::spread(func);
    split_blocks(func);
    loop_simplify::run(func);
    let cfg = Cfg::new(func);
    let insts = || cfg.order.iter().flat_map(|&block| &func[block].insts).map(|&inst| &func[inst]);
    let hint = |inst: &InstData| match inst.op {
        Op::Hint(hint) => Some((inst.line, hint)),
        _ => None,
    };
    let hints: Hints = insts().filter_map(hint).collect();
    metadata.has_copies =
        metadata.checks.race && hints.values().any(|it| it.asynchrony == Asynchrony::Copy);
    metadata.has_system_scope = hints.values().any(|it| it.system);
    metadata.written_through = contention::written_through(func, &cfg);
    let joins = if metadata.checks.sync { joins(func, &cfg) } else { Vec::new() };
    // The shape analysis needs local addresses to be lowered, which they are not yet.
    let has_locals =
        insts().any(|inst| matches!(inst.op, Op::Slot(_) | Op::Special(Special::StackBase)));
    let mut instrumenter = Instrumenter {
        whole: if has_locals { EntitySet::new() } else { whole_barriers(func, &cfg) },
        rewrites: contention::rewrites(func, &cfg),
        contended: contention::contended_blocks(func, &cfg, &hints),
        uses: ValueUses::new(func, &cfg),
        numbers: FxHashMap::default(),
        hints,
        metadata,
    };
    rewrite::each_inst(func, |b, inst| instrumenter.surround(b, inst));
    for (block, line) in joins {
        instrumenter.probe(&mut Builder { func, block, line }, Event::Join, &[]);
        func[block].insts.rotate_right(1);
    }
    metadata.trim_origins();
}

/// The blocks with an [`Event::Join`], and a line of each: where paths join that may have been
/// through different barriers or collectives, and do more than exit. No thread comes to one twice.
fn joins(func: &Function, cfg: &Cfg) -> Vec<(Block, u32)> {
    let insts = |block: Block| func[block].insts.iter().map(|&inst| &func[inst]);
    let blocks_with = |test: fn(Op) -> bool| {
        cfg.order.iter().copied().filter(move |&block| insts(block).any(|inst| test(inst.op)))
    };
    let syncs = blocks_with(|op| matches!(op, Op::Sync | Op::Warp(_)));
    let syncs: BTreeSet<_> = syncs.map(|block| cfg.index(block)).collect();
    let works = reach::backward(cfg, blocks_with(Op::has_effect), |_| false);
    let is_join = |&block: &Block| {
        let since = cfg.parent(block).map_or(0, |parent| cfg.index(parent) + 1);
        works.contains(block)
            && cfg.innermost(block).is_none()
            && !matches!(func[block].terminator, Terminator::Return(_))
            && !matches!(*cfg.preds(block), [only] if cfg.innermost(only).is_none())
            && syncs.range(since..cfg.index(block)).next().is_some()
    };
    let with_line = |block| {
        let onward = cfg.order[cfg.index(block)..].iter().flat_map(|&block| insts(block));
        Some((block, onward.filter(|inst| inst.op.has_effect()).find(|inst| inst.line > 0)?.line))
    };
    cfg.order.iter().copied().filter(is_join).filter_map(with_line).collect()
}

struct Instrumenter<'a> {
    metadata: &'a mut Metadata,
    numbers: FxHashMap<Site, u32>,
    hints: Hints,
    /// The barriers that all the threads are sure to reach together.
    whole: EntitySet<Block>,
    contended: EntitySet<Block>,
    rewrites: FxHashSet<u32>,
    uses: ValueUses,
}

impl Instrumenter<'_> {
    /// Emits an instruction again, between its probes.
    fn surround(&mut self, b: &mut Builder, inst: &InstData) -> Option<Values> {
        let hint = self.hints.get(&inst.line).copied().unwrap_or_default();
        let scope = if hint.within_block { Scope::Block } else { Scope::Device };
        let (checks, intrinsic) = (self.metadata.checks, b.func.intrinsic(inst.op));
        let (meets, arrives) = (
            checks.race || checks.sync,
            intrinsic == Some(&Intrinsic::Barrier(BarrierAction::Arrive)),
        );
        let frees = intrinsic.is_some_and(|it| it.effects() == Effects::Frees);
        let is_used = inst.results.iter().any(|&result| self.uses.is_used(result));
        if checks.race
            && let Op::Atomic(Atomic::Combine { shared, .. }, _) = inst.op
            && b.func.form(shared).is_some_and(|form| form.opcode == Opcode::Mbarrier)
        {
            self.probe(b, Event::Release(Scope::Block), &[]);
        }
        let mut after = Vec::new();
        match inst.op {
            Op::Hint(hint) => {
                if hint.releases && checks.race {
                    self.probe(b, Event::Release(scope), &[]);
                }
                let has_copies = self.metadata.has_copies;
                match hint.asynchrony {
                    Asynchrony::Commit if has_copies => self.probe(b, Event::Commit, &[]),
                    Asynchrony::Wait(left) if has_copies => {
                        self.probe(b, Event::Wait(Some(left)), &[])
                    }
                    Asynchrony::WaitAll if has_copies => self.probe(b, Event::Wait(None), &[]),
                    Asynchrony::Early if checks.race => self.probe(b, Event::Early, &[]),
                    _ => {}
                }
                return Some(Values::new());
            }
            Op::Sync if meets && self.whole.contains(b.block) => after.push((Event::PassAll, None)),
            Op::Sync if meets => {
                self.probe(b, Event::Arrive { aligned: !hint.unaligned }, &[]);
                after.push((Event::Pass, None));
            }
            Op::Barrier(_) if meets => {
                self.probe(b, Event::ArriveCounted { waits: !arrives }, &inst.args[..1]);
                after.extend((!arrives).then_some((Event::PassCounted, Some(inst.args[0]))));
            }
            Op::Warp(_) if meets => {
                self.probe(b, Event::EnterCollective, &inst.args[..1]);
                after.push((Event::LeaveCollective, None));
            }
            _ if frees => after.push((Event::Called, None)),
            _ => {}
        }

        let accesses = if checks.memory || checks.uninit || checks.race {
            accesses::of(b, inst, &self.uses)
        } else {
            Vec::new()
        };
        // A warp moves a matrix as one, so it meets both before and after.
        let meets_twice = meets && matches!(inst.op, Op::Warp(_)) && !accesses.is_empty();
        if meets_twice {
            b.effect(Op::Warp(Collective::Sync), &inst.args[..1]);
            self.probe(b, Event::LeaveCollective, &[]);
        }
        for Found { mut access, address, extra } in accesses {
            access.strong = (access.strong.is_some() || hint.strong).then_some(scope);
            access.is_factor = inst.results.iter().any(|&result| self.uses.is_factor(result));
            access.is_async = hint.asynchrony == Asynchrony::Copy;
            access.exempt = match self.rewrites.contains(&inst.line) {
                true => Exempt::Everywhere,
                false if self.contended.contains(b.block) => Exempt::Nowhere,
                false => Exempt::InShared,
            };
            self.access(b, access, address, extra);
            if checks.race && access.strong.is_some() && access.reads() && is_used {
                let MemoryAccess { space, size, .. } = access;
                after.push((Event::Acquire { space, size }, Some(address)));
            }
        }
        if meets_twice {
            self.probe(b, Event::EnterCollective, &inst.args[..1]);
        }

        let types: Vec<_> = inst.results.iter().map(|&result| b.ty(result)).collect();
        let results = b.inst(inst.op, &inst.args, &types);
        after.into_iter().for_each(|(event, operand)| self.probe(b, event, operand.as_slice()));
        Some(results)
    }

    fn access(
        &mut self,
        b: &mut Builder,
        mut access: MemoryAccess,
        address: Value,
        mut extra: Values,
    ) {
        let checks = self.metadata.checks;
        let is_private = matches!(access.space, Space::Local | Space::Const);
        if is_private && !checks.memory {
            return;
        }
        let may_race = checks.race && !is_private;
        // Values only serve to exempt writes of equal values, and one that stands for a read is
        // never exempt.
        if matches!(access.extra, Extra::Values(_))
            && (!may_race || access.exempt == Exempt::Everywhere)
        {
            (access.extra, extra) = (Extra::Nothing, Values::new());
        }
        // Which global memory is written, only the launch tells.
        let is_recorded =
            may_race && (access.writes() || access.space == Space::Shared && access.may_race(true));
        let is_skippable = !is_recorded && access.extra != Extra::Size;
        let skip = if is_skippable { Skip::InSafeRange(access.align) } else { Skip::Never };
        let site = self.site(b.line, Event::Access(access));
        extra.insert(0, address);
        b.effect(Op::Probe(Probe { site, skip }), &extra);
    }

    fn probe(&mut self, b: &mut Builder, event: Event, operands: &[Value]) {
        debug_assert!(operands.iter().all(|&operand| b.ty(operand).scalar != Scalar::Pred));
        let site = self.site(b.line, event);
        let skip = if event == Event::PassAll { Skip::AfterFirst } else { Skip::Never };
        b.effect(Op::Probe(Probe { site, skip }), operands);
    }

    fn site(&mut self, origin: u32, event: Event) -> u32 {
        let sites = &mut self.metadata.sites;
        *self.numbers.entry(Site { origin, event }).or_insert_with(|| {
            sites.push(Site { origin, event });
            sites.len() as u32 - 1
        })
    }
}
