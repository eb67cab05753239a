//! Accesses in which each lane has an address of its own.

use rouge_ir::{Access, Binary, Cond, Convert, Index, Op, Scalar, Space, Type, Value, Values};

use super::each_lane::LaneBody;
use super::emitter::Strand;
use crate::lanes::remarks::Obstacle;

/// Each lane's own address.
#[derive(Clone, Copy)]
pub struct Scattered {
    pub base: Value,
    pub indices: Value,
    pub index: Index,
}

impl Scattered {
    /// Addresses whose indices count bytes.
    pub fn bytes(base: Value, indices: Value) -> Scattered {
        Scattered { base, indices, index: Index { scale: 1, signed: true } }
    }
}

impl Strand<'_> {
    pub fn gather(&mut self, addresses: Scattered, access: Access, count: usize) -> Values {
        let in_turn = |this: &mut Self| {
            access.elements(count).map(|it| this.load_in_turn(addresses, it)).collect()
        };
        let at_once = |this: &mut Self| this.gather_all(addresses, access, count);
        let is_llvm = self.geometry.target.is_llvm;
        if !is_llvm && !self.is_hot() && count > 1 {
            // Cranelift would unroll each, for much code that seldom runs.
            return in_turn(self);
        }
        if !is_llvm || self.mask == self.everyone || count > 1 {
            return at_once(self);
        }
        // A CPU's gather takes as long for a lane that is off.
        let on = self.count_on();
        let are_few = self.b.compare_imm(Cond::LeU, on, (self.geometry.width / 4).into());
        self.choose(Some(are_few), false, in_turn, at_once)
    }

    fn load_in_turn(&mut self, addresses: Scattered, access: Access) -> Value {
        let load = |this: &mut Self, index| {
            let address = this.lane_address(addresses, index);
            this.b.load(access, address)
        };
        if !self.geometry.target.masks_memory() || self.geometry.width > u64::BITS {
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

    /// A lane at a time, which AMD's CPUs do three times as fast as their own scatter.
    pub fn scatter(&mut self, addresses: Scattered, access: Access, values: &[Value]) -> Values {
        let is_whole = self.mask == self.everyone && self.is_hot();
        if let (4, &[a, b, c, d], true) = (access.bytes, values, is_whole) {
            let quads = [a, b, c, d].map(|value| self.splat(value));
            let quads = self.transpose_quads(quads);
            for (lane, address) in (0..).zip(self.all_addresses(addresses)) {
                let quad =
                    self.shuffle(&[quads[lane as usize % 4]], lane / 4 * 4..lane / 4 * 4 + 4);
                self.b.store(access, address, quad);
            }
            return Values::new();
        }
        let body: LaneBody = &mut |this, lane, _| {
            let address = this.lane_address(addresses, lane[0]);
            for (access, &value) in access.elements(values.len()).zip(&lane[1..]) {
                this.b.store(access, address, value);
            }
            (Values::new(), None)
        };
        self.each_lane_unrolled(&[&[addresses.indices], values].concat(), body);
        Values::new()
    }

    fn gather_all(&mut self, addresses: Scattered, access: Access, count: usize) -> Values {
        let gather = |this: &mut Self, access: Access| {
            let addresses = this.within_reach(addresses);
            let args = [addresses.base, addresses.indices, this.mask];
            let ty = Type::from(access.scalar()).by(this.geometry.width);
            this.b.op(Op::Gather(access, addresses.index), &args, ty)
        };
        match (access.bytes, count) {
            (4, 4) if self.is_hot() => self.gather_quads(addresses, access),
            (4 | 8, _) if self.has_constant_indices(addresses) && self.mask == self.everyone => {
                let addresses = self.all_addresses(addresses);
                let element = |access| {
                    let words: Values =
                        addresses.iter().map(|&it| self.b.load(access, it)).collect();
                    self.shuffle(&words, 0..self.geometry.width)
                };
                access.elements(count).map(element).collect()
            }
            (4, 2) => {
                let pairs = gather(self, Access { bytes: 8, ..access });
                let high = self.b.binary_imm(Binary::ShrU, pairs, 32);
                [pairs, high].map(|half| self.b.resize(half, Scalar::B32)).into_iter().collect()
            }
            _ => access.elements(count).map(|access| gather(self, access)).collect(),
        }
    }

    /// The same addresses, with a scale that a CPU's gather has.
    fn within_reach(&mut self, addresses: Scattered) -> Scattered {
        if matches!(addresses.index.scale, 1 | 2 | 4 | 8) {
            return addresses;
        }
        let base = self.b.constant(self.b.ty(addresses.indices).of(Scalar::B64), 0);
        let indices = self.lane_address(Scattered { base, ..addresses }, addresses.indices);
        Scattered::bytes(addresses.base, indices)
    }

    pub fn has_constant_indices(&self, addresses: Scattered) -> bool {
        self.b.func.lanes(addresses.indices).is_some()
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
        (indices, index.scale) = match self.source.immediate(indices) {
            Some((Binary::Shl, unscaled, amount @ ..8)) => (unscaled, 1 << amount),
            Some((Binary::Mul, unscaled, factor @ 1..256)) => (unscaled, factor as u8),
            _ => (indices, 1),
        };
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
        self.scatter(addresses, access, &[value]);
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
