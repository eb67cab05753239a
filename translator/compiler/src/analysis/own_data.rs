//! Finds the values that depend on data which each thread loads for itself. Addresses among them
//! seldom lie side by side.

use cranelift_entity::EntitySet;
use rouge_ir::cfg::Cfg;
use rouge_ir::{Function, Op, Space, Value};

use super::shapes::Shapes;

pub fn from_data(func: &Function, cfg: &Cfg, rows: &Shapes) -> EntitySet<Value> {
    let mut found = EntitySet::new();
    loop {
        let mut grew = false;
        for &block in &cfg.order {
            for inst in func.insts_in(&[block]) {
                let loads_own = matches!(inst.op, Op::Load(access) if access.space != Space::State)
                    && rows.affine(inst.args[0]).is_some_and(|shape| shape.stride != 0);
                if loads_own || inst.args.iter().any(|&arg| found.contains(arg)) {
                    found.extend(inst.results.iter().copied());
                }
            }
            for edge in func[block].terminator.edges() {
                for (&param, &arg) in func[edge.block].params.iter().zip(&edge.args) {
                    let is_back = cfg.index(edge.block) <= cfg.index(block);
                    grew |= found.contains(arg) && found.insert(param) && is_back;
                }
            }
        }
        if !grew {
            return found;
        }
    }
}
