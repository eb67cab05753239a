//! What a GPU would have counted, for a kernel and for each of its lines.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rouge_device::profile::Occupancy;
use rouge_ptx::{Place, SourceLine};
use rouge_translator::abi::WARP;
use rouge_translator::counters::{Counts, Operation};
use serde::Serialize;

use crate::source;

#[derive(Default, Serialize)]
pub struct Gpu {
    #[serde(flatten)]
    pub total: Counters,
    /// The share of a multiprocessor's warps that it can keep busy, in its worst launch.
    pub occupancy: f64,
    pub residency: Option<Occupancy>,
    /// Those that waste most come first.
    pub lines: Vec<Line>,
    #[serde(skip)]
    by_place: BTreeMap<Result<SourceLine, u32>, Line>,
}

#[derive(Serialize)]
pub struct Line {
    pub source: Option<SourceLine>,
    /// Its first instruction.
    pub ptx_line: u32,
    pub ptx: String,
    #[serde(flatten)]
    pub counters: Counters,
    pub hints: Vec<String>,
}

#[derive(Default, Serialize)]
pub struct Counters {
    pub global_load_requests: u64,
    pub global_load_sectors: u64,
    pub global_store_requests: u64,
    pub global_store_sectors: u64,
    /// Of those sectors, the ones that contiguous and aligned addresses would save.
    pub global_excess_sectors: u64,
    pub shared_load_requests: u64,
    pub shared_load_conflicts: u64,
    pub shared_store_requests: u64,
    pub shared_store_conflicts: u64,
    pub global_atomic_requests: u64,
    pub global_atomic_sectors: u64,
    pub shared_atomic_requests: u64,
    /// The lanes whose atomic has the address of another lane's.
    pub atomic_collisions: u64,
    pub branches: u64,
    pub divergent_branches: u64,
    /// The mean over all the requests and branches.
    pub active_lanes: f64,
    #[serde(skip)]
    events: [u64; 2],
}

impl Counters {
    fn add(
        &mut self,
        operation: Operation,
        is_shared: bool,
        [requests, lanes, units, excess]: Counts,
    ) {
        let unused = &mut 0;
        let sums = match (operation, is_shared) {
            (Operation::Load, false) => [
                &mut self.global_load_requests,
                &mut self.global_load_sectors,
                &mut self.global_excess_sectors,
            ],
            (Operation::Store, false) => [
                &mut self.global_store_requests,
                &mut self.global_store_sectors,
                &mut self.global_excess_sectors,
            ],
            (Operation::Atomic, false) => [
                &mut self.global_atomic_requests,
                &mut self.global_atomic_sectors,
                &mut self.atomic_collisions,
            ],
            (Operation::Load, true) => {
                [&mut self.shared_load_requests, unused, &mut self.shared_load_conflicts]
            }
            (Operation::Store, true) => {
                [&mut self.shared_store_requests, unused, &mut self.shared_store_conflicts]
            }
            (Operation::Atomic, true) => {
                [&mut self.shared_atomic_requests, unused, &mut self.atomic_collisions]
            }
            (Operation::Branch | Operation::Taken, _) => {
                [&mut self.branches, unused, &mut self.divergent_branches]
            }
        };
        sums.into_iter().zip([requests, units, excess]).for_each(|(sum, more)| *sum += more);
        self.events = [self.events[0] + requests, self.events[1] + lanes];
        self.active_lanes = self.events[1] as f64 / self.events[0].max(1) as f64;
    }

    pub fn conflicts(&self) -> u64 {
        self.shared_load_conflicts + self.shared_store_conflicts
    }

    fn waste(&self) -> u64 {
        self.global_excess_sectors
            + self.conflicts()
            + self.atomic_collisions
            + self.divergent_branches
    }

    /// What is wrong, and a cure, for each kind of waste that is more than slight.
    fn hints(&self) -> Vec<String> {
        let sectors = self.global_load_sectors + self.global_store_sectors;
        let global = self.global_load_requests + self.global_store_requests;
        let shared = self.shared_load_requests + self.shared_store_requests;
        let atomics = self.global_atomic_requests + self.shared_atomic_requests;
        let each = |count: u64, requests: u64| count as f64 / requests as f64;
        let (taken, needed) =
            (each(sectors, global), each(sectors - self.global_excess_sectors, global));
        let cure = match taken < 2.0 * needed {
            true => "start each warp's data on a multiple of 32 bytes",
            false => "have neighbouring threads use neighbouring addresses",
        };
        let hints = [
            (
                self.global_excess_sectors,
                global,
                format!("{taken:.1} sectors a request, where {needed:.1} would do: {cure}"),
            ),
            (
                self.conflicts(),
                shared,
                format!(
                    "{:.1} bank conflicts a request: pad each row by one element, or swizzle the index",
                    each(self.conflicts(), shared)
                ),
            ),
            (
                self.atomic_collisions,
                atomics,
                format!(
                    "{:.1} lanes of an atomic wait for another: combine them within the warp first",
                    each(self.atomic_collisions, atomics)
                ),
            ),
            (
                self.divergent_branches,
                self.branches,
                format!(
                    "{:.0}% of its branches diverge, with {:.1} of {WARP} lanes active: give a warp's threads like work",
                    100.0 * each(self.divergent_branches, self.branches),
                    self.active_lanes
                ),
            ),
        ];
        hints
            .into_iter()
            .filter(|&(waste, requests, _)| 10 * waste > requests)
            .map(|it| it.2)
            .collect()
    }
}

impl Gpu {
    /// Takes a file of counts.
    pub fn add(&mut self, sites: Vec<(Operation, Place)>, bytes: &[u8]) {
        let numbers = Vec::from_iter(bytes.as_chunks().0.iter().map(|&it| u64::from_ne_bytes(it)));
        let pairs: &[[Counts; 2]] = numbers.as_chunks().0.as_chunks().0;
        for ((operation, place), pair) in sites.into_iter().zip(pairs) {
            for (&counts, is_shared) in pair.iter().zip([false, true]).filter(|it| it.0[0] > 0) {
                let (source, ptx_line) = (source::own_line(&place).cloned(), place.ptx_line);
                let line =
                    self.by_place.entry(source.clone().ok_or(ptx_line)).or_insert_with(|| {
                        let (counters, hints) = Default::default();
                        Line { source, ptx_line, ptx: place.ptx.clone(), counters, hints }
                    });
                line.counters.add(operation, is_shared, counts);
                self.total.add(operation, is_shared, counts);
            }
        }
    }

    pub fn add_launch(&mut self, launch: Occupancy) {
        let worst = self.residency.map_or(launch, |it| it.min(launch));
        (self.residency, self.occupancy) =
            (Some(worst), f64::from(worst.warps) / f64::from(worst.most_warps));
    }

    pub fn finish(mut self) -> Gpu {
        self.lines = std::mem::take(&mut self.by_place).into_values().collect();
        self.lines.iter_mut().for_each(|line| line.hints = line.counters.hints());
        self.lines.sort_by_key(|line| Reverse(line.counters.waste()));
        self
    }
}
