//! Counts what a GPU's profiler would: requests, sectors, bank conflicts and divergent branches.
//!
//! The front end puts a probe before each [`Counted`] instruction, and the kernel is compiled with whole
//! warps in its strands. A worker's [`Tally`] answers those probes.

mod cost;

use std::sync::Arc;

pub use rouge_compiler::front::{Counted, Operation};
use rouge_ir::Space;
use rouge_ir::abi::{Context, PARAM_WINDOW, SHARED_WINDOW, SafeRange, Spacing, WARP};
use rouge_runtime::{BlockSanitizer, Stall, Strand, lanes};

use self::cost::{Addresses, BANK_WIDTH, Cost, SECTOR, cost};

/// A site's requests, their active lanes, and the sums of their [costs](Cost): units, then excess. A
/// branch's excess is how often it diverged.
pub type Counts = [u64; 4];

/// Takes the counts of each site: for global memory or a branch, and for shared memory.
pub type Sink = Box<dyn FnOnce(&[[Counts; 2]]) + Send>;

pub struct Tally {
    sites: Arc<[Counted]>,
    counts: Vec<[Counts; 2]>,
    /// Most sites repeat a few patterns, which are costed once.
    known: Box<[(Pattern, Cost); KNOWN]>,
    sink: Sink,
}

const KNOWN: usize = 256;
const HALF: u32 = WARP / 2;

/// All that the cost of a request depends on, if each half of its warp has one stride.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Pattern {
    site: u32,
    mask: u32,
    stride: u64,
    /// The first address within its sector or its bank, and how far on the second half's is.
    phase: u32,
    jump: u64,
}

impl Tally {
    pub fn new(sites: Arc<[Counted]>, sink: Sink) -> Tally {
        let (counts, known) =
            (vec![Default::default(); sites.len()], Box::new([Default::default(); _]));
        Tally { sites, counts, known, sink }
    }

    #[inline]
    fn add(&mut self, site: u32, is_shared: bool, mask: u32, Cost { units, excess }: Cost) {
        let counts = &mut self.counts[site as usize][usize::from(is_shared)];
        let more = [1, mask.count_ones(), units, excess];
        counts.iter_mut().zip(more).for_each(|(count, more)| *count += u64::from(more));
    }

    /// A request in a known space, by the warp that starts at lane `first` of the strand.
    #[inline]
    fn request(&mut self, site: u32, strand: &Strand, first: u32, mask: u32) {
        let counted = &self.sites[site as usize];
        let is_shared = counted.space == Space::Shared;
        let measure = || cost(counted, is_shared, &addresses(strand, first, is_shared), mask);
        let (unit, bits) = if is_shared { (BANK_WIDTH, u32::MAX.into()) } else { (SECTOR, !0) };
        let found = if let Some(stride) = stride_in_halves(strand, first, bits) {
            let [start, middle] = [first, first + HALF].map(|lane| strand.operand(lane));
            let (phase, jump) = ((start % unit) as u32, middle.wrapping_sub(start) & bits);
            let pattern = Pattern { site, mask, stride, phase, jump };
            let mixed =
                (site ^ phase << 16 ^ (stride as u32) << 8).wrapping_add(mask.wrapping_mul(31));
            let entry = &mut self.known[(mixed.wrapping_mul(0x9e37_79b9) >> 16) as usize % KNOWN];
            if entry.0 != pattern {
                *entry = (pattern, measure());
            }
            entry.1
        } else {
            measure()
        };
        self.add(site, is_shared, mask, found);
    }

    /// A GPU makes one request for the lanes in each space.
    fn generic_request(&mut self, context: &Context, site: u32, addresses: Addresses, mask: u32) {
        let threads: u32 = context.ntid.iter().product();
        let within = |start: *const u8, size: u64| {
            let start = context.device_address(start);
            let inside = lanes(mask).filter(|&lane| addresses[lane].wrapping_sub(start) < size);
            inside.fold(0, |set, lane| set | 1 << lane)
        };
        let shared = within(context.shared, SHARED_WINDOW.into());
        let private = within(context.local, u64::from(context.local_stride) * u64::from(threads))
            | within(context.params, PARAM_WINDOW.into());
        for (is_shared, mask) in [(false, mask & !shared & !private), (true, shared)] {
            if mask != 0 {
                self.add(
                    site,
                    is_shared,
                    mask,
                    cost(&self.sites[site as usize], is_shared, &addresses, mask),
                );
            }
        }
    }
}

/// What lies between neighbours' addresses, in so many `bits`, if that is the same in each half of a warp.
#[inline]
fn stride_in_halves(strand: &Strand, first: u32, bits: u64) -> Option<u64> {
    match strand.spacing {
        Spacing { shift, stride } if 1 << shift >= HALF => Some(stride as u64 & bits),
        Spacing { shift: 0, .. } => {
            let all = &strand.rows[0][first as usize..][..WARP as usize];
            let stride = all[1].wrapping_sub(all[0]);
            let pairs =
                all.chunks_exact(HALF as usize).flat_map(|half| half.iter().zip(&half[1..]));
            let odd = pairs.fold(0, |odd, (one, next)| odd | next.wrapping_sub(*one) ^ stride);
            (odd & bits == 0).then_some(stride & bits)
        }
        _ => None,
    }
}

#[inline]
fn addresses(strand: &Strand, first: u32, is_narrow: bool) -> Addresses {
    let bits = if is_narrow { u32::MAX.into() } else { u64::MAX };
    match strand.spacing.shift {
        0 => std::array::from_fn(|lane| {
            strand.rows[0][first as usize..][..WARP as usize][lane] & bits
        }),
        _ => std::array::from_fn(|lane| strand.operand(first + lane as u32) & bits),
    }
}

impl BlockSanitizer for Tally {
    fn start(&mut self, _: &Context) {}

    fn safe_ranges(&self) -> *const SafeRange {
        std::ptr::null()
    }

    unsafe fn probe(&mut self, context: &Context, site: u32, strand: &Strand) {
        let Counted { operation, space, rows, .. } = self.sites[site as usize];
        for (warp, mask) in strand.warps() {
            let (first, mask) = (warp * WARP - strand.first, mask & rows.unwrap_or(u32::MAX));
            if operation == Operation::Branch {
                let ways = || {
                    addresses(strand, first, true)
                        .iter()
                        .rfold(0, |set, &it| set << 1 | it as u32 & 1)
                };
                let is_uniform = matches!(strand.spacing, Spacing { shift: 5.., stride: 0 });
                let diverges = !is_uniform && ![0, mask].contains(&(ways() & mask));
                self.add(site, false, mask, Cost { units: 0, excess: diverges.into() });
            } else if space == Space::Generic {
                self.generic_request(context, site, addresses(strand, first, false), mask);
            } else if mask != 0 {
                self.request(site, strand, first, mask);
            }
        }
    }

    fn is_deadlocked(&mut self, _: &Context, stall: Stall) -> bool {
        matches!(stall, Stall::Waiting)
    }

    fn detach(self: Box<Self>) {
        (self.sink)(&self.counts);
    }
}
