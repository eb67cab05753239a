//! Explains an access that is not within any region or variable.

use super::State;
use super::accesses::Visit;
use super::places::{Place, Target};
use crate::check::atlas::distance;
use crate::check::{Kind, Memory};

/// Addresses below this are taken for a null pointer and an index.
const NULL_PAGES: u64 = 1 << 20;

impl State {
    #[cold]
    pub(super) fn report_stray(
        &mut self,
        visit: &Visit,
        lane: u32,
        place: Place,
        nearest: Option<Target>,
    ) {
        let Visit { scene, site, .. } = *visit;
        // Only the first host pointer is worth a call to the system.
        let is_mapped = |address| {
            self.told.has(Kind::HostPointer, [site; 2])
                || scene.inspection.observer.is_mapped(address)
        };
        let (kind, summary, address) = match (place, &nearest) {
            (Place::Global(address), Some(Target { region, .. }))
                if region.is_freed() && region.holds(address, 1) =>
            {
                (Kind::UseAfterFree, "access to memory that has been freed", address)
            }
            (Place::Global(address), Some(Target { region, .. }))
                if region.surroundings.contains(&address) =>
            {
                (Kind::OutOfBounds, "access out of bounds in global memory", address)
            }
            (Place::Global(address @ ..NULL_PAGES), _) => {
                (Kind::OutOfBounds, "access through a null pointer", address)
            }
            (Place::Global(address), _) if is_mapped(address) => (
                Kind::HostPointer,
                "access through a plain host pointer, which a GPU cannot follow",
                address,
            ),
            (Place::Global(address), _) => {
                (Kind::OutOfBounds, "access out of bounds, far from any allocation", address)
            }
            (Place::Shared(offset), _) => {
                (Kind::OutOfBounds, "access out of bounds in shared memory", offset)
            }
            (Place::Local(offset), _) => {
                (Kind::OutOfBounds, "access out of bounds in local memory", offset)
            }
            (Place::Param, _) => return,
        };
        self.told.tell(scene, kind, [site; 2], || {
            let mut step = visit.step(lane);
            let memory = match (place, nearest) {
                (Place::Local(offset), _) => nearest_local(visit, offset),
                (_, Some(it)) if it.is_shared || it.region.surroundings.contains(&address) => {
                    // One that starts within is told by its first byte outside.
                    let straddles = kind == Kind::OutOfBounds && it.region.holds(address, 1);
                    Some(it.describe(if straddles { it.region.range.end } else { address }))
                }
                (_, nearest) => {
                    step.action += &format!(" at {address:#x}");
                    let is_telling = kind == Kind::OutOfBounds && address >= NULL_PAGES;
                    nearest.filter(|_| is_telling).map(|it| it.describe(address))
                }
            };
            (summary.into(), vec![step], Vec::from_iter(memory))
        });
    }
}

fn nearest_local(visit: &Visit, offset: u64) -> Option<Memory> {
    let within = (offset as i64).max(0) as u64;
    let range = visit.scene.local_ranges().min_by_key(|range| distance(range, within))?;
    Some(Memory {
        what: "local memory".into(),
        name: None,
        address: None,
        size: range.end - range.start,
        offset: Some(offset.wrapping_sub(range.start) as i64),
    })
}
