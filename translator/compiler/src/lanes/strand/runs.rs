//! Accesses whose addresses have a constant stride within each row: whole vectors are moved, and
//! shuffled to or from one vector for each element.

use std::ops::Range;

use rouge_ir::{Access, Binary, Op, Scalar, Space, Type, Value, Values};

use super::emitter::Strand;

/// The widest spacing at which loading everything between the lanes beats a gather.
const MAX_SPACING: i64 = 4;

/// How a row lies in memory, counted in elements.
#[derive(Clone, Copy)]
pub struct Run {
    pub access: Access,
    /// From one lane to the next.
    pub spacing: i64,
    /// How many each lane has.
    pub count: i64,
    /// The lanes in a row.
    pub length: i64,
}

impl Run {
    /// Whether the lanes' elements leave no gaps, as a store needs.
    pub fn is_dense(self) -> bool {
        self.spacing.abs() == self.count
    }

    pub fn is_worth_loading(self) -> bool {
        self.is_dense() || self.spacing.abs() <= MAX_SPACING
    }

    /// The bytes from a row's first lane to where a further one would be.
    pub fn reach(self) -> i64 {
        self.spacing * self.length * i64::from(self.access.bytes)
    }

    fn is_plain(self) -> bool {
        (self.spacing, self.count) == (1, 1)
    }

    /// From the lowest element to just past the highest. Those between are at *places* from zero.
    fn span(self) -> i64 {
        self.spacing.abs() * (self.length - 1) + self.count
    }

    /// The place of a lane's first element.
    fn place(self, lane: i64) -> i64 {
        self.spacing * lane - (self.spacing * (self.length - 1)).min(0)
    }

    /// The lane that has a place in a dense run.
    fn lane(self, place: i64) -> i64 {
        if self.spacing > 0 { place / self.count } else { self.length - 1 - place / self.count }
    }

    /// Where the vectors start that cover the span. The last is moved back to end with it.
    fn vectors(self) -> impl Iterator<Item = i64> {
        (0..self.span())
            .step_by(self.length as usize)
            .map(move |at| at.min(self.span() - self.length))
    }

    /// The access to a place, from the first lane's address.
    fn at(self, place: i64) -> Access {
        self.access.element(place - self.place(0))
    }
}

impl Strand<'_> {
    /// Whether a run can be done while some lanes are off.
    pub fn can_mask(&self, run: Run) -> bool {
        self.has_slack(run.access.space)
            || run.spacing == 0
            || run.is_dense() && self.geometry.target.masks_memory()
            || run.is_plain() && self.row_count() == 1
    }

    /// Whether the lanes that are off may read, and write back, what is at their addresses: it is
    /// mapped (see [`SHARED_SLACK`](rouge_ir::abi::SHARED_SLACK)), and no other worker uses it.
    fn has_slack(&self, space: Space) -> bool {
        space == Space::State
            || space == Space::Shared
                && (self.row_count() == 1 || !self.geometry.target.masks_memory())
    }

    /// Where some `lanes` start, or a harmless address if all are off, since it may then be wild.
    pub fn safe_start(&mut self, access: Access, lanes: Range<u32>, start: Value) -> Value {
        let are_all = lanes == (0..self.geometry.width);
        if self.mask == self.everyone || are_all || access.space == Space::State {
            return start;
        }
        let mask = self.shuffle(&[self.mask], lanes);
        let (is_on, window) = (self.any(mask), self.frame.window(&mut self.b, Space::Shared));
        let spare = self.b.binary_imm(Binary::Sub, window, i64::from(access.offset) as u64);
        self.b.select(is_on, start, spare)
    }

    /// `starts` has the host address of each row's first lane.
    pub fn load_run(&mut self, run: Run, starts: &[Value]) -> Values {
        let rows: Vec<_> =
            (0..).zip(starts).map(|(row, &start)| self.load_row(run, row, start)).collect();
        let element = |n: usize| rows.iter().map(|row| row[n]).collect::<Values>();
        (0..run.count as usize).map(|n| self.join_rows(&element(n))).collect()
    }

    fn load_row(&mut self, run: Run, row: u32, start: Value) -> Values {
        let is_masked = self.mask != self.everyone && !self.has_slack(run.access.space);
        let start = if is_masked && run.spacing != 0 {
            start
        } else {
            self.safe_start(run.access, self.lanes_of(row), start)
        };
        if run.spacing == 0 {
            let elements = run.access.elements(run.count as usize);
            return elements.map(|access| self.b.load(access, start)).collect();
        }
        let ty = Type::from(run.access.scalar()).by(self.geometry.row);
        let load = |at| match is_masked.then(|| self.mask_at(run, row, at)) {
            Some(mask) => self.b.op(Op::MaskedLoad(run.at(at)), &[start, mask], ty),
            None => self.b.op(Op::Load(run.at(at)), &[start], ty),
        };
        let vectors: Values = run.vectors().map(load).collect();
        let loaded = vectors.len() as i64 * run.length;
        let pick =
            |place| if place < loaded - run.length { place } else { place + loaded - run.span() };
        let element = |n| (0..run.length).map(move |lane| pick(run.place(lane) + n) as u32);
        (0..run.count).map(|n| self.shuffle(&vectors, element(n))).collect()
    }

    pub fn store_run(&mut self, run: Run, starts: &[Value], values: &[Value]) -> Values {
        let values: Values = values.iter().map(|&value| self.splat(value)).collect();
        let has_cheap_mask = run.is_plain() && self.geometry.target.masks_memory();
        let has_idle_lanes = self.mask != self.everyone;
        let blends = has_idle_lanes && self.has_slack(run.access.space) && !has_cheap_mask;
        let is_masked = has_idle_lanes && !blends;
        for (row, &start) in (0..).zip(starts) {
            let mut elements: Values =
                values.iter().map(|&value| self.row_of(value, row)).collect();
            // What an idle lane writes back is read after the rows before, which may have stored
            // it.
            if blends {
                let mask = self.row_of(self.mask, row);
                for (new, old) in elements.iter_mut().zip(self.load_row(run, row, start)) {
                    *new = self.b.select(mask, *new, old);
                }
            }
            let start = if is_masked {
                start
            } else {
                self.safe_start(run.access, self.lanes_of(row), start)
            };
            for at in run.vectors() {
                let pick = |place| (place % run.count * run.length + run.lane(place)) as u32;
                let vector = self.shuffle(&elements, (at..at + run.length).map(pick));
                match is_masked.then(|| self.mask_at(run, row, at)) {
                    Some(mask) => {
                        self.b.effect(Op::MaskedStore(run.at(at)), &[start, vector, mask])
                    }
                    None => self.b.store(run.at(at), start, vector),
                }
            }
        }
        Values::new()
    }

    /// The mask for the vector that starts `at` a place in a row of a dense run.
    fn mask_at(&mut self, run: Run, row: u32, at: i64) -> Value {
        let mask = self.row_of(self.mask, row);
        if run.is_plain() {
            return mask;
        }
        let words = self.b.resize(mask, Scalar::B32);
        let words =
            self.shuffle(&[words], (at..at + run.length).map(|place| run.lane(place) as u32));
        self.b.resize(words, Scalar::Pred)
    }
}
