//! Moves matrices between memory and registers.

use super::fragment::{Fragment, LINES, QUAD};
use crate::abi::{MAX_WIDTH, Row, WARP};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    Load,
    Store,
}

/// `wmma.load` or `wmma.store`.
pub(super) struct Transfer {
    pub direction: Direction,
    pub fragment: Fragment,
    /// Whether the neighbours in memory are on one outer line.
    pub along_lines: bool,
}

impl Transfer {
    /// The stride of a matrix with nothing between its rows or columns.
    pub fn packed_stride(&self) -> u32 {
        let Fragment { element, outer, inner, .. } = self.fragment;
        (if self.along_lines { inner * element.count() } else { outer }) as u32
    }

    /// All lanes have the same address and stride.
    #[inline(always)]
    pub unsafe fn run(&self, args: &[Row], results: &mut [Row]) {
        let element = self.fragment.element;
        // SAFETY: the caller answers for the address.
        unsafe {
            match if self.along_lines { element.bits().max(32) } else { element.bits() } {
                8 => self.run_in::<1>(args, results),
                16 => self.run_in::<2>(args, results),
                32 => self.run_in::<4>(args, results),
                _ => self.run_in::<8>(args, results),
            }
        }
    }

    /// Moves pieces of `BYTES` that are whole both in memory and in a register.
    #[inline(always)]
    unsafe fn run_in<const BYTES: usize>(&self, args: &[Row], results: &mut [Row]) {
        let Fragment { element, run, ref origins, .. } = self.fragment;
        let (base, stride) = (args[0][0] as usize, args[args.len() - 1][0] as usize);
        // Distances are in bits, since elements may be less than a byte.
        let (near, far) = (element.bits(), stride * element.bits() / element.count());
        let (per_line, per_position) = if self.along_lines { (far, near) } else { (near, far) };
        let (line_step, lane_step) = (per_line / 8, run * per_position / 8);
        for (register, &(line, start)) in origins.iter().enumerate() {
            let origin = base + (line * per_line + start * per_position) / 8;
            let address = |lane: usize, piece: usize| {
                origin
                    + lane / QUAD * line_step
                    + lane % QUAD * lane_step
                    + piece * per_position / 8
            };
            for lane in 0..WARP as usize {
                let pieces = (0..4usize.div_ceil(BYTES))
                    .map(|piece| (address(lane, piece), 8 * BYTES * piece));
                // SAFETY: the caller answers for the address.
                unsafe {
                    match self.direction {
                        Direction::Load => {
                            let read = |value, (at, shift)| value | read::<BYTES>(at) << shift;
                            results[register][lane] = pieces.fold(0, read);
                        }
                        Direction::Store => {
                            let value = args[1 + register][lane];
                            pieces.for_each(|(at, shift)| write::<BYTES>(at, value >> shift));
                        }
                    }
                }
            }
        }
        for register in origins.len()..results.len() {
            let (done, rest) = results.split_at_mut(register);
            rest[0][..WARP as usize]
                .copy_from_slice(&done[register - origins.len()][..WARP as usize]);
        }
    }
}

/// `ldmatrix` or `stmatrix`. Each tile is 8 lines of 16 bytes, whose addresses 8 lanes give.
pub(super) struct Tiles {
    pub direction: Direction,
    pub count: usize,
    pub transposed: bool,
}

impl Tiles {
    #[inline(always)]
    pub unsafe fn run(&self, args: &[Row], results: &mut [Row]) {
        let turn = |row: &Row| if self.transposed { transpose(row) } else { *row };
        for tile in 0..self.count {
            let address =
                |lane: usize| args[0][tile * LINES + lane / QUAD] as usize + 4 * (lane % QUAD);
            if self.direction == Direction::Load {
                for lane in 0..WARP as usize {
                    // SAFETY: the caller answers for the addresses.
                    results[tile][lane] = unsafe { read::<4>(address(lane)) };
                }
                results[tile] = turn(&results[tile]);
            } else {
                for (lane, &value) in turn(&args[1 + tile])[..WARP as usize].iter().enumerate() {
                    // SAFETY: the caller answers for the addresses.
                    unsafe { write::<4>(address(lane), value) };
                }
            }
        }
    }
}

/// Transposes the 8 by 8 elements of 16 bits that one register holds.
#[inline(always)]
pub(super) fn transpose(row: &Row) -> Row {
    let element = |line: usize, position: usize| {
        row[line * QUAD + position / 2] >> (16 * (position % 2)) & 0xffff
    };
    let mut turned = [0; MAX_WIDTH as usize];
    for (lane, value) in turned[..WARP as usize].iter_mut().enumerate() {
        let (line, position) = (lane / QUAD, 2 * (lane % QUAD));
        *value = element(position, line) | element(position + 1, line) << 16;
    }
    turned
}

#[inline(always)]
unsafe fn read<const BYTES: usize>(address: usize) -> u64 {
    let mut bytes = [0; 8];
    // SAFETY: the caller answers for the address.
    bytes[..BYTES].copy_from_slice(&unsafe { (address as *const [u8; BYTES]).read() });
    u64::from_le_bytes(bytes)
}

#[inline(always)]
unsafe fn write<const BYTES: usize>(address: usize, value: u64) {
    // SAFETY: the caller answers for the address.
    unsafe { (address as *mut u8).copy_from_nonoverlapping(value.to_le_bytes().as_ptr(), BYTES) };
}
