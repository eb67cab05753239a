//! The operands of one call of a probe.

use crate::abi::{Row, Spacing, WARP};
use crate::runtime::lanes;

/// The lanes of a strand that are at a probe, and what they bring.
pub(crate) struct Strand<'a> {
    /// The index of lane 0's thread.
    pub first: u32,
    pub mask: u64,
    pub spacing: Spacing,
    /// As [`Context::probe`](crate::abi::Context::probe) describes them.
    pub rows: &'a [Row],
}

/// Neighbouring lanes of one warp, whose addresses follow each other or are all the same.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    pub lane: u32,
    pub count: u32,
    pub address: u64,
    /// From one lane's address to the next: the size of the access, or zero.
    pub step: u32,
}

impl Piece {
    /// The bytes from its address to its end, if each lane uses `size`.
    #[inline]
    pub fn span(self, size: u32) -> u64 {
        u64::from(self.step) * u64::from(self.count - 1) + u64::from(size)
    }

    /// One of its lanes, counted from its first.
    #[inline]
    pub fn only(self, index: u32) -> Piece {
        let address = self.address.wrapping_add(u64::from(index * self.step));
        Piece { lane: self.lane + index, count: 1, address, step: 0 }
    }

    pub fn each(self) -> impl Iterator<Item = Piece> {
        (0..self.count).map(move |index| self.only(index))
    }
}

impl Strand<'_> {
    /// Each warp that has lanes here, with those lanes.
    #[inline]
    pub(super) fn warps(&self) -> impl Iterator<Item = (u32, u32)> + use<> {
        let (warp, mask) = (self.first / WARP, self.mask << (self.first % WARP));
        [(warp, mask as u32), (warp + 1, (mask >> WARP) as u32)].into_iter().filter(|it| it.1 != 0)
    }

    /// The first operand of a lane. The high half of a 32-bit one may be anything.
    #[inline]
    pub(super) fn operand(&self, lane: u32) -> u64 {
        let Spacing { shift, stride } = self.spacing;
        let distance = i64::from(stride) * i64::from(lane & !(u32::MAX << shift));
        self.rows[0][(lane >> shift) as usize].wrapping_add_signed(distance)
    }

    /// Sorts some lanes of a warp by their first operands, of 32 bits, and shows `visit` each.
    pub(super) fn by_operand(&self, warp: u32, mut among: u32, mut visit: impl FnMut(u32, u32)) {
        let operand = |lane: usize| self.operand(warp * WARP + lane as u32 - self.first) as u32;
        while let Some(lane) = lanes(among).next() {
            let value = operand(lane);
            let alike = match self.spacing {
                Spacing { shift: 5.., stride: 0 } => among,
                _ => lanes(among).fold(0, |set, it| set | u32::from(operand(it) == value) << it),
            };
            among &= !alike;
            visit(value, alike);
        }
    }

    /// A later operand of a lane, which holds `bytes` bytes.
    pub(super) fn extra(&self, index: u32, bytes: u8, lane: u32) -> u64 {
        let row = &self.rows[1 + index as usize];
        match bytes {
            8 => row[lane as usize],
            _ => row[lane as usize / 2] >> (32 * (lane % 2)) & u64::from(u32::MAX),
        }
    }

    /// Divides the lanes of `mask` into pieces, for an access of `size` bytes.
    #[inline]
    pub(super) fn pieces(&self, mut mask: u64, size: u32) -> impl Iterator<Item = Piece> {
        let Spacing { shift, stride } = self.spacing;
        std::iter::from_fn(move || {
            let lane = (mask != 0).then(|| mask.trailing_zeros())?;
            let (address, to_end) = (self.operand(lane), |length: u32, at| length - at % length);
            let most = (mask >> lane).trailing_ones().min(to_end(WARP, self.first + lane));
            let (count, step) = match shift {
                0 if most > 1 => self.run_at(lane, most, size),
                1.. if stride == 0 || stride as u32 == size => {
                    (most.min(to_end(1 << shift, lane)), stride as u32)
                }
                _ => (1, 0),
            };
            mask &= !(u64::MAX >> (u64::BITS - count) << lane);
            Some(Piece { lane, count, address, step })
        })
    }

    /// The length and step of a piece that only the addresses themselves show.
    #[inline]
    fn run_at(&self, lane: u32, most: u32, size: u32) -> (u32, u32) {
        let addresses = &self.rows[0][lane as usize..][..most as usize];
        let step = addresses[1].wrapping_sub(addresses[0]);
        if step != 0 && step != size.into() {
            return (1, 0);
        }
        let run = addresses.windows(2).take_while(|pair| pair[1].wrapping_sub(pair[0]) == step);
        (1 + run.count() as u32, step as u32)
    }
}
