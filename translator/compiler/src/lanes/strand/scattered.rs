//! Accesses in which each lane has an address of its own.

use rouge_ir::{
    Access, Binary, Cond, Convert, Index, Op, Scalar, Space, Type, Unary, Value, Values,
};

use super::emitter::Strand;
use super::vectors::LaneBody;
use crate::lanes::remarks::Obstacle;

/// Each lane's own address.
#[derive(Clone, Copy)]
pub struct Scattered {
    pub base: Value,
    pub indices: Value,
    pub index: Index,
}

impl Strand<'_> {
    pub fn gather(&mut self, addresses: Scattered, access: Access, count: usize) -> Values {
        self.in_turn_or_at_once(
            count,
            |this| access.elements(count).map(|it| this.load_in_turn(addresses, it)).collect(),
            |this| this.gather_all(addresses, access, count),
        )
    }

    fn load_in_turn(&mut self, addresses: Scattered, access: Access) -> Value {
        let load = |this: &mut Self, index| {
            let address = this.lane_address(addresses, index);
            this.b.load(access, address)
        };
        if !self.geometry.target.masks_memory() {
            let body: LaneBody = &mut |this, lane, _| (Values::new(), Some(load(this, lane[0])));
            return self.each_lane(&[addresses.indices], &[], body).1.expect("each lane loads");
        }
        // Read back from memory, the vector would wait for every earlier store, and those may miss.
        let ty = Type::from(access.scalar()).by(self.geometry.width);
        let start = [self.b.constant(ty, 0), self.bits_on()];
        let body: LaneBody = &mut |this, lane, so_far| {
            let below = this.b.binary_imm(Binary::Sub, so_far[1], 1);
            let left = this.b.binary(Binary::And, so_far[1], below);
            let here = this.b.op(Op::BitsToMask, &[so_far[1]], ty.of(Scalar::Pred));
            let loaded = load(this, lane[0]);
            let loaded = this.splat(loaded);
            (Values::from_slice(&[this.b.select(here, loaded, so_far[0]), left]), None)
        };
        self.each_lane(&[addresses.indices], &start, body).0[0]
    }

    pub fn scatter(&mut self, addresses: Scattered, access: Access, values: &[Value]) -> Values {
        let elements = access.elements(values.len()).zip(values);
        self.in_turn_or_at_once(
            values.len(),
            |this| elements.flat_map(|(at, &it)| this.store_in_turn(addresses, at, it)).collect(),
            |this| this.scatter_all(addresses, access, values),
        )
    }

    /// Chooses between a loop over the lanes that are on, and a vector's access to `count`
    /// elements.
    fn in_turn_or_at_once(
        &mut self,
        count: usize,
        in_turn: impl FnOnce(&mut Self) -> Values,
        at_once: impl FnOnce(&mut Self) -> Values,
    ) -> Values {
        let is_llvm = self.geometry.target.is_llvm;
        if !is_llvm && !self.is_hot() && count > 1 {
            // Cranelift would unroll each, for much code that seldom runs.
            return in_turn(self);
        }
        if !is_llvm || self.mask == self.everyone || count > 1 {
            return at_once(self);
        }
        // A CPU's gather or scatter takes as long for a lane that is off.
        let bits = self.bits_on();
        let on = self.b.unary(Unary::Popcount, bits);
        let are_few = self.b.compare_imm(Cond::LeU, on, (self.geometry.width / 4).into());
        self.choose(Some(are_few), false, in_turn, at_once)
    }

    fn gather_all(&mut self, addresses: Scattered, access: Access, count: usize) -> Values {
        let gather = |this: &mut Self, access: Access| {
            let args = [addresses.base, addresses.indices, this.mask];
            let ty = Type::from(access.scalar()).by(this.geometry.width);
            this.b.op(Op::Gather(access, addresses.index), &args, ty)
        };
        match (access.bytes, count) {
            (4, 4) if self.is_hot() => self.gather_quads(addresses, access),
            (4, 2) => {
                let pairs = gather(self, Access { bytes: 8, ..access });
                let high = self.b.binary_imm(Binary::ShrU, pairs, 32);
                [pairs, high].map(|half| self.b.resize(half, Scalar::B32)).into_iter().collect()
            }
            _ => access.elements(count).map(|access| gather(self, access)).collect(),
        }
    }

    fn scatter_all(&mut self, addresses: Scattered, access: Access, values: &[Value]) -> Values {
        let values: Values = values.iter().map(|&value| self.splat(value)).collect();
        if let (4, &[a, b, c, d], true) =
            (access.bytes, &values[..], self.mask == self.everyone && self.is_hot())
        {
            let quads = self.transpose_quads([a, b, c, d]);
            for (lane, address) in (0..).zip(self.all_addresses(addresses)) {
                let quad =
                    self.shuffle(&[quads[lane as usize % 4]], lane / 4 * 4..lane / 4 * 4 + 4);
                self.b.store(access, address, quad);
            }
        } else {
            for (access, value) in access.elements(values.len()).zip(values) {
                let args = [addresses.base, addresses.indices, value, self.mask];
                self.b.effect(Op::Scatter(access, addresses.index), &args);
            }
        }
        Values::new()
    }

    pub fn is_hot(&self) -> bool {
        !self.b.func[self.b.block].cold
    }

    /// Four words for each lane: one short load each, and a transposition.
    fn gather_quads(&mut self, mut addresses: Scattered, access: Access) -> Values {
        if self.mask != self.everyone {
            let valid = self.last_lane(addresses.indices);
            let valid = self.splat(valid);
            addresses.indices = self.b.select(self.mask, addresses.indices, valid);
        }
        let addresses = self.all_addresses(addresses);
        let quads = [0, 1, 2, 3].map(|first| {
            let load = |&address: &Value| self.b.op(Op::Load(access), &[address], Type::B32.by(4));
            let quads: Values = addresses[first..].iter().step_by(4).map(load).collect();
            self.shuffle(&quads, 0..self.geometry.width)
        });
        self.transpose_quads(quads).into_iter().collect()
    }

    /// Transposes the 4 by 4 matrix in each four lanes, with the shuffles that every machine has.
    fn transpose_quads(&mut self, [a, b, c, d]: [Value; 4]) -> [Value; 4] {
        let width = self.geometry.width;
        // A pick of 4 or more is from the second vector.
        let mut pick = |x, y, picks: [u32; 4]| {
            let pick = |lane: u32| picks[lane as usize % 4];
            let source = |lane| lane / 4 * 4 + pick(lane) % 4 + pick(lane) / 4 * width;
            self.shuffle(&[x, y], (0..width).map(source))
        };
        let [ab, cd] =
            [(a, b), (c, d)].map(|(x, y)| [pick(x, y, [0, 4, 1, 5]), pick(x, y, [2, 6, 3, 7])]);
        [0, 1, 2, 3].map(|n| {
            pick(ab[n / 2], cd[n / 2], if n % 2 == 0 { [0, 1, 4, 5] } else { [2, 3, 6, 7] })
        })
    }

    /// The host address of every lane, on or off.
    fn all_addresses(&mut self, addresses: Scattered) -> Vec<Value> {
        let indices = self.all_lanes(addresses.indices);
        indices.into_iter().map(|index| self.lane_address(addresses, index)).collect()
    }

    /// Splits an address into a scalar base and the narrowest indices that will do.
    pub fn scattered(&mut self, address: Value, space: Space, remat: u32) -> Scattered {
        let mut index = Index { scale: 1, signed: true };
        if space.is_window() {
            let (base, indices) =
                (self.frame.window(&mut self.b, space), self.rematerialise(address, remat));
            return Scattered { base, indices, index };
        }
        let zero = self.b.constant(Scalar::B64, 0);
        let (mut indices, base) = self.sums.get(&address).copied().unwrap_or((address, zero));
        if let Some((Op::Binary(Binary::Shl), &[unscaled, amount])) = self.source.expr(indices)
            && let Some(amount @ ..=3) = self.source.constant(amount)
        {
            (indices, index.scale) = (unscaled, 1 << amount);
        }
        if let Some((Op::Convert(how @ (Convert::SignExtend | Convert::ZeroExtend)), &[narrow])) =
            self.source.expr(indices)
        {
            (indices, index.signed) = (narrow, how == Convert::SignExtend);
        }
        Scattered { base, indices: self.rematerialise(indices, remat), index }
    }

    pub fn host_address(&mut self, space: Space, address: Value) -> Value {
        self.frame.host_address(&mut self.b, space, address)
    }

    /// The host address of the lane whose index is `index`.
    pub fn lane_address(&mut self, addresses: Scattered, mut index: Value) -> Value {
        if self.b.ty(index).scalar == Scalar::B32 {
            let how =
                if addresses.index.signed { Convert::SignExtend } else { Convert::ZeroExtend };
            index = self.b.convert(how, index, Scalar::B64);
        }
        let offset = self.b.binary_imm(Binary::Mul, index, addresses.index.scale.into());
        self.b.binary(Binary::Add, addresses.base, offset)
    }

    /// A scalar store of `value` for each lane.
    pub fn store_each(&mut self, address: Value, access: Access, value: Value) {
        self.remark(Obstacle::Volatile);
        let addresses = self.scattered(address, access.space, 0);
        self.store_in_turn(addresses, access, value);
    }

    fn store_in_turn(&mut self, addresses: Scattered, access: Access, value: Value) -> Values {
        let store: LaneBody = &mut |this, lane, _| {
            let address = this.lane_address(addresses, lane[0]);
            this.b.store(access, address, lane[1]);
            (Values::new(), None)
        };
        self.each_lane(&[addresses.indices, value], &[], store).0
    }

    /// A scalar load for each lane. One with the address of the lane before it takes that lane's
    /// value, so that a warp which polls one word sees one value, as on a GPU.
    pub fn load_each(&mut self, address: Value, access: Access) -> Value {
        self.remark(Obstacle::Volatile);
        let addresses = self.scattered(address, access.space, 0);
        // No memory is at the last address.
        let before = [self.b.constant(Scalar::B64, u64::MAX), self.b.constant(access.scalar(), 0)];
        let (_, loaded) =
            self.each_lane(&[addresses.indices], &before, &mut |this, lane, before| {
                let address = this.lane_address(addresses, lane[0]);
                let (is_same, loaded) =
                    (this.b.compare(Cond::Eq, address, before[0]), this.b.load(access, address));
                let value = this.b.select(is_same, before[1], loaded);
                (Values::from_slice(&[address, value]), Some(value))
            });
        loaded.expect("each lane gives a value")
    }
}
