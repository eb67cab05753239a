//! Puts probes in a kernel's thread IR, once its variables are in registers where they can be.

mod accesses;
mod contention;
mod slots;

use cranelift_entity::EntitySet;
use rustc_hash::FxHashMap;

use self::accesses::Found;
use super::Survey;
use super::survey::{Action, Event, Extra, Scope, Site, Use};
use crate::ir::{Block, Builder, Collective, Function, Hint, InstData, Op, Probe, Scalar, Space};
use crate::ir::{Terminator, Value, Values};
use crate::lanes::{reach, split_blocks};
use crate::passes::cfg::Cfg;
use crate::passes::{dead, rewrite};
use crate::runtime::names;

/// What the front end said of each line.
type Hints = FxHashMap<u32, Hint>;

/// Completes `survey`, which has the checks and the shared variables.
pub fn run(func: &mut Function, survey: &mut Survey) {
    survey.local = slots::spread(func);
    split_blocks(func);
    let cfg = Cfg::new(func);
    let insts = || cfg.order.iter().flat_map(|&block| &func[block].insts).map(|&inst| &func[inst]);
    let hint = |inst: &InstData| match inst.op {
        Op::Hint(hint) => Some((inst.line, hint)),
        _ => None,
    };
    let hints: Hints = insts().filter_map(hint).collect();
    let releases = |inst: &InstData| match inst.op {
        Op::Hint(hint) => hint.releases,
        _ => routine_name(func, inst) == Some(names::MBARRIER_UPDATE),
    };
    survey.written_through = contention::written_through(func, &cfg);
    let epilogues = if survey.checks.sync { epilogues(func, &cfg) } else { Vec::new() };
    let mut prober = Prober {
        acquires: survey.checks.race && insts().any(releases),
        contended: contention::contended_blocks(func, &cfg, &hints),
        used: dead::used_values(func),
        numbers: FxHashMap::default(),
        hints,
        survey,
    };
    rewrite::each_inst(func, |b, inst| prober.surround(b, inst));
    for (block, line) in epilogues {
        let mut b = Builder { func, block, line };
        prober.probe(&mut b, Event::Epilogue, &[]);
        func[block].insts.rotate_right(1);
    }
}

fn routine_name<'f>(func: &'f Function, inst: &InstData) -> Option<&'f str> {
    match inst.op {
        Op::Effect(routine) | Op::Barrier(routine) | Op::Warp(Collective::Aligned(routine)) => {
            Some(&func.routines[routine].name)
        }
        _ => None,
    }
}

/// The blocks with an [`Event::Epilogue`], and a line of each: where threads that have no barrier
/// or collective ahead may come together, and then do more than exit.
fn epilogues(func: &Function, cfg: &Cfg) -> Vec<(Block, u32)> {
    let insts = |block: Block| func[block].insts.iter().map(|&inst| &func[inst]);
    let blocks_with = |test: fn(Op) -> bool| {
        cfg.order.iter().copied().filter(move |&block| insts(block).any(|inst| test(inst.op)))
    };
    let meetings = || blocks_with(|op| matches!(op, Op::Sync | Op::Warp(_)));
    let (before, after) =
        (reach::backward(cfg, meetings(), |_| false), reach::forward(func, meetings(), |_| false));
    let works = reach::backward(cfg, blocks_with(Op::has_effect), |_| false);
    let is_epilogue = |&block: &Block| {
        let preds = cfg.preds(block);
        let is_join = preds.len() > 1 && cfg.innermost(block).is_none();
        after.contains(block)
            && works.contains(block)
            && !before.contains(block)
            && !matches!(func[block].terminator, Terminator::Return(_))
            && (is_join || preds.iter().any(|&pred| before.contains(pred)))
    };
    let with_line = |block| {
        let onward = cfg.order[cfg.index(block)..].iter().flat_map(|&block| insts(block));
        Some((block, onward.filter(|inst| inst.op.has_effect()).find(|inst| inst.line > 0)?.line))
    };
    cfg.order.iter().copied().filter(is_epilogue).filter_map(with_line).collect()
}

struct Prober<'a> {
    survey: &'a mut Survey,
    numbers: FxHashMap<Site, u32>,
    hints: Hints,
    /// Whether there is anything for a strong read to acquire.
    acquires: bool,
    contended: EntitySet<Block>,
    used: EntitySet<Value>,
}

