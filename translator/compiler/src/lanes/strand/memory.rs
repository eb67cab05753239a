//! Chooses the form of a load or store. A uniform address makes a scalar access, an affine one a
//! [run](super::runs), and any other a [gather or scatter](super::scattered), unless a test finds
//! a run or a [pattern](super::pattern).

use rouge_ir::{Access, Binary, InstData, Order, Scalar, Space, Type, Value, Values};

use super::bases::REMAT_DEPTH;
use super::emitter::{Bases, Strand};
use super::pattern::Elements;
use super::runs::Run;
use super::scattered::Scattered;
use crate::lanes::remarks::Obstacle;

impl Strand<'_> {
    pub fn load(&mut self, inst: &InstData, access: Access) -> Values {
        let (address, access, count) = (inst.args[0], demote_volatile(access), inst.results.len());
        let elements = access.elements(count);
        if self.shapes.is_uniform(address) {
            let host = self.host_address(access.space, self.value(address));
            if self.geometry.width == 1 && self.walks_list(address, access) {
                self.prefetch_lists(host, access);
            }
            return elements.map(|access| self.b.load(access, host)).collect();
        }
        if access.order == Order::Volatile {
            return elements.map(|access| self.load_each(address, access)).collect();
        }
        if !self.takes_words(address, access, count) {
            return self.load_lanes(address, access, count);
        }
        let word = self.load_lanes(
            address,
            Access { bytes: 4, ..access },
            count * usize::from(access.bytes) / 4,
        );
        let bits = 8 * u64::from(access.bytes);
        let element = |at: u64| {
            let shifted = self.b.binary_imm(Binary::ShrU, word[(at / 32) as usize], at % 32);
            self.b.binary_imm(Binary::And, shifted, (1 << bits) - 1)
        };
        (0..count as u64).map(|n| n * bits).map(element).collect()
    }

    fn load_lanes(&mut self, address: Value, access: Access, count: usize) -> Values {
        if let Some(run) = self.run(address, access, count).filter(|run| run.is_worth_loading()) {
            return self.by_rows(
                address,
                run,
                |this, at| this.load_rows(address, run, at),
                |this, at| this.gather_off_run(at, access, count),
            );
        }
        self.by_addresses(address, access.space, &|this, addresses| {
            this.load_scattered(address, addresses, access, count)
        })
    }

    /// For when a run or a pattern turns out not to hold.
    fn gather_off_run(&mut self, addresses: Scattered, access: Access, count: usize) -> Values {
        // Shared memory has tiles, at whose edges a lane or two leave a run in every strand.
        match access.space {
            Space::Shared => self.gather_nearby(addresses, access, count),
            _ => self.gather(addresses, access, count),
        }
    }

    fn load_scattered(
        &mut self,
        address: Value,
        addresses: Scattered,
        access: Access,
        count: usize,
    ) -> Values {
        if let Some(values) = self.look_up(addresses, access, count) {
            return values;
        }
        let elements = Elements::new(access, count, false, self.geometry.target);
        if let Some(pattern) = self.pattern(address, addresses, access, elements) {
            let load = |this: &mut Self, places: &[_]| {
                if let (Some(span), &[(access, start), ..]) = (pattern.stream(elements), places) {
                    this.prefetch(address, access, span, &[start]);
                }
                this.load_pieces((&pattern, elements), places)
            };
            let gather = |this: &mut Self| this.gather_off_run(addresses, access, count);
            return self.by_pieces((&pattern, elements), (addresses, access), load, gather);
        }
        self.remark(Obstacle::Gather(self.spread(address, access.space)));
        if self.walks_list(address, access) {
            let last = self.last_lane(addresses.indices);
            let last = self.lane_address(addresses, last);
            self.prefetch_lists(last, access);
        }
        let runs = self.guesses(address, addresses, access, count, &[count as i64, 0]);
        let load = |this: &mut Self, run, starts: &[Value]| this.load_rows(address, run, starts);
        let gather = |this: &mut Self| match runs.is_empty() {
            true => this.gather(addresses, access, count),
            false => this.gather_nearby(addresses, access, count),
        };
        self.by_guesses(addresses, &runs, &load, &gather)
    }

    fn load_rows(&mut self, address: Value, run: Run, starts: &[Value]) -> Values {
        self.prefetch(address, run.access, run.reach(), starts);
        self.load_run(run, starts)
    }

    pub fn store(&mut self, inst: &InstData, access: Access) -> Values {
        let (address, access) = (inst.args[0], demote_volatile(access));
        let values: Values = inst.args[1..].iter().map(|&value| self.value(value)).collect();
        let elements = access.elements(values.len()).zip(values.iter().copied());
        if self.shapes.is_uniform(address) {
            let address = self.host_address(access.space, self.value(address));
            for (access, value) in elements {
                let last = self.last_lane(value);
                self.b.store(access, address, last);
            }
            return Values::new();
        }
        if access.order == Order::Volatile {
            elements.for_each(|(access, value)| self.store_each(address, access, value));
            return Values::new();
        }
        if !self.takes_words(address, access, values.len()) {
            return self.store_lanes(address, access, &values);
        }
        let bits = 8 * u64::from(access.bytes);
        let word = |elements: &[Value]| {
            let zero = self.b.constant(Type::B32.by(self.geometry.width), 0);
            (0..).zip(elements).fold(zero, |word, (n, &element)| {
                let element = self.splat(element);
                let low = self.b.binary_imm(Binary::And, element, (1 << bits) - 1);
                let placed = self.b.binary_imm(Binary::Shl, low, n * bits);
                self.b.binary(Binary::Or, word, placed)
            })
        };
        let words: Values = values.chunks((32 / bits) as usize).map(word).collect();
        self.store_lanes(address, Access { bytes: 4, ..access }, &words)
    }

    fn store_lanes(&mut self, address: Value, access: Access, values: &[Value]) -> Values {
        if let Some(run) = self.run(address, access, values.len()).filter(|run| run.is_dense()) {
            return self.by_rows(
                address,
                run,
                |this, at| this.store_rows(address, run, at, values),
                |this, at| this.scatter(at, access, values),
            );
        }
        self.by_addresses(address, access.space, &|this, addresses| {
            this.store_scattered(address, addresses, access, values)
        })
    }

    fn store_scattered(
        &mut self,
        address: Value,
        addresses: Scattered,
        access: Access,
        values: &[Value],
    ) -> Values {
        let scatter = |this: &mut Self| this.scatter(addresses, access, values);
        let elements = Elements::new(access, values.len(), true, self.geometry.target);
        if let Some(pattern) = self.pattern(address, addresses, access, elements) {
            let store = |this: &mut Self, places: &[_]| {
                this.store_pieces((&pattern, elements), places, values)
            };
            return self.by_pieces((&pattern, elements), (addresses, access), store, scatter);
        }
        self.remark(Obstacle::Scatter(self.spread(address, access.space)));
        let runs = self.guesses(address, addresses, access, values.len(), &[values.len() as i64]);
        let store =
            |this: &mut Self, run, starts: &[Value]| this.store_rows(address, run, starts, values);
        self.by_guesses(addresses, &runs, &store, &scatter)
    }

    /// Whether a lane's narrow elements are better moved as whole words.
    fn takes_words(&self, address: Value, access: Access, count: usize) -> bool {
        access.bytes < 4
            && (count * usize::from(access.bytes)).is_multiple_of(4)
            && access.space != Space::Local
            && self.rows.affine(address).is_none_or(|shape| shape.stride % 4 == 0)
    }

    /// The run that an access makes, if its stride holds.
    fn run(&self, address: Value, access: Access, count: usize) -> Option<Run> {
        let stride = i64::from(i32::try_from(self.rows.affine(address)?.stride).ok()?);
        let (size, length) = (i64::from(access.bytes), self.geometry.row.into());
        let run = Run { access, spacing: stride / size, count: count as i64, length };
        (stride % size == 0).then_some(run)
    }

    /// Emits an access by `rows`, which is given their host addresses, where that turns out to be
    /// right, and otherwise `scattered`.
    fn by_rows(
        &mut self,
        address: Value,
        run: Run,
        rows: impl Fn(&mut Self, &[Value]) -> Values,
        scattered: impl FnOnce(&mut Self, Scattered) -> Values,
    ) -> Values {
        let (bases, space) = (self.bases[&address].clone(), run.access.space);
        let starts: Values =
            bases.firsts.iter().map(|&first| self.host_address(space, first)).collect();
        self.if_run(
            run,
            bases.holds,
            true,
            |this| rows(this, &starts),
            |this| {
                let addresses = this.scattered(address, space, REMAT_DEPTH);
                scattered(this, addresses)
            },
        )
    }

    /// Emits `usual` for when a run `holds`, and can be done by the lanes that are on.
    fn if_run(
        &mut self,
        run: Run,
        holds: Option<Value>,
        is_likely: bool,
        usual: impl Fn(&mut Self) -> Values,
        otherwise: impl FnOnce(&mut Self) -> Values,
    ) -> Values {
        let (all_on, can_mask) = (self.all_on(), self.can_mask(run));
        let condition = self.all_of([holds, all_on.filter(|_| !can_mask)]);
        let unmasked = |this: &mut Self| {
            let mask = std::mem::replace(&mut this.mask, this.everyone);
            let results = usual(this);
            this.mask = mask;
            results
        };
        // On AMD's CPUs masked accesses do not trigger the prefetcher, so a stream of them through
        // main memory takes three times as long.
        let is_stream = self.geometry.target.masks_memory() && !run.access.space.is_window();
        let usual = |this: &mut Self| match can_mask {
            true if is_stream => this.choose(all_on, false, unmasked, &usual),
            true => usual(this),
            false => unmasked(this),
        };
        self.choose(condition, is_likely, usual, otherwise)
    }

    /// The runs with these `spacings`, if an address with no known stride may well make one. That
    /// is so of one that comes from the thread's index by way of sizes and strides that are
    /// arguments.
    fn guesses(
        &self,
        address: Value,
        addresses: Scattered,
        access: Access,
        count: usize,
        spacings: &[i64],
    ) -> Vec<Run> {
        let is_promising = self.geometry.target.is_llvm
            && self.is_hot()
            && access.space != Space::Local
            && self.rows.affine(address).is_none()
            && !self.has_constant_indices(addresses)
            && !self.from_data.contains(address);
        let (count, length) = (count as i64, self.geometry.row.into());
        let run = |&spacing| Run { access, spacing, count, length };
        spacings.iter().filter(|_| is_promising).map(run).collect()
    }

    /// Tests the addresses for each of `runs` in turn.
    fn by_guesses(
        &mut self,
        addresses: Scattered,
        runs: &[Run],
        rows: &dyn Fn(&mut Self, Run, &[Value]) -> Values,
        scattered: &dyn Fn(&mut Self) -> Values,
    ) -> Values {
        let Some((&run, others)) = runs.split_first() else { return scattered(self) };
        let otherwise = |this: &mut Self| this.by_guesses(addresses, others, rows, scattered);
        let (bytes, scale) = (run.spacing * i64::from(run.access.bytes), addresses.index.scale);
        if bytes % i64::from(scale) != 0 {
            return otherwise(self);
        }
        let stride = bytes / i64::from(scale);
        let Bases { firsts, mut holds } = self.test_stride(addresses.indices, stride);
        if self.b.ty(firsts[0]).scalar == Scalar::B32 && stride != 0 {
            // The indices must not wrap within a row, signed or unsigned.
            let low = firsts.iter().map(|&it| self.b.binary_imm(Binary::And, it, i32::MAX as u64));
            let (low, bound) = (low.collect(), self.b.constant(Scalar::B32, 1 << 31));
            let fits = self.are_below(low, (stride * run.length) as u64, bound);
            holds = self.all_of([holds, fits]);
        }
        let usual = |this: &mut Self| {
            let starts: Values =
                firsts.iter().map(|&it| this.lane_address(addresses, it)).collect();
            rows(this, run, &starts)
        };
        self.if_run(run, holds, false, usual, otherwise)
    }
}

/// Makes a volatile access to a window plain, since only this worker reaches it.
fn demote_volatile(access: Access) -> Access {
    let is_private = access.order == Order::Volatile && access.space.is_window();
    if is_private { Access { order: Order::Plain, ..access } } else { access }
}
