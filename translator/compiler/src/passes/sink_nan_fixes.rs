//! Fixes an f32 NaN only where its bits can be seen.
//!
//! Each float instruction comes with a [`Op::FixNan`]. Other float arithmetic cannot tell one NaN
//! from another, so the fix moves down, through selects, shuffles and block parameters, to the uses
//! that can: an accumulator is fixed once, after its loop.

use cranelift_entity::{EntitySet, SecondaryMap};
use rouge_ir::abi::WARP;
use rouge_ir::cfg::Cfg;
use rouge_ir::eval::{self, F32_NAN};
use rouge_ir::graph::reachable;
use rouge_ir::replace::Replacements;
use rouge_ir::{
    Block, Builder, Collective, Function, InstData, Op, Scalar, Terminator, Value, set_of,
};
use smallvec::SmallVec;

use super::loop_simplify;
use crate::analysis::shapes::{Assumptions, Group, Shapes};

/// For a select, a shuffle or a block parameter, the values that it may be.
type Choices = SecondaryMap<Value, SmallVec<[Value; 2]>>;

pub fn run(func: &mut Function) {
    let shuffles = convergent_shuffles(func);
    let blocks = func.reverse_postorder();
    let mut choices = func.incoming(&blocks);
    let (mut fixed, mut seen) = (Vec::new(), Vec::new());
    for inst in func.insts_in(&blocks) {
        match inst.op {
            Op::Warp(Collective::Shuffle) if shuffles.contains(inst.results[0]) => {
                choices[inst.results[0]].push(inst.args[1]);
                seen.extend([inst.args[0], inst.args[2]]);
            }
            Op::Select => choices[inst.results[0]].extend_from_slice(&inst.args[1..]),
            Op::FixNan if func.ty(inst.args[0]).scalar == Scalar::B32 => {
                fixed.push(inst.results[0])
            }
            Op::FixNan => choices[inst.results[0]].extend_from_slice(&inst.args[1..]),
            op if !op.reads_floats() => seen.extend(&inst.args),
            _ => {}
        }
    }
    seen.extend(blocks.iter().filter_map(|&block| func[block].terminator.selector()));
    let seen = closure(seen, &choices);
    let deferred = deferred_fixes(func, &fixed, &choices);

    // A choice whose bits are observed, and that cannot be fixed afterwards, needs fixed arguments.
    let needs_bits = |choice: Value| seen.contains(choice) && !deferred.contains(choice);
    for &block in &blocks {
        insert_fixes(func, block, (&deferred, &shuffles), &needs_bits);
    }

    let mut replacements = Replacements::default();
    let unseen =
        choices.keys().filter(|&value| !choices[value].is_empty() && !seen.contains(value));
    for value in fixed.into_iter().chain(unseen) {
        if let Some((Op::FixNan, &[raw, ..])) = func.expr(value) {
            replacements.set(value, raw);
        }
    }
    replacements.apply(func);
}

/// The results of the shuffles that a whole warp reaches together. Any other may take a value from
/// another instruction, which may be no float.
fn convergent_shuffles(func: &mut Function) -> EntitySet<Value> {
    let is_shuffle = |inst: &&InstData| inst.op == Op::Warp(Collective::Shuffle);
    if !func.insts_in(&func.reverse_postorder()).any(|inst| is_shuffle(&inst)) {
        return EntitySet::new();
    }
    loop_simplify::run(func);
    let cfg = Cfg::new(func);
    let divergence =
        Shapes::new(func, &cfg, Group::Lanes(WARP), &Assumptions::default()).divergence;
    let blocks =
        Vec::from_iter(cfg.order.iter().copied().filter(|&it| divergence.is_convergent(it)));
    set_of(func.insts_in(&blocks).filter(is_shuffle).map(|inst| inst.results[0]))
}

fn closure(roots: Vec<Value>, edges: &Choices) -> EntitySet<Value> {
    reachable(roots, |value| edges[value].iter().copied())
}

/// The values whose fix is deferred to their uses: the fixes themselves, and the choices among them
/// and constants that a fix would not change.
fn deferred_fixes(func: &Function, fixed: &[Value], choices: &Choices) -> EntitySet<Value> {
    let mut choosers = Choices::new();
    for (choice, options) in choices.iter() {
        options.iter().for_each(|&option| choosers[option].push(choice));
    }
    let is_fixable = |value: Value| match func.expr(value) {
        _ if func.ty(value).scalar != Scalar::B32 => false,
        Some((Op::Const(bits), _)) => bits == F32_NAN || !eval::is_nan(Scalar::B32, bits),
        Some((Op::FixNan | Op::Undef, _)) => true,
        _ => !choices[value].is_empty(),
    };
    let exact = closure(choosers.keys().filter(|&value| !is_fixable(value)).collect(), &choosers);
    choosers.values_mut().for_each(|choices| choices.retain(|choice| !exact.contains(*choice)));
    closure(fixed.to_vec(), &choosers)
}

fn insert_fixes(
    func: &mut Function,
    block: Block,
    (deferred, shuffles): (&EntitySet<Value>, &EntitySet<Value>),
    needs_bits: &impl Fn(Value) -> bool,
) {
    let fix = |b: &mut Builder, arg: &mut Value| {
        if deferred.contains(*arg) {
            *arg = b.op(Op::FixNan, &[*arg], Scalar::B32);
        }
    };
    let mut b = Builder::new(func, block);
    for inst in std::mem::take(&mut b.func[block].insts) {
        let mut data = b.func[inst].clone();
        let sees = match data.op {
            Op::Select => needs_bits(data.results[0]),
            Op::Warp(Collective::Shuffle) if shuffles.contains(data.results[0]) => {
                [0, 2].into_iter().for_each(|n| fix(&mut b, &mut data.args[n]));
                b.func[inst] = data.clone();
                needs_bits(data.results[0])
            }
            op => op != Op::FixNan && !op.reads_floats(),
        };
        if sees {
            data.args.iter_mut().for_each(|arg| fix(&mut b, arg));
            b.func[inst] = data;
        }
        b.place(inst);
    }
    let mut terminator = std::mem::take(&mut b.func[block].terminator);
    if let Terminator::Switch(index, _) = &mut terminator {
        fix(&mut b, index);
    }
    for edge in terminator.edges_mut() {
        for (n, arg) in edge.args.iter_mut().enumerate() {
            if needs_bits(b.func[edge.block].params[n]) {
                fix(&mut b, arg);
            }
        }
    }
    b.end(terminator);
}
