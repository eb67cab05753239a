//! The live allocations, and recently freed ones for reports of use after free.

use std::any::Any;
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;

use crate::Memory;
use crate::shadow::{Records, Written};

/// How many freed regions are remembered.
const MAX_FREED: usize = 1 << 16;
/// The most bytes between the fields of an ordinary structure.
const MAX_PADDING: u64 = 15;

/// What a report calls a region.
#[derive(Clone, Debug)]
pub struct Label {
    /// As in "device allocation".
    pub what: &'static str,
    /// Its name in the PTX, if it has one.
    pub name: Option<String>,
}

/// An allocation or a variable, with its shadow.
pub struct Region {
    pub(crate) range: Range<u64>,
    /// Its range with its redzones.
    pub(crate) padded: Range<u64>,
    label: Label,
    /// None if all of it counts as written.
    pub(crate) written: Option<Written>,
    pub(crate) records: Records,
    freed: AtomicBool,
    /// What the device remembers of the work that has used it.
    pub users: OnceLock<Box<dyn Any + Send + Sync>>,
}

impl Region {
    /// Memory that counts as written, as it must if the host can write there unseen.
    pub fn new(range: Range<u64>, label: Label) -> Region {
        let (padded, records) = (range.clone(), Records::new(&range));
        Region {
            range,
            padded,
            label,
            written: None,
            records,
            freed: false.into(),
            users: OnceLock::new(),
        }
    }

    /// The same, but nothing has written it yet.
    pub fn uninitialized(self) -> Region {
        Region { written: Written::new(self.size()), ..self }
    }

    /// The same, with redzones. An access in those is out of bounds, and not through a host
    /// pointer.
    pub fn with_redzones(self, padded: Range<u64>) -> Region {
        Region { padded, ..self }
    }

    pub(crate) fn size(&self) -> u64 {
        self.range.end - self.range.start
    }

    pub(crate) fn is_freed(&self) -> bool {
        self.freed.load(Relaxed)
    }

    /// Whether it holds all of `size` bytes.
    #[inline]
    pub(crate) fn holds(&self, address: u64, size: u64) -> bool {
        self.range.start <= address && address.saturating_add(size) <= self.range.end
    }

    pub(crate) fn distance_to(&self, address: u64) -> u64 {
        distance(&self.range, address)
    }

    /// Describes it, for a report of an access at `address`.
    pub fn describe(&self, address: Option<u64>) -> Memory {
        Memory {
            what: self.label.what.into(),
            name: self.label.name.clone(),
            address: Some(self.range.start),
            size: self.size(),
            offset: address.map(|address| address.wrapping_sub(self.range.start) as i64),
        }
    }

    /// A copy without shadow, to keep once it is freed.
    fn tombstone(&self) -> Region {
        let bare =
            Region::new(self.range.clone(), self.label.clone()).with_redzones(self.padded.clone());
        Region { freed: true.into(), ..bare }
    }
}

/// How many steps it is from an address to the nearest byte of a range.
pub(crate) fn distance(range: &Range<u64>, address: u64) -> u64 {
    let past = address.saturating_add(1).saturating_sub(range.end);
    range.start.saturating_sub(address).max(past)
}

/// The regions of a process, which never overlap.
#[derive(Default)]
pub struct AllocationMap(RwLock<Regions>);

#[derive(Default)]
struct Regions {
    by_start: BTreeMap<u64, Arc<Region>>,
    /// The starts of the freed ones, oldest first.
    freed: VecDeque<u64>,
}

impl AllocationMap {
    /// Lists a region in the place of any that it overlaps.
    pub fn insert(&self, region: Region) -> Arc<Region> {
        let (region, regions) = (Arc::new(region), &mut self.0.write().by_start);
        while let Some((&start, last)) = regions.range(..region.range.end).next_back()
            && (last.range.end > region.range.start || start == region.range.start)
        {
            last.freed.store(true, Relaxed);
            regions.remove(&start);
        }
        regions.insert(region.range.start, region.clone());
        region
    }

    /// Notes that a region has been freed.
    pub fn free(&self, region: &Region) {
        let Regions { by_start, freed } = &mut *self.0.write();
        if region.freed.swap(true, Relaxed) {
            return;
        }
        by_start.insert(region.range.start, Arc::new(region.tombstone()));
        freed.push_back(region.range.start);
        if freed.len() > MAX_FREED
            && let Some(oldest) = freed.pop_front()
            && by_start.get(&oldest).is_some_and(|it| it.is_freed())
        {
            by_start.remove(&oldest);
        }
    }

