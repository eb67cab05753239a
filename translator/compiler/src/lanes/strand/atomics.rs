//! Atomics. One worker owns a block, so those on its own memory are a plain load and store. Lanes
//! that share an address combine their operands first, and touch memory once.

use rouge_ir::abi::SHARED_WINDOW;
use rouge_ir::{Access, Atomic, Binary, Cond, InstData, Op, Order, Routine, Space, Value, Values};
use rouge_isa::Semantics;

use super::each_lane::LaneBody;
use super::emitter::Strand;
use super::pieces::PAGE;
use super::scattered::Scattered;
use crate::lanes::remarks::Obstacle;

/// One atomic instruction at one scalar address.
#[derive(Clone, Copy)]
struct Site {
    op: Atomic,
    access: Access,
    address: Value,
}

impl Strand<'_> {
    pub fn atomic(&mut self, inst: &InstData, op: Atomic, access: Access) -> Values {
        let (address, is_used) = (inst.args[0], self.used.contains(inst.results[0]));
        let operands: Values = inst.args[1..].iter().map(|&arg| self.value(arg)).collect();
        let access = Access { order: Order::Plain, ..access };
        let olds = if self.shapes.is_uniform(address) {
            let address = self.host_address(access.space, self.value(address));
            self.at_one_address(Site { op, access, address }, &operands, is_used)
        } else {
            self.remark(Obstacle::Atomic);
            let addresses = self.scattered(address, access.space, 0);
            let on = self.mask;
            if let (Atomic::Apply(Binary::Add), false) = (op, is_used || access.space.is_window()) {
                self.mask = self.without_zeros(addresses, access, operands[0]);
            }
            let columns = [&[addresses.indices], &operands[..]].concat();
            let body: LaneBody = &mut |this, lane, _| {
                let address = this.lane_address(addresses, lane[0]);
                let old = this.perform(Site { op, access, address }, &lane[1..]);
                (Values::new(), is_used.then_some(old))
            };
            let olds = match op {
                Atomic::Apply(_) if access.space.is_window() => {
                    self.each_lane_unrolled(&columns, body)
                }
                _ => self.each_lane(&columns, &[], body).1,
            };
            self.mask = on;
            olds
        };
        olds.into_iter().collect()
    }

    /// The lanes that are on, less those that add zero, as most do when a block hands in a
    /// histogram. The last lane stays, and so do those in other pages than its own, since they may
    /// fault.
    fn without_zeros(&mut self, addresses: Scattered, access: Access, operand: Value) -> Value {
        if !self.b.ty(operand).is_vector() {
            return self.mask;
        }
        let spread = Scattered { base: self.splat(addresses.base), ..addresses };
        let hosts = self.lane_address(spread, addresses.indices);
        let hosts = self.b.binary_imm(Binary::Add, hosts, i64::from(access.offset) as u64);
        let last = self.last_lane(hosts);
        let last = self.splat(last);
        let differing = self.b.binary(Binary::Xor, hosts, last);
        // Zero, for the last lane's own address, becomes the largest number.
        let differing = self.b.binary_imm(Binary::Sub, differing, 1);
        let is_near = self.b.compare_imm(Cond::LtU, differing, PAGE - 1);
        let is_zero = self.b.compare_imm(Cond::Eq, operand, 0);
        let is_idle = self.b.binary(Binary::And, is_near, is_zero);
        let counts = self.b.not(is_idle);
        self.among_on(counts)
    }

    fn at_one_address(&mut self, site: Site, operands: &[Value], is_used: bool) -> Option<Value> {
        // Takes the lanes' turns in registers, starting from what memory held.
        let take_turns = |this: &mut Self, old| {
            this.remark(Obstacle::Atomic);
            this.each_lane(operands, &[old], &mut |this, operands, old| {
                let new = this.updated(site, old[0], operands);
                (Values::from_elem(new, 1), is_used.then_some(old[0]))
            })
        };
        if let Atomic::Apply(op) = site.op {
            let total = self.total(op, operands[0]);
            let old = self.perform(site, &[total]);
            return is_used.then(|| take_turns(self, old).1).flatten();
        }
        let mut olds = None;
        self.update(site, |this, old| {
            let (new, each) = take_turns(this, old);
            olds = each;
            new[0]
        });
        olds
    }

    /// Combines an operand across the lanes that are on.
    fn total(&mut self, op: Binary, operand: Value) -> Value {
        let ty = self.b.ty(operand);
        if op == Binary::Add && !ty.is_vector() {
            let count = self.count_on();
            let count = self.b.resize(count, ty.scalar);
            return self.b.binary(Binary::Mul, operand, count);
        }
        self.combine_lanes(op, operand, self.mask)
    }

    /// One thread's atomic. Returns the old value.
    fn perform(&mut self, site: Site, operands: &[Value]) -> Value {
        if site.access.space.is_window() || matches!(site.op, Atomic::Combine { .. }) {
            return self.update(site, |this, old| this.updated(site, old, operands));
        }
        let args = [&[site.address], operands].concat();
        self.b.op(Op::Atomic(site.op, site.access), &args, site.access.scalar())
    }

    /// Replaces what is at an address by a function of it, atomically. Returns the old value.
    fn update(&mut self, site: Site, new: impl FnOnce(&mut Self, Value) -> Value) -> Value {
        let Site { access, address, .. } = site;
        if access.space.is_window() {
            let old = self.b.load(access, address);
            let new = new(self, old);
            self.b.store(access, address, new);
            return old;
        }
        let old = self.b.begin_update(access, address);
        let new = new(self, old);
        self.b.end_update(access, address, old, new);
        old
    }

    /// What the atomic makes of `old`.
    fn updated(&mut self, site: Site, old: Value, operands: &[Value]) -> Value {
        match site.op {
            Atomic::Apply(op) => self.b.binary(op, old, operands[0]),
            Atomic::Exchange => operands[0],
            Atomic::CompareExchange => {
                let matches = self.b.compare(Cond::Eq, old, operands[0]);
                self.b.select(matches, operands[1], old)
            }
            Atomic::Combine { global, shared } => match site.access.space {
                Space::Shared => self.combine(shared, old, operands[0]),
                Space::Generic if global != shared => {
                    let [global, shared] =
                        [global, shared].map(|routine| self.combine(routine, old, operands[0]));
                    let window = self.frame.window(&mut self.b, Space::Shared);
                    let offset = i64::from(site.access.offset) as u64;
                    let address = self.b.binary_imm(Binary::Add, site.address, offset);
                    let offset = self.b.binary(Binary::Sub, address, window);
                    let is_shared = self.b.compare_imm(Cond::LtU, offset, SHARED_WINDOW.into());
                    self.b.select(is_shared, shared, global)
                }
                _ => self.combine(global, old, operands[0]),
            },
        }
    }

    fn combine(&mut self, routine: Routine, old: Value, operand: Value) -> Value {
        let form = self.source.form(routine).map(Semantics::of);
        let results = form.and_then(|form| form.expand(&mut self.b, &[old, operand]));
        results.expect("every atomic's arithmetic has an expansion")[0]
    }
}
