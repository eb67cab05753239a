//! What one request of a warp's costs a GPU. The rules are those that an H100's counters show.

use rouge_compiler::front::{Counted, Operation};
use rouge_ir::abi::WARP;
use rouge_runtime::lanes;

pub const SECTOR: u64 = 32;
const BANKS: u64 = 32;
pub const BANK_WIDTH: u64 = 4;

/// Each lane's address. Those of lanes that are off mean nothing.
pub type Addresses = [u64; WARP as usize];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    /// Sectors of global memory, or wavefronts of shared memory.
    pub units: u32,
    /// How many of those better addresses would save. For an atomic, the lanes that wait for
    /// another.
    pub excess: u32,
}

pub fn cost(site: &Counted, is_shared: bool, addresses: &Addresses, mask: u32) -> Cost {
    let places = || count(addresses, mask, 0);
    let (units, least) = if is_shared {
        wavefronts(site, addresses, mask)
    } else {
        let sectors = count(addresses, mask, SECTOR.ilog2());
        (sectors, (places() * site.size).div_ceil(SECTOR as u32))
    };
    let excess = match site.operation {
        Operation::Atomic => mask.count_ones() - places(),
        _ => units.saturating_sub(least),
    };
    Cost { units, excess }
}

/// The units of `1 << shift` bytes that some lanes' addresses are in, each once.
#[inline]
fn distinct(addresses: &Addresses, mask: u32, shift: u32) -> impl Iterator<Item = u64> {
    // A hash table, in which a slot is taken if its bit is set.
    let (mut table, mut taken) = ([0; u64::BITS as usize], 0u64);
    lanes(mask).map(move |lane| addresses[lane] >> shift).filter(move |&unit| {
        let mut slot = (unit.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 58) as usize;
        while taken >> slot & 1 != 0 {
            if table[slot] == unit {
                return false;
            }
            slot = (slot + 1) % table.len();
        }
        (table[slot], taken) = (unit, taken | 1 << slot);
        true
    })
}

/// How many of those there are. Addresses mostly ascend, and then need no table.
#[inline]
fn count(addresses: &Addresses, mask: u32, shift: u32) -> u32 {
    let (mut last, mut changes) = (None, 0);
    for unit in lanes(mask).map(|lane| Some(addresses[lane] >> shift)) {
        if unit < last {
            return distinct(addresses, mask, shift).count() as u32;
        }
        (changes, last) = (changes + u32::from(unit != last), unit);
    }
    changes
}

/// How many passes the banks make, and the fewest that they could. Wide accesses go in *phases* of
/// a half or a quarter of the warp. A load takes half as many if the lanes read in pairs.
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
        let bank = |unit: u64| (unit * width / BANK_WIDTH % BANKS) as usize;
        let banks =
            lanes(phase).fold(0u32, |set, lane| set | 1 << bank(addresses[lane] >> width.ilog2()));
        if banks.count_ones() == phase.count_ones() {
            return (passes + 1, phases + 1);
        }
        distinct(addresses, phase, width.ilog2()).for_each(|unit| loads[bank(unit)] += 1);
        (passes + u32::from(loads.into_iter().fold(0, u8::max)), phases + 1)
    })
}
