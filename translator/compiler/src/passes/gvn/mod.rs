//! Value numbering: one sweep that simplifies each pure instruction, merges it with an equal one
//! that dominates it, and otherwise places it outside as many loops as it may leave.

mod addresses;
mod fields;
mod linear;
mod numbering;
mod peephole;
mod ramps;

pub use numbering::Hoist;
use rouge_ir::Function;
use rouge_ir::cfg::Cfg;
use rouge_ir::replace::Replacements;

pub fn run(func: &mut Function, hoist: Hoist) {
    let (cfg, mut replacements) = (Cfg::new(func), Replacements::default());
    let n = &mut numbering::Numbering::new(func, &cfg, hoist, peephole::simplify);
    for &block in &cfg.order {
        for inst in n.enter(block) {
            n.func[inst].args.iter_mut().for_each(|arg| *arg = replacements.get(*arg));
            n.line = n.func[inst].line;
            addresses::simplify(n, inst);
            if let Some(better) = n.visit(inst) {
                replacements.set(n.func[inst].results[0], better);
            }
        }
        n.func[block].terminator.map_uses(|value| replacements.get(value));
    }
}
