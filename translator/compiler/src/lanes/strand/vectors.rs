//! Making and rearranging vectors, and choosing between two ways to do a thing.

use std::ops::Range;

use rouge_ir::{Binary, Block, Op, Type, Value, Values};

use super::emitter::Strand;

impl Strand<'_> {
    /// `value` in every lane of the strand, unless it is a vector already.
    pub fn splat(&mut self, value: Value) -> Value {
        self.splat_to(value, self.geometry.width)
    }

    pub fn splat_to(&mut self, value: Value, lanes: u32) -> Value {
        let ty = self.b.ty(value);
        match self.b.func.expr(value) {
            _ if u32::from(ty.lanes) == lanes => value,
            Some((op @ (Op::Const(_) | Op::Undef), _)) => self.b.op(op, &[], ty.by(lanes)),
            _ => self.b.op(Op::Splat, &[value], ty.by(lanes)),
        }
    }

    pub fn lanes(&mut self, ty: Type, mut lanes: Vec<u64>) -> Value {
        lanes.iter_mut().for_each(|lane| *lane &= ty.scalar.ones());
        if lanes.iter().all(|&lane| lane == lanes[0]) {
            return self.b.constant(ty, lanes[0]);
        }
        let table = self.b.func.table(lanes);
        self.b.op(Op::Lanes(table), &[], ty)
    }

    pub fn shuffle(&mut self, sources: &[Value], picks: impl IntoIterator<Item = u32>) -> Value {
        let picks: Vec<u64> = picks.into_iter().map(u64::from).collect();
        let ty = self.b.ty(sources[0]).by(picks.len() as u32);
        if !self.b.ty(sources[0]).is_vector() && picks.iter().all(|&pick| pick == picks[0]) {
            return self.splat_to(sources[picks[0] as usize], ty.lanes.into());
        }
        if picks.iter().copied().eq(0..self.b.ty(sources[0]).lanes.into()) {
            return sources[0];
        }
        let table = self.b.func.table(picks);
        self.b.op(Op::Shuffle(table), sources, ty)
    }

    pub fn row_count(&self) -> u32 {
        self.geometry.width / self.geometry.row
    }

    /// One row of a strand's vector.
    pub fn row_of(&mut self, vector: Value, row: u32) -> Value {
        self.shuffle(&[vector], self.lanes_of(row))
    }

    pub fn lanes_of(&self, row: u32) -> Range<u32> {
        row * self.geometry.row..(row + 1) * self.geometry.row
    }

    /// A strand's vector from its rows, each a vector or a scalar.
    pub fn join_rows(&mut self, rows: &[Value]) -> Value {
        let rows: Values = rows.iter().map(|&row| self.splat_to(row, self.geometry.row)).collect();
        self.shuffle(&rows, 0..self.geometry.width)
    }

    /// Combines an operand across the lanes of `mask`.
    pub fn combine_lanes(&mut self, op: Binary, operand: Value, mask: Value) -> Value {
        let ty = self.b.ty(operand);
        let neutral = match op {
            Binary::And | Binary::MinU => u64::MAX,
            Binary::MinS => ty.scalar.ones() >> 1,
            Binary::MaxS => !(ty.scalar.ones() >> 1),
            _ => 0,
        };
        let (operand, neutral) =
            (self.splat(operand), self.b.constant(ty.by(self.geometry.width), neutral));
        let operand = self.b.select(mask, operand, neutral);
        self.reduce(op, operand)
    }

    /// Combines all the lanes of a vector.
    fn reduce(&mut self, op: Binary, mut vector: Value) -> Value {
        while let half @ 4.. = u32::from(self.b.ty(vector).lanes) / 2 {
            let [low, high] = [0, half].map(|start| self.shuffle(&[vector], start..start + half));
            vector = self.b.binary(op, low, high);
        }
        let [first, rest @ ..] = [0, 1, 2, 3].map(|lane| self.shuffle(&[vector], [lane]));
        rest.into_iter().fold(first, |total, lane| self.b.binary(op, total, lane))
    }

    /// Whether every lane is on, unless that is certain.
    pub fn all_on(&mut self) -> Option<Value> {
        (self.mask != self.everyone).then(|| {
            let off = self.b.not(self.mask);
            let any_off = self.any(off);
            self.b.not(any_off)
        })
    }

    /// The conjunction of the conditions that there are.
    pub fn all_of(&mut self, conditions: impl IntoIterator<Item = Option<Value>>) -> Option<Value> {
        conditions
            .into_iter()
            .flatten()
            .reduce(|a, b| if a == b { a } else { self.b.binary(Binary::And, a, b) })
    }

    /// Emits `usual` if `condition` holds or there is none, and otherwise `rare`, out of line.
    pub fn either(
        &mut self,
        condition: Option<Value>,
        usual: impl FnOnce(&mut Self) -> Values,
        rare: impl FnOnce(&mut Self) -> Values,
    ) -> Values {
        self.choose(condition, true, usual, rare)
    }

    /// As [`Strand::either`], but the second is out of line only if the first `is_likely`.
    pub fn choose(
        &mut self,
        condition: Option<Value>,
        is_likely: bool,
        usual: impl FnOnce(&mut Self) -> Values,
        rare: impl FnOnce(&mut Self) -> Values,
    ) -> Values {
        let Some(condition) = condition else { return usual(self) };
        let [hot, cold, after] = [(); 3].map(|()| self.add_block());
        self.b.branch(condition, hot, cold);
        self.b.block = hot;
        let results = usual(self);
        self.b.jump(after, &results);
        self.b.block = cold;
        self.b.func[cold].cold |= is_likely;
        let results = rare(self);
        self.b.jump(after, &results);
        self.b.block = after;
        self.add_params(after, &results)
    }

    /// Gives a block a parameter for each of `args`.
    pub fn add_params(&mut self, block: Block, args: &[Value]) -> Values {
        args.iter().map(|&arg| self.b.func.add_param(block, self.b.ty(arg))).collect()
    }

    /// A block that is as cold as the current one.
    pub fn add_block(&mut self) -> Block {
        let block = self.b.func.add_block();
        self.b.func[block].cold = self.b.func[self.b.block].cold;
        block
    }
}
