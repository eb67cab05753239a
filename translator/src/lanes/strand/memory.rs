//! Loads and stores. A uniform address makes a scalar access, an affine one a vector access for
//! each row, and any other a gather or scatter.

use super::Strand;
use super::scattered::Scattered;
use crate::ir::{Access, InstData, Op, Order, Space, Type, Value, Values};

/// The widest spacing, in elements, at which loading everything between beats a gather.
const MAX_SPACING: i64 = 4;
/// How much of an address's arithmetic a cold path repeats.
const AFRESH: u32 = 10;

/// Addresses with a constant stride within each row.
struct Run {
    /// The host address of each row's first lane.
    starts: Values,
    /// In elements.
    spacing: i64,
}

impl Strand<'_> {
    pub(super) fn load(&mut self, inst: &InstData, access: Access) -> Values {
        let (address, access, count) = (inst.args[0], settle(access), inst.results.len());
        if self.shapes.is_uniform(address) {
            let address = self.host_address(access.space, self.value(address));
            return elements(access, count).map(|access| self.b.load(access, address)).collect();
        }
        if access.order == Order::Volatile {
            return elements(access, count)
                .filter_map(|access| self.lane_by_lane(address, access, None))
                .collect();
        }
        let gather = |this: &mut Self, addresses| this.gather(addresses, access, count);
        let is_near = |spacing: i64| spacing.abs() <= MAX_SPACING.max(count as i64);
        self.by_rows(
            address,
            access,
            count,
            is_near,
            |this, run| this.load_run(run, access, count),
            gather,
        )
    }

    pub(super) fn store(&mut self, inst: &InstData, access: Access) -> Values {
        let (address, access) = (inst.args[0], settle(access));
        let values: Values = inst.args[1..].iter().map(|&value| self.value(value)).collect();
        let elements = || elements(access, values.len()).zip(values.iter().copied());
        if self.shapes.is_uniform(address) {
            let address = self.host_address(access.space, self.value(address));
            for (access, value) in elements() {
                let last = self.last_lane(value);
                self.b.store(access, address, last);
            }
            return Values::new();
        }
        if access.order == Order::Volatile {
            return elements()
                .filter_map(|(access, value)| self.lane_by_lane(address, access, Some(value)))
                .collect();
        }
        let scatter = |this: &mut Self, addresses| this.scatter(addresses, access, &values);
        let is_dense = |spacing: i64| spacing.abs() == values.len() as i64;
        self.by_rows(
            address,
            access,
            values.len(),
            is_dense,
            |this, run| this.store_run(run, access, &values),
            scatter,
        )
    }

    /// Emits an access as a `run` if its spacing `suits` and its stride holds, and else `scattered`.
    fn by_rows(
        &mut self,
        address: Value,
        access: Access,
        count: usize,
        suits: impl Fn(i64) -> bool,
        run: impl FnOnce(&mut Self, &Run) -> Values,
        scattered: impl FnOnce(&mut Self, Scattered) -> Values,
    ) -> Values {
        let size = i64::from(access.bytes);
        let stride =
            self.rows.affine(address).map(|shape| shape.stride).filter(|&stride| stride > i64::MIN);
        let Some(spacing) = stride
            .filter(|stride| stride % size == 0 && suits(stride / size))
            .map(|stride| stride / size)
        else {
            let addresses = self.scattered(address, access.space, 0);
            return scattered(self, addresses);
        };
        let lead = self.leads[&address].clone();
        let starts: Values =
            lead.firsts.iter().map(|&first| self.host_address(access.space, first)).collect();
        // A mask can be applied to plain neighbours, and a single row must have a lane on anyway.
        let is_maskable = (spacing, count) == (1, 1)
            && (self.geometry.target.masks_memory() || self.row_count() == 1);
        let needs_all =
            !(is_maskable || self.has_slack(access.space) || spacing == 0 && self.row_count() == 1);
        let all_on = needs_all.then(|| self.all_on()).flatten();
        let condition = self.all_of([lead.holds, all_on]);

        let (mask, run_mask) = (self.mask, if needs_all { self.everyone } else { self.mask });
        let usual = |this: &mut Self| {
            this.mask = run_mask;
            this.prefetch(address, access, &starts, spacing * size * i64::from(this.geometry.row));
            let results = run(this, &Run { starts, spacing });
            this.mask = mask;
            results
        };
        self.either(condition, usual, |this| {
            let addresses = this.scattered(address, access.space, AFRESH);
            scattered(this, addresses)
        })
    }

    /// Whether the lanes that are off may read, and write back, what is at their addresses: it is
    /// mapped (see [`SHARED_SLACK`](crate::abi::SHARED_SLACK)), and no other worker uses it.
    fn has_slack(&self, space: Space) -> bool {
        space == Space::State || space == Space::Shared && self.row_count() == 1
    }

    fn load_run(&mut self, run: &Run, access: Access, count: usize) -> Values {
        let rows: Vec<_> = (0..)
            .zip(&run.starts)
            .map(|(row, &start)| self.load_row(row, start, run.spacing, access, count))
            .collect();
        (0..count)
            .map(|n| self.join_rows(&rows.iter().map(|row| row[n]).collect::<Values>()))
            .collect()
    }

    fn load_row(
        &mut self,
        row: u32,
        start: Value,
        spacing: i64,
        access: Access,
        count: usize,
    ) -> Values {
        let length = i64::from(self.geometry.row);
        let ty = Type::from(access.scalar()).by(self.geometry.row);
        if spacing == 0 {
            return elements(access, count).map(|access| self.b.load(access, start)).collect();
        }
        if self.mask != self.everyone && !self.has_slack(access.space) {
            let mask = self.row_of(self.mask, row);
            return self.b.inst(Op::MaskedLoad(access), &[start, mask], &[ty]);
        }
        // Load from the lowest element to the highest. The last vector is moved back to end there.
        let lowest = (spacing * (length - 1)).min(0);
        let span = spacing.abs() * (length - 1) + count as i64;
        let places = (0..span).step_by(length as usize).map(|place| place.min(span - length));
        let load = |place| self.b.op(Op::Load(moved(access, lowest + place)), &[start], ty);
        let vectors: Values = places.map(load).collect();
        let (last, overlap) =
            ((vectors.len() as i64 - 1) * length, vectors.len() as i64 * length - span);
        let pick = |place: i64| (if place >= last { place + overlap } else { place }) as u32;
        (0..count as i64)
            .map(|n| {
                self.shuffle(&vectors, (0..length).map(|lane| pick(lane * spacing + n - lowest)))
            })
            .collect()
    }

    fn store_run(&mut self, run: &Run, access: Access, values: &[Value]) -> Values {
        let (length, count) = (self.geometry.row, values.len() as u32);
        let is_masked = self.mask != self.everyone;
        // Only plain neighbours can use the machine's mask; anything else blends with what is there.
        let blends = is_masked
            && self.has_slack(access.space)
            && !(self.geometry.target.masks_memory() && (run.spacing, count) == (1, 1));
        let mut values: Values = values.iter().map(|&value| self.splat(value)).collect();
        if blends {
            let old = self.load_run(run, access, values.len());
            values
                .iter_mut()
                .zip(old)
                .for_each(|(new, old)| *new = self.b.select(self.mask, *new, old));
        }
        let lowest = (run.spacing * i64::from(length - 1)).min(0);
        let lane =
            |place: u32| if run.spacing > 0 { place / count } else { length - 1 - place / count };
        for (row, &start) in (0..).zip(&run.starts) {
            let rows: Values = values.iter().map(|&value| self.row_of(value, row)).collect();
            for first in (0..count * length).step_by(length as usize) {
                let vector = self.shuffle(
                    &rows,
                    (first..first + length).map(|place| place % count * length + lane(place)),
                );
                let access = moved(access, lowest + i64::from(first));
                if is_masked && !blends {
                    let mask = self.row_of(self.mask, row);
                    self.b.effect(Op::MaskedStore(access), &[start, vector, mask]);
                } else {
                    self.b.store(access, start, vector);
                }
            }
        }
        Values::new()
    }
}

/// Nothing but this worker reaches a window, so volatile means nothing there.
fn settle(access: Access) -> Access {
    if access.order == Order::Volatile && access.space.is_window() {
        Access { order: Order::Plain, ..access }
    } else {
        access
    }
}

fn moved(access: Access, elements: i64) -> Access {
    Access { offset: access.offset + (elements * i64::from(access.bytes)) as i32, ..access }
}

/// The access to each element of a `.v2` or `.v4`.
pub(super) fn elements(access: Access, count: usize) -> impl Iterator<Item = Access> {
    (0..count as i64).map(move |n| moved(access, n))
}
