//! Visits a strand's lanes one at a time, by way of the scratch rows.

use rouge_ir::abi::{MAX_WIDTH, Row, WARP};
use rouge_ir::{
    Access, Binary, Cond, Edge, Op, Scalar, Space, Terminator, Type, Unary, Value, Values,
};

use super::emitter::Strand;

/// What is done for one lane: given its scalars and the values that the previous lane carried
/// out, it gives those to carry on, and perhaps a result.
pub type LaneBody<'b, 'a> =
    &'b mut dyn FnMut(&mut Strand<'a>, &[Value], &[Value]) -> (Values, Option<Value>);

impl<'a> Strand<'a> {
    /// The access to the scratch row with this number, and the address that goes with it.
    pub fn scratch(&mut self, row: usize, scalar: Scalar) -> (Access, Value) {
        let rows = row * self.geometry.width.div_ceil(MAX_WIDTH) as usize;
        let access = Access::plain(Space::State, scalar.bytes(), (rows * size_of::<Row>()) as i32);
        (access, self.frame.window(&mut self.b, Space::State))
    }

    /// The same for one lane of that row, whose number is a `B64`.
    fn scratch_lane(&mut self, row: usize, scalar: Scalar, lane: Value) -> (Access, Value) {
        let (access, start) = self.scratch(row, scalar);
        let offset = self.b.binary_imm(Binary::Shl, lane, access.bytes.ilog2().into());
        (access, self.b.binary(Binary::Add, start, offset))
    }

    /// Puts each vector among `columns` in the scratch row of its position.
    fn spill(&mut self, columns: &[Value]) {
        for (row, &column) in columns.iter().enumerate() {
            if self.b.ty(column).is_vector() {
                let (access, address) = self.scratch(row, self.b.ty(column).scalar);
                self.b.store(access, address, column);
            }
        }
    }

    /// The same for those that are not constants, which do for picking constant lanes.
    fn spill_unknown(&mut self, columns: &[Value]) {
        let unknown = |&it: &Value| if self.b.func.lanes(it).is_some() { self.first } else { it };
        self.spill(&Values::from_iter(columns.iter().map(unknown)));
    }

    /// One lane of each of the columns that were spilled.
    fn pick(&mut self, columns: &[Value], lane: Value) -> Values {
        let pick = |(row, &column): (usize, &Value)| {
            if !self.b.ty(column).is_vector() {
                return column;
            }
            if let (Some(lanes), Some(lane)) =
                (self.b.func.lanes(column), self.b.func.constant(lane))
            {
                return self.b.constant(self.b.ty(column).scalar, lanes[lane as usize]);
            }
            let (access, address) = self.scratch_lane(row, self.b.ty(column).scalar, lane);
            self.b.load(access, address)
        };
        columns.iter().enumerate().map(pick).collect()
    }

    /// Every lane of a vector, by way of memory: loads are cheaper than extractions.
    pub fn all_lanes(&mut self, vector: Value) -> Vec<Value> {
        self.spill_unknown(&[vector]);
        let width = self.geometry.width;
        let pick = |lane: u32| {
            let lane = self.b.constant(Scalar::B64, lane.into());
            self.pick(&[vector], lane)[0]
        };
        (0..width).map(pick).collect()
    }

    /// What `value` is in the last lane that is on.
    pub fn last_lane(&mut self, value: Value) -> Value {
        if !self.b.ty(value).is_vector() {
            return value;
        }
        self.spill(&[value]);
        let mut last = self.b.op(Op::Undef, &[], Scalar::B64);
        for (first, bits) in self.words_on() {
            let above = self.b.unary(Unary::LeadingZeros, bits);
            let lane = self.b.binary_imm(Binary::Xor, above, first + 63);
            let any = self.b.compare_imm(Cond::Ne, bits, 0);
            last = self.b.select(any, lane, last);
        }
        self.pick(&[value], last)[0]
    }

    /// As [`Strand::each_lane`], for a short `body` that carries nothing. If every lane is on, the
    /// loop is unrolled.
    pub fn each_lane_unrolled(
        &mut self,
        columns: &[Value],
        body: LaneBody<'_, 'a>,
    ) -> Option<Value> {
        let is_short = columns.len() <= 2 && self.geometry.width <= WARP;
        if self.mask != self.everyone || !(self.is_hot() || is_short) {
            return self.each_lane(columns, &[], body).1;
        }
        self.spill_unknown(columns);
        let mut result = None;
        for lane in 0..self.geometry.width {
            let lane = self.b.constant(Scalar::B64, lane.into());
            result = self.visit_lane(columns, lane, &[], body).1;
        }
        result.map(|scalar| self.collected(columns, scalar))
    }

    /// Runs `body` for one lane. Its result, whose type is returned, goes in the row after
    /// `columns`.
    fn visit_lane(
        &mut self,
        columns: &[Value],
        lane: Value,
        carried: &[Value],
        body: LaneBody<'_, 'a>,
    ) -> (Values, Option<Scalar>) {
        let scalars = self.pick(columns, lane);
        let (carried, result) = body(self, &scalars, carried);
        if let Some(result) = result {
            let (access, address) =
                self.scratch_lane(columns.len(), self.b.ty(result).scalar, lane);
            self.b.store(access, address, result);
        }
        (carried, result.map(|result| self.b.ty(result).scalar))
    }

    fn collected(&mut self, columns: &[Value], scalar: Scalar) -> Value {
        let (access, address) = self.scratch(columns.len(), scalar);
        self.b.op(Op::Load(access), &[address], Type::from(scalar).by(self.geometry.width))
    }

    /// Runs `body` for each lane that is on, in ascending order, on a few columns. Returns
    /// what the last lane carried out, and the vector of results if there are any.
    pub fn each_lane(
        &mut self,
        columns: &[Value],
        start: &[Value],
        body: LaneBody<'_, 'a>,
    ) -> (Values, Option<Value>) {
        self.spill(columns);
        let (words, mut carried, mut result) = (self.words_on(), Values::from(start), None);
        for &(first, on) in &words {
            let (header, after) = (self.add_block(), self.add_block());
            let enter = Edge::new(header, &[&[on], &carried[..]].concat());
            if words.len() == 1 {
                self.b.end(Terminator::Jump(enter));
            } else {
                let any = self.b.compare_imm(Cond::Ne, on, 0);
                self.b.branch(any, enter, Edge::new(after, &carried));
            }
            self.b.block = header;
            let left = self.b.func.add_param(header, Type::B64);
            carried = self.add_params(header, &carried);

            let lane = self.b.unary(Unary::TrailingZeros, left);
            let lane = self.b.binary_imm(Binary::Add, lane, first);
            (carried, result) = self.visit_lane(columns, lane, &carried, body);
            let below = self.b.binary_imm(Binary::Sub, left, 1);
            let left = self.b.binary(Binary::And, left, below);
            let more = self.b.compare_imm(Cond::Ne, left, 0);
            let again = Edge::new(header, &[&[left], &carried[..]].concat());
            self.b.branch(more, again, Edge::new(after, &carried));
            self.b.block = after;
            carried = self.add_params(after, &carried);
        }
        (carried, result.map(|scalar| self.collected(columns, scalar)))
    }
}
