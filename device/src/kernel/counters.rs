//! The device's half of `rouge profile --gpu`. A kernel's counts are a file that each process maps.

use std::collections::BTreeSet;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use memmap2::MmapRaw;
use parking_lot::Mutex;
use rouge_ptx::Place;
use rouge_translator::counters::{Counted, Counts};

use crate::profile::{JOURNAL, Note, Occupancy};

#[derive(Default)]
pub(super) struct Counters {
    file: OnceLock<Option<MmapRaw>>,
    occupancies: Mutex<BTreeSet<Occupancy>>,
}

impl Counters {
    /// Gets ready for a launch. `digest` tells the kernel's module from others.
    pub fn open(
        &self,
        (kernel, digest): (&str, &blake3::Hash),
        sites: &[Counted],
        occupancy: Occupancy,
        place: impl Fn(u32) -> Place,
    ) {
        if self.occupancies.lock().insert(occupancy) {
            JOURNAL.append(&Note::Occupancy(kernel.into(), occupancy));
        }
        self.file.get_or_init(|| {
            let file =
                format!("{}.counts", blake3::keyed_hash(digest.as_bytes(), kernel.as_bytes()));
            let size = (sites.len() * size_of::<[Counts; 2]>()).max(1);
            let mapped = JOURNAL.map(&file, size).map_err(|it| JOURNAL.log_error(&it)).ok()?;
            let sites = sites.iter().map(|it| (it.operation, place(it.line))).collect();
            JOURNAL.append(&Note::Counters { kernel: kernel.into(), file, sites });
            Some(mapped)
        });
    }

    pub fn add(&self, counts: &[[Counts; 2]]) {
        let Some(Some(file)) = self.file.get() else { return };
        // SAFETY: a mapping is aligned to a page, and every process uses this one as atomics.
        let totals: &[AtomicU64] =
            unsafe { std::slice::from_raw_parts(file.as_ptr().cast(), file.len() / 8) };
        let pairs = totals.iter().zip(counts.as_flattened().as_flattened());
        pairs.filter(|it| *it.1 > 0).for_each(|(total, &more)| _ = total.fetch_add(more, Relaxed));
    }
}
