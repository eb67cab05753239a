//! Finds out what is [known](Facts) of f32 values, and notes it in the names of the forms that can
//! use it: one with `.ftz` need not flush what another has flushed, and `fma.rm` is cheap after a
//! `.sat`. No result changes.
//!
//! A block parameter starts with every fact and loses those that an argument lacks, so that facts
//! hold round loops.

use cranelift_entity::SecondaryMap;
use rouge_ptx::Type;

use crate::ir::{Block, Function, Inst, Op, Routine, RoutineData, Value};
use crate::isa::{Facts, Form, Name};

const EVERYTHING: Facts = Facts { flushed: true, unit: true };

/// How a form deals in facts.
#[derive(Clone, Copy, Default)]
struct Traits {
    /// The facts of the result, unless it `selects`.
    gives: Facts,
    /// Whether the result is one of the first two arguments.
    selects: bool,
    uses: bool,
}

impl Traits {
    fn of(name: &str) -> Option<Traits> {
        let form = Form::decode(name).ok()?;
        let (sources, name) = (&form.signature().sources, Name::new(name));
        let selects = matches!(name.opcode, "selp" | "slct");
        let single = form.signature().results[0] == Type::F32;
        let coarse =
            name.opcode == "cvt" && !matches!(sources[0], Type::Bf16 | Type::F32 | Type::F64);
        let flushed = single && (name.has("ftz") || coarse);
        let uses = (name.has("ftz") || name.has("rm")) && name.notes.is_empty();
        Some(Traits {
            gives: Facts { flushed, unit: single && name.has("sat") },
            selects,
            uses: uses && !selects && sources[0] == Type::F32,
        })
    }
}

fn both(a: Facts, b: Facts) -> Facts {
    Facts { flushed: a.flushed && b.flushed, unit: a.unit && b.unit }
}

/// Runs on thread IR in SSA form, before its forms are expanded.
pub fn run(func: &mut Function) {
    let traits: SecondaryMap<Routine, Traits> = func
        .routines
        .iter()
        .map(|(id, data)| (id, Traits::of(&data.name).unwrap_or_default()))
        .collect();
    if !traits.values().any(|traits| traits.uses) {
        return;
    }
    let blocks = func.reverse_postorder();
    let facts = find_facts(func, &traits, &blocks);
    let insts: Vec<Inst> = blocks.iter().flat_map(|&block| &func[block].insts).copied().collect();
    for inst in insts {
        let Op::Pure(routine) = func[inst].op else { continue };
        if traits[routine].uses {
            let notes: String = func[inst].args.iter().map(|&arg| note(facts[arg])).collect();
            let plain = &func.routines[routine];
            let noted = RoutineData { name: format!("{} _{notes}", plain.name), ..plain.clone() };
            func[inst].op = Op::Pure(func.routine(noted));
        }
    }
}

fn note(facts: Facts) -> &'static str {
    match (facts.flushed, facts.unit) {
        (false, false) => ",_",
        (true, false) => ",_.flushed",
        (false, true) => ",_.unit",
        (true, true) => ",_.flushed.unit",
    }
}

fn find_facts(
    func: &Function,
    traits: &SecondaryMap<Routine, Traits>,
    blocks: &[Block],
) -> SecondaryMap<Value, Facts> {
    let mut facts = SecondaryMap::with_default(EVERYTHING);
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for &block in blocks {
            for inst in func[block].insts.iter().map(|&inst| &func[inst]) {
                let either =
                    |first: usize| both(facts[inst.args[first]], facts[inst.args[first + 1]]);
                let given = match inst.op {
                    Op::Const(bits) => {
                        Facts { flushed: !f32::from_bits(bits as u32).is_subnormal(), unit: false }
                    }
                    Op::Select => either(1),
                    Op::Pure(routine) if traits[routine].selects => either(0),
                    Op::Pure(routine) => traits[routine].gives,
                    _ => Facts::default(),
                };
                inst.results.iter().for_each(|&result| facts[result] = given);
            }
            for edge in func[block].terminator.edges() {
                for (&param, &arg) in func[edge.block].params.iter().zip(&edge.args) {
                    let left = both(facts[param], facts[arg]);
                    changed |= std::mem::replace(&mut facts[param], left) != left;
                }
            }
        }
    }
    facts
}
