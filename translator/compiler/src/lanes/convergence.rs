//! Decides which warp collectives need their lanes to wait for each other.
//!
//! Most do not. A strand is then one warp, whose lanes keep together, and the collective is a few
//! vector instructions on the lanes that are there. That is right whenever a missing lane is not
//! going to take part: it will exit, or reach a barrier, before any collective of that kind.

use cranelift_entity::EntitySet;
use rouge_ir::cfg::Cfg;
use rouge_ir::{Block, Collective, Function, InstData, Op, Terminator};
use rustc_hash::FxHashMap;

use crate::analysis::divergence::Divergence;
use crate::analysis::reach;

/// A function whose collectives each start a block, and the divergence of one of its warps.
pub struct Warp<'a> {
    pub func: &'a Function,
    pub cfg: &'a Cfg,
    pub divergence: &'a Divergence,
}

impl Warp<'_> {
    /// The collectives among `sites` that must wait. Lanes may be left behind at `stops`, and are
    /// all together again at a block that `reconverges`.
    pub fn waits(
        &self,
        sites: &[Block],
        stops: &[Block],
        reconverges: impl Fn(Block) -> bool,
    ) -> Vec<Block> {
        let mut kinds = FxHashMap::<_, Vec<_>>::default();
        sites.iter().for_each(|&site| kinds.entry(self.kind(site)).or_default().push(site));
        kinds.retain(|kind, sites| {
            let reaches_kind = reach::backward(self.cfg, sites.iter().copied(), &reconverges);
            !matches!(kind, Collective::Aligned(_))
                && sites.iter().any(|&site| {
                    self.others_at(site, &reaches_kind) && !self.uses_active_mask(site)
                })
        });
        let divergent_kinds = kinds;

        let reaches_any = reach::backward(self.cfg, sites.iter().copied(), &reconverges);
        let splits = |&block: &Block| self.others_at(block, &reaches_any);
        if divergent_kinds.is_empty() && !stops.iter().any(splits) {
            return Vec::new();
        }

        // Lanes can now get ahead of each other, so only what the whole warp reaches in step is
        // safe.
        let is_partial = |site: Block| {
            !self.divergence.is_convergent(site)
                && !matches!(self.kind(site), Collective::Aligned(_))
        };
        let synchronises_warp = |block: Block| {
            matches!(self.first(block), Some(InstData { op: Op::Warp(kind), args, .. })
                if self.func.constant(args[0]) == Some(u32::MAX.into()) && !divergent_kinds.contains_key(kind))
                && self.divergence.is_convergent(block)
        };
        let partial = sites.iter().copied().filter(|&site| is_partial(site));
        let diverging = stops.iter().copied().chain(partial).filter(splits);
        let diverged = reach::forward(self.func, diverging, |block| {
            reconverges(block) || synchronises_warp(block)
        });
        let waits = |&site: &Block| is_partial(site) || diverged.contains(self.cfg.preds(site)[0]);
        sites.iter().copied().filter(waits).collect()
    }

    fn first(&self, block: Block) -> Option<&InstData> {
        self.func[block].insts.first().map(|&inst| &self.func[inst])
    }

    fn kind(&self, site: Block) -> Collective {
        match self.first(site).map(|inst| inst.op) {
            Some(Op::Warp(kind)) => kind,
            _ => unreachable!("{site} does not start with a collective"),
        }
    }

    fn others_at(&self, block: Block, places: &EntitySet<Block>) -> bool {
        self.divergence.deferred(self.cfg, block).any(|other| places.contains(other))
    }

    /// Whether the member mask is an `activemask` with no branch since.
    fn uses_active_mask(&self, site: Block) -> bool {
        let mask = self.first(site).map(|inst| inst.args[0]);
        let straight = std::iter::successors(Some(site), |&block| match *self.cfg.preds(block) {
            [pred] if matches!(self.func[pred].terminator, Terminator::Jump(_)) => Some(pred),
            _ => None,
        });
        let mut insts =
            straight.flat_map(|block| &self.func[block].insts).map(|&inst| &self.func[inst]);
        mask.is_some_and(|mask| matches!(self.func.expr(mask), Some((Op::ActiveMask, _))))
            && insts.any(|inst| inst.results.first().copied() == mask)
    }
}
