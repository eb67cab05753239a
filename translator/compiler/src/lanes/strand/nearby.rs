//! Gathers whose lanes turn out to read near each other, as where an index is clamped or scaled.
//! Two vectors and a permutation then do for each vector's gather.

use rouge_ir::{Access, Binary, Cond, Index, Op, Scalar, Space, Type, Value, Values};

use super::emitter::Strand;
use super::pieces::PAGE;
use super::scattered::Scattered;

impl Strand<'_> {
    /// As [`Strand::gather`], for addresses that are likely to be near each other.
    pub fn gather_nearby(&mut self, addresses: Scattered, access: Access, count: usize) -> Values {
        let (Scattered { indices, index, .. }, lanes) = (addresses, self.native());
        let (width, target) = (self.geometry.width, self.geometry.target);
        let is_word = access.bytes == 4 && matches!(index.scale, 1 | 2 | 4);
        if !is_word
            || !target.masks_memory()
            || self.geometry.row < lanes
            || access.space == Space::Local
        {
            return self.gather(addresses, access, count);
        }
        // Each vector reads a window of twice its size, from its lowest address on.
        let (shift, window) = (u64::from(4 / index.scale).ilog2(), 2 * u64::from(lanes));
        let distances = self.distances(indices, (0..width).map(|lane| lane / lanes * lanes));
        let raised = self.b.binary_imm(Binary::Add, distances, window << shift);
        let beyond = self.b.binary_imm(Binary::And, raised, !((2 * window - 1) << shift));
        let is_far = self.b.compare_imm(Cond::Ne, beyond, 0);
        let raised = self.b.resize(raised, Scalar::B32);
        let lowest = (0..lanes.ilog2()).fold(raised, |least, bit| {
            let other = self.shuffle(&[least], (0..width).map(|lane| lane ^ 1 << bit));
            self.b.binary(Binary::MinU, least, other)
        });
        let places = self.b.binary(Binary::Sub, raised, lowest);
        let places = self.b.binary_imm(Binary::ShrU, places, shift.into());
        let is_inside = self.b.compare_imm(Cond::LeU, places, window - count as u64);
        let is_outside = self.b.not(is_inside);
        let is_wrong = self.b.binary(Binary::Or, is_far, is_outside);
        let any_wrong = self.any(is_wrong);

        let mut conditions = vec![Some(self.b.not(any_wrong))];
        let mut starts = Vec::new();
        for first in (0..width).step_by(lanes as usize) {
            let [leader, lowest] = [indices, lowest].map(|it| self.shuffle(&[it], [first]));
            let offset = self.b.binary_imm(Binary::Sub, lowest, window << shift);
            let base = self.lane_address(addresses, leader);
            let index = Index { signed: true, ..index };
            let start = self.lane_address(Scattered { base, indices, index }, offset);
            let start = self.safe_start(access, first..first + lanes, start);
            conditions.push(self.is_window_mapped(start, access));
            starts.push(start);
        }
        let permute = |this: &mut Self| {
            let ty = Type::B32.by(2 * lanes);
            let load = |&start: &Value| {
                if access.space != Space::Shared {
                    // The next blocks are likely to go on along the row.
                    this.b.effect(Op::Prefetch(access.element(4 * window as i64)), &[start]);
                }
                this.b.op(Op::Load(access), &[start], ty)
            };
            let windows: Values = starts.iter().map(load).collect();
            let element = |n: usize| {
                let places = this.b.binary_imm(Binary::Add, places, n as u64);
                let part = |(first, &words): (u32, &Value)| {
                    let picks =
                        this.shuffle(&[places], (0..2 * lanes).map(|it| first + it % lanes));
                    let picked = this.b.op(Op::Permute, &[words, picks], ty);
                    this.shuffle(&[picked], 0..lanes)
                };
                let parts: Values = (0..).step_by(lanes as usize).zip(&windows).map(part).collect();
                this.shuffle(&parts, 0..width)
            };
            (0..count).map(element).collect()
        };
        let condition = self.all_of(conditions);
        self.choose(condition, false, permute, |this| this.gather(addresses, access, count))
    }

    /// Whether all of a window is mapped, given that some of it is: it lies in one page, or has
    /// [slack](rouge_ir::abi::SHARED_SLACK).
    fn is_window_mapped(&mut self, start: Value, access: Access) -> Option<Value> {
        (access.space != Space::Shared).then(|| {
            let start = self.b.binary_imm(Binary::Add, start, i64::from(access.offset) as u64);
            let within = self.b.binary_imm(Binary::And, start, PAGE - 1);
            self.b.compare_imm(Cond::LeU, within, PAGE - 8 * u64::from(self.native()))
        })
    }
}