    /// The region that an address is in or, failing that, nearest to. It may be a freed one.
    pub(crate) fn nearest(&self, address: u64) -> Option<Arc<Region>> {
        let regions = &self.0.read().by_start;
        let sides = [regions.range(..=address).next_back(), regions.range(address..).next()];
        let sides = sides.into_iter().flatten().map(|(_, region)| region);
        sides.min_by_key(|region| region.distance_to(address)).cloned()
    }

    /// The region that holds all of `size` bytes.
    pub fn holder(&self, address: u64, size: u64) -> Option<Arc<Region>> {
        self.nearest(address).filter(|it| it.holds(address, size))
    }

    /// Describes the first of `size` bytes that nothing has written, if there is one.
    pub fn find_unwritten(&self, address: u64, size: u64) -> Option<Memory> {
        let region = self.holder(address, size)?;
        let offset = address - region.range.start;
        let hole = region.written.as_ref()?.find(offset..offset + size, false);
        (hole < offset + size).then(|| region.describe(Some(region.range.start + hole)))
    }

    /// Describes the first unwritten stretch in `size` bytes that is no structure's padding, as far
    /// as can be told: one that is long, or is alone in much that was written.
    pub fn find_gap(&self, address: u64, size: u64) -> Option<Memory> {
        let region = self.holder(address, size)?;
        let (start, written) = (address - region.range.start, region.written.as_ref()?);
        let (mut from, end) = (start, start + size);
        let runs = written.runs(start..end).chain(std::iter::once(end..end));
        let gaps = runs.map(|run| std::mem::replace(&mut from, run.end)..run.start);
        let mut gaps = gaps.filter(|gap| !gap.is_empty()).peekable();
        let first = gaps.next()?;
        let is_alone = gaps.peek().is_none() && (size > 4 * MAX_PADDING || first == (start..end));
        let mut all = std::iter::once(first).chain(gaps);
        let gap = all.find(|gap| is_alone || gap.end - gap.start > MAX_PADDING)?;
        Some(region.describe(Some(region.range.start + gap.start)))
    }

    /// Notes that something other than a kernel has written `size` bytes. A copy writes only those
    /// that had been written where it takes them `from`.
    pub fn note_write(&self, to: u64, size: u64, from: Option<u64>) {
        let holder = |address| self.holder(address, size);
        let Some(target) = holder(to) else { return };
        let Some(written) = &target.written else { return };
        let offset = to - target.range.start;
        let source = from.and_then(|from| Some((from, holder(from)?)));
        match source
            .as_ref()
            .and_then(|(from, it)| Some((from - it.range.start, it.written.as_ref()?)))
        {
            Some((start, source)) => source
                .runs(start..start + size)
                .for_each(|run| written.mark(run.start - start + offset..run.end - start + offset)),
            None => written.mark(offset..offset + size),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn blank(range: Range<u64>) -> Region {
        Region::new(range, Label { what: "allocation", name: None }).uninitialized()
    }

    #[test]
    fn a_freed_region_stays_until_its_memory_is_used_again() {
        let allocation_map = AllocationMap::default();
        allocation_map.free(&allocation_map.insert(blank(1000..1100)));
        assert!(allocation_map.nearest(1050).unwrap().is_freed());
        allocation_map.insert(blank(1090..1200));
        assert_eq!(allocation_map.nearest(1050).unwrap().range, 1090..1200);
    }

    #[test]
    fn padding_is_no_gap_but_a_missing_last_element_is() {
        let map = AllocationMap::default();
        [1000..1160, 2000..2160].into_iter().for_each(|range| _ = map.insert(blank(range)));
        (1000..1160).step_by(16).for_each(|at| map.note_write(at, 9, None));
        map.note_write(2000, 156, None);
        let offsets = [1000, 2000].map(|at| map.find_gap(at, 160).and_then(|it| it.offset));
        assert_eq!(offsets, [None, Some(156)]);
    }

    #[test]
    fn a_copy_writes_only_what_its_source_had_written() {
        let allocation_map = AllocationMap::default();
        let [_, target] = [1000..1200, 2000..2200].map(|range| allocation_map.insert(blank(range)));
        allocation_map.note_write(1010, 70, None);
        allocation_map.note_write(2003, 100, Some(1000));
        let runs: Vec<_> = target.written.as_ref().unwrap().runs(0..200).collect();
        assert_eq!(runs, [Range { start: 13, end: 83 }]);
    }
}
