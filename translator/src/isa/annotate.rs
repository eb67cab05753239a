//! Finds out what is [known](Facts) of floats, and notes it in the names of the forms that can use
//! it: one with `.ftz` need not flush what another has flushed, `fma.rm` is cheap after a `.sat`,
//! and a chain of f64 operations leaves its NaNs to the processor.
//!
//! A block parameter starts with the facts of no value at all, and each argument weakens them, so
//! that they hold round loops.

use cranelift_entity::SecondaryMap;
use rouge_ptx::Type;

use super::Form;
use super::bits::Facts;
use super::name::Name;
use crate::ir::{Block, Function, Inst, InstData, Op, Routine, RoutineData, Value};

const NO_VALUE: Facts = Facts { flushed: true, unit: true, computed: false };

/// The facts of a value that is one of two.
fn either(a: Facts, b: Facts) -> Facts {
    Facts {
        flushed: a.flushed && b.flushed,
        unit: a.unit && b.unit,
        computed: a.computed || b.computed,
    }
}

/// Where the facts of a form's result come from.
#[derive(Clone, Copy)]
enum Source {
    Form(Facts),
    /// The result is one of the first two arguments.
    Selection,
    /// The result is the last argument, an f64, with some sign.
    Sign,
}

/// How a form deals in facts.
#[derive(Clone, Copy)]
struct Traits {
    gives: Source,
    uses: bool,
}

impl Default for Traits {
    fn default() -> Traits {
        Traits { gives: Source::Form(Facts::default()), uses: false }
    }
}

impl Traits {
    fn of(name: &str) -> Option<Traits> {
        let form = Form::decode(name).ok()?;
        let (source, result) = (form.signature().sources[0], form.signature().results[0]);
        let name = Name::new(name);
        let gives = match (name.opcode, result) {
            ("selp" | "slct", _) => Source::Selection,
            ("neg" | "abs" | "copysign", Type::F64) => Source::Sign,
            (opcode, _) => {
                let coarse =
                    opcode == "cvt" && !matches!(source, Type::Bf16 | Type::F32 | Type::F64);
                Source::Form(Facts {
                    flushed: result == Type::F32 && (name.has("ftz") || coarse),
                    unit: result == Type::F32 && name.has("sat"),
                    computed: result == Type::F64,
                })
            }
        };
        let uses =
            source == Type::F64 || (source == Type::F32 && (name.has("ftz") || name.has("rm")));
        Some(Traits {
            gives,
            uses: uses && matches!(gives, Source::Form(_)) && name.notes.is_empty(),
        })
    }
}

/// Runs on thread IR in SSA form, before its forms are expanded.
pub fn annotate(func: &mut Function) {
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

fn note(Facts { flushed, unit, computed }: Facts) -> String {
    let words = [(true, ",_"), (flushed, ".flushed"), (unit, ".unit"), (computed, ".computed")];
    words.into_iter().filter_map(|(holds, word)| holds.then_some(word)).collect()
}

/// The facts of an instruction's results.
fn given(
    inst: &InstData,
    traits: &SecondaryMap<Routine, Traits>,
    facts: &SecondaryMap<Value, Facts>,
) -> Facts {
    let arg = |index: usize| facts[inst.args[index]];
    match inst.op {
        Op::Const(bits) => {
            Facts { flushed: !f32::from_bits(bits as u32).is_subnormal(), ..Facts::default() }
        }
        Op::Select => either(arg(1), arg(2)),
        Op::Pure(routine) => match traits[routine].gives {
            Source::Form(facts) => facts,
            Source::Selection => either(arg(0), arg(1)),
            Source::Sign => {
                Facts { computed: arg(inst.args.len() - 1).computed, ..Facts::default() }
            }
        },
        _ => Facts::default(),
    }
}

fn find_facts(
    func: &Function,
    traits: &SecondaryMap<Routine, Traits>,
    blocks: &[Block],
) -> SecondaryMap<Value, Facts> {
    let mut facts = SecondaryMap::with_default(NO_VALUE);
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for &block in blocks {
            for inst in func[block].insts.iter().map(|&inst| &func[inst]) {
                let given = given(inst, traits, &facts);
                inst.results.iter().for_each(|&result| facts[result] = given);
            }
            for edge in func[block].terminator.edges() {
                for (&param, &arg) in func[edge.block].params.iter().zip(&edge.args) {
                    let left = either(facts[param], facts[arg]);
                    changed |= std::mem::replace(&mut facts[param], left) != left;
                }
            }
        }
    }
    facts
}