impl Prober<'_> {
    /// Emits an instruction again, between its probes.
    fn surround(&mut self, b: &mut Builder, inst: &InstData) -> Option<Values> {
        let hint = self.hints.get(&inst.line).copied().unwrap_or_default();
        let scope = if hint.within_block { Scope::Block } else { Scope::Device };
        let (checks, name) = (self.survey.checks, routine_name(b.func, inst).unwrap_or_default());
        let (meets, arrives) = (checks.race || checks.sync, name == "barrier.arrive");
        let frees = name == "free" || name.ends_with("Free");
        let is_used = inst.results.iter().any(|&result| self.used.contains(result));
        if checks.race && name == names::MBARRIER_UPDATE {
            self.probe(b, Event::Release(Scope::Block), &[]);
        }
        let mut after = Vec::new();
        match inst.op {
            Op::Hint(hint) => {
                if hint.releases && checks.race {
                    self.probe(b, Event::Release(scope), &[]);
                }
                return Some(Values::new());
            }
            Op::Sync if meets => {
                self.probe(b, Event::Arrive { aligned: !hint.unaligned }, &[]);
                after.push((Event::Pass, None));
            }
            Op::Barrier(_) if meets => {
                self.probe(b, Event::ArriveCounted { waits: !arrives }, &inst.args[..1]);
                after.extend((!arrives).then_some((Event::PassCounted, Some(inst.args[0]))));
            }
            Op::Warp(_) if meets => {
                self.probe(b, Event::Meet, &inst.args[..1]);
                after.push((Event::Met, None));
            }
            _ if frees => after.push((Event::Called, None)),
            _ => {}
        }

        let accesses = if checks.memory || checks.uninit || checks.race {
            accesses::of(b, inst, is_used)
        } else {
            Vec::new()
        };
        // A warp moves a matrix as one, so it meets both before and after.
        if meets && matches!(inst.op, Op::Warp(_)) && !accesses.is_empty() {
            self.probe(b, Event::Met, &[]);
            after.insert(0, (Event::Meet, Some(inst.args[0])));
        }
        for Found { mut access, address, extra } in accesses {
            access.strong = (access.strong.is_some() || hint.strong).then_some(scope);
            access.uncontended = !self.contended.contains(b.block);
            self.access(b, access, address, extra);
            if self.acquires && access.strong.is_some() && access.reads() && is_used {
                let Use { space, size, .. } = access;
                after.push((Event::Acquire { space, size }, Some(address)));
            }
        }

        let types: Vec<_> = inst.results.iter().map(|&result| b.ty(result)).collect();
        let results = b.inst(inst.op, &inst.args, &types);
        after.into_iter().for_each(|(event, operand)| self.probe(b, event, operand.as_slice()));
        Some(results)
    }

    fn access(&mut self, b: &mut Builder, mut access: Use, address: Value, mut extra: Values) {
        let checks = self.survey.checks;
        let is_private = matches!(access.space, Space::Local | Space::Const);
        if is_private && !checks.memory {
            return;
        }
        let may_race = checks.race && !is_private;
        if matches!(access.extra, Extra::Values(_)) && !may_race {
            (access.extra, extra) = (Extra::Nothing, Values::new());
        }
        let is_recorded = may_race
            && (access.action != Action::Read
                || access.space == Space::Shared && !access.uncontended);
        let screen = (!is_recorded && access.extra != Extra::Size).then_some(access.align);
        let site = self.site(b.line, Event::Access(access));
        extra.insert(0, address);
        b.effect(Op::Probe(Probe { site, screen }), &extra);
    }

    fn probe(&mut self, b: &mut Builder, event: Event, operands: &[Value]) {
        debug_assert!(operands.iter().all(|&operand| b.ty(operand).scalar != Scalar::Pred));
        let site = self.site(b.line, event);
        b.effect(Op::Probe(Probe { site, screen: None }), operands);
    }

    /// All the copies of an inlined instruction are one site.
    fn site(&mut self, line: u32, event: Event) -> u32 {
        let sites = &mut self.survey.sites;
        *self.numbers.entry(Site { line, event }).or_insert_with(|| {
            sites.push(Site { line, event });
            sites.len() as u32 - 1
        })
    }
}
