//! What one request of a warp's costs a GPU. The rules are those that an H100's counters show.

use rouge_compiler::front::{Counted, Operation};
use rouge_ir::abi::WARP;
use rouge_runtime::lanes;
use smallvec::SmallVec;

pub const SECTOR: u64 = 32;
const BANKS: u64 = 32;
pub const BANK_WIDTH: u64 = 4;

/// Each lane's address. Those of lanes that are off mean nothing.
pub type Addresses = [u64; WARP as usize];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    /// Sectors of global memory, or wavefronts of shared memory.
    pub units: u32,
    /// How many of those better addresses would save. For an atomic, the lanes that wait for another.
    pub excess: u32,
}

pub fn cost(site: &Counted, is_shared: bool, addresses: &Addresses, mask: u32) -> Cost {
    let places = || distinct(addresses, mask, 1).len() as u32;
    let (units, least) = if is_shared {
        wavefronts(site, addresses, mask)
    } else {
        let sectors = distinct(addresses, mask, SECTOR).len() as u32;
        (sectors, (places() * site.size).div_ceil(SECTOR as u32))
    };
    let excess = match site.operation {
        Operation::Atomic => mask.count_ones() - places(),
        _ => units.saturating_sub(least),
    };
    Cost { units, excess }
}

/// The units that some lanes' addresses are in.
#[inline]
fn distinct(addresses: &Addresses, mask: u32, unit: u64) -> SmallVec<[u64; WARP as usize]> {
    let mut all = SmallVec::from_iter(lanes(mask).map(|lane| addresses[lane] / unit));
    all.sort_unstable();
    all.dedup();
    all
}

/// How many passes the banks make, and the fewest that they could. Wide accesses go in *phases* of a
/// half or a quarter of the warp. A load takes half as many if the lanes read in pairs.
fn wavefronts(site: &Counted, addresses: &Addresses, mask: u32) -> (u32, u32) {
    let are_paired = |apart: usize| {
        let differs = |lane: usize| addresses[lane] != addresses[lane ^ apart];
        !lanes(mask).any(|lane| mask >> (lane ^ apart) & 1 != 0 && differs(lane))
    };
    let width = u64::from(site.size).clamp(BANK_WIDTH, 16).next_power_of_two();
    let may_pair = width > BANK_WIDTH && site.operation == Operation::Load && site.rows.is_none();
    let count =
        (BANKS * BANK_WIDTH / width) << u32::from(may_pair && (are_paired(1) || are_paired(2)));
    let phases =
        (0..WARP).step_by(count as usize).map(|at| mask & u32::MAX >> (BANKS - count) << at);
    phases.filter(|&phase| phase != 0).fold((0, 0), |(passes, phases), phase| {
        let mut loads = [0; BANKS as usize];
        for unit in distinct(addresses, phase, width) {
            loads[(unit * width / BANK_WIDTH % BANKS) as usize] += 1;
        }
        (passes + loads.into_iter().fold(0, u32::max), phases + 1)
    })
}
