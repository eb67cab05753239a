//! [`Op::Require`](rouge_ir::Op::Require): a test of scalars where that settles it, and otherwise
//! of the lanes that are on.

use rouge_ir::abi::Status;
use rouge_ir::{Binary, Cond, InstData, Requirement, Terminator, Value, Values};

use super::bases::REMAT_DEPTH;
use super::emitter::Strand;

/// The widest stride at which a row that starts and ends below a bound is sure to lie below it.
pub const MAX_STRIDE: u64 = 1 << 20;

impl Strand<'_> {
    pub fn require(&mut self, requirement: Requirement, inst: &InstData) -> Values {
        let (x, bound) = (inst.args[0], self.value(inst.args[1]));
        let each_lane = |this: &mut Self, x| {
            let bound = this.splat(bound);
            let beyond = this.b.compare(Cond::LeU, bound, x);
            let holds = this.none_on(beyond);
            this.fault_unless(holds, requirement)
        };
        match self.rows.affine(x).map(|shape| shape.stride) {
            _ if self.shapes.is_uniform(x) => {
                let holds = self.b.compare(Cond::LtU, self.value(x), bound);
                self.fault_unless(holds, requirement)
            }
            Some(stride) if stride.unsigned_abs() < MAX_STRIDE => {
                let (bases, reach) = (self.bases[&x].clone(), self.reach(x));
                let lowest =
                    |&first: &Value| self.b.binary_imm(Binary::Add, first, reach.min(0) as u64);
                let lowest = bases.firsts.iter().map(lowest).collect();
                let fits = self.are_below(lowest, reach.unsigned_abs(), bound);
                let holds = self.all_of([bases.holds, fits]);
                self.either(
                    holds,
                    |_| Values::new(),
                    |this| {
                        let x = this.rematerialise(x, REMAT_DEPTH);
                        each_lane(this, x)
                    },
                )
            }
            _ => each_lane(self, self.value(x)),
        }
    }

    /// Whether each of some scalars is below `bound` by more than `margin`, unsigned.
    pub fn are_below(&mut self, values: Values, margin: u64, mut bound: Value) -> Option<Value> {
        let greatest = values.into_iter().reduce(|x, y| self.b.binary(Binary::MaxU, x, y))?;
        if margin > 0 {
            let enough = self.b.binary_imm(Binary::MaxU, bound, margin);
            bound = self.b.binary_imm(Binary::Sub, enough, margin);
        }
        Some(self.b.compare(Cond::LtU, greatest, bound))
    }

    fn fault_unless(&mut self, holds: Value, requirement: Requirement) -> Values {
        let func = &mut *self.b.func;
        let fault = *self.faults[requirement as usize].get_or_insert_with(|| func.add_block());
        func[fault].cold = true;
        func[fault].terminator = Terminator::Return(match requirement {
            Requirement::Aligned => Status::Misaligned,
            Requirement::InBounds => Status::OutOfBounds,
        });
        let after = func.add_block();
        func[after].cold = func[self.b.block].cold;
        self.b.branch(holds, after, fault);
        self.b.block = after;
        Values::new()
    }
}
