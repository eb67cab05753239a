//! Gathers a launch's [footprint](crate::footprint), for as long as each site's budget lasts.

use std::sync::Arc;

use super::call::{Lanes, ProbeCall};
use crate::metadata::Action;
use crate::{Manner, Region, Use};

/// How many pieces of a site's a worker notes: if the launch may meet other work, and if not yet.
/// In the first case, those that run on from the last are free.
const WATCHED: u32 = 1 << 16;
const UNWATCHED: u32 = 64;

#[derive(Default)]
pub(super) struct Trace {
    spent: u32,
    pub uses: Vec<Use>,
}

impl Trace {
    /// Notes some lanes' accesses, unless it has had enough.
    #[inline]
    pub fn note(&mut self, call: &ProbeCall, lanes: Lanes, region: &Arc<Region>) -> bool {
        let is_open = self.spent < if call.view.launch.is_watched { WATCHED } else { UNWATCHED };
        if is_open {
            self.add(call, lanes, region);
        }
        is_open
    }

    #[inline(never)]
    fn add(&mut self, call: &ProbeCall, lanes: Lanes, region: &Arc<Region>) {
        let (ProbeCall { view, site, access, .. }, last) = (call, self.uses.last());
        if last.is_none_or(|it| !Arc::ptr_eq(&it.region, region)) {
            let manner = Manner { writes: access.writes(), is_strong: access.strong.is_some() };
            let metadata = &view.launch.metadata;
            let is_signal = manner.is_strong
                && manner.writes
                && (access.action == Action::Write || metadata.has_system_scope);
            let (region, lines) = (region.clone(), metadata.lines(*site));
            self.uses.push(Use { region, ranges: Vec::new(), manner, is_signal, lines });
        }
        let Some(current) = self.uses.last_mut() else { return };
        for piece in call.pieces(lanes) {
            let runs_on = current.add(piece.address..piece.address + piece.span(access.size));
            self.spent += u32::from(!(runs_on && view.launch.is_watched));
        }
    }
}
