//! Guesses how a value varies from thread to thread, by evaluating it with made-up inputs.
//!
//! It sees what [shapes](super::shapes) cannot, such as `tid / 4 * 34 + tid % 4`. It proves
//! nothing, so code that uses a guess must test it.

use std::array::from_fn;
use std::hash::BuildHasher;
use std::rc::Rc;

use cranelift_entity::SecondaryMap;
use rouge_ir::abi::MAX_WIDTH;
use rouge_ir::cfg::Cfg;
use rouge_ir::{Binary, Function, InstData, Op, Special, Value, eval};
use rustc_hash::FxBuildHasher;

const HALF: usize = MAX_WIDTH as usize;

/// A value in a block's first threads. The two halves have different inputs.
pub type Sample = Rc<[u64; 2 * HALF]>;

/// The samples of the values that addresses are made from, where they can be had. `threads` is a
/// multiple of [`MAX_WIDTH`].
pub fn of_addresses(
    func: &Function,
    cfg: &Cfg,
    threads: u32,
) -> SecondaryMap<Value, Option<Sample>> {
    let (incoming, mut wanted) = (func.incoming(&cfg.order), SecondaryMap::<Value, bool>::new());
    for &block in cfg.order.iter().rev() {
        for inst in func.insts_in(&[block]).rev() {
            if inst.op.access().is_some() {
                wanted[inst.args[0]] = true;
            } else if inst.results.iter().any(|&result| wanted[result]) {
                inst.args.iter().for_each(|&arg| wanted[arg] = true);
            }
        }
        for &param in &func[block].params {
            let is_wanted = wanted[param];
            incoming[param].iter().for_each(|&arg| wanted[arg] |= is_wanted);
        }
    }
    let mut samples = SecondaryMap::<Value, Option<Sample>>::new();
    for &block in &cfg.order {
        for &param in func[block].params.iter().filter(|&&param| wanted[param]) {
            // A loop is taken to keep the distances that it starts with.
            let edges = if cfg.innermost(block) == Some(block) { 1 } else { usize::MAX };
            let args: Option<Vec<_>> =
                incoming[param].iter().take(edges).map(|&arg| samples[arg].clone()).collect();
            samples[param] = args.map(|args| any_of(param, args.into_iter()));
        }
        for inst in func.insts_in(&[block]) {
            for &result in inst.results.iter().filter(|&&result| wanted[result]) {
                let args: Option<Vec<_>> =
                    inst.args.iter().map(|&it| samples[it].clone()).collect();
                samples[result] =
                    args.and_then(|args| evaluate(func, inst, result, &args, threads));
            }
        }
    }
    samples
}

fn evaluate(
    func: &Function,
    inst: &InstData,
    result: Value,
    args: &[Sample],
    threads: u32,
) -> Option<Sample> {
    use Binary::*;
    let by_constant = inst.args.last().is_some_and(|&arg| func.constant(arg).is_some());
    Some(match inst.op {
        Op::Const(bits) => Rc::new([bits; _]),
        Op::Special(Special::ThreadIndex) => Rc::new(from_fn(|at| at as u64 % u64::from(threads))),
        Op::Binary(MinS | MinU | MaxS | MaxU) => any_of(result, args.iter().cloned()),
        Op::Select => any_of(result, args[1..].iter().cloned()),
        Op::Binary(op) if !by_constant && !matches!(op, Add | Sub | Mul | And | Or | Xor) => {
            args.iter().all(is_uniform).then(|| made_up(result, |_| 0))?
        }
        op if op.is_lanewise() && !op.reads_floats() => {
            let (from, to) = (func.ty(inst.args[0]).scalar, func.ty(result).scalar);
            let args = |at: usize| args.iter().map(|arg| arg[at]).collect::<Words>();
            Rc::new(from_fn(|at| eval::lanewise(op, from, to, &args(at))))
        }
        // Threads that load from one address get one value.
        Op::Load(_) => made_up(result, |at| args[0][at]),
        _ => args.iter().all(is_uniform).then(|| made_up(result, |_| 0))?,
    })
}

type Words = smallvec::SmallVec<[u64; 3]>;

/// A value that is one of `choices`. One that varies is the usual one, and the rest are its limits.
fn any_of(value: Value, mut choices: impl Iterator<Item = Sample>) -> Sample {
    choices.find(|it| !is_uniform(it)).unwrap_or_else(|| made_up(value, |_| 0))
}

fn is_uniform(sample: &Sample) -> bool {
    sample.chunks(HALF).all(|half| half.iter().all(|&it| it == half[0]))
}

/// Large and round, as sizes and pointers tend to be.
fn made_up(value: Value, key: impl Fn(usize) -> u64) -> Sample {
    Rc::new(from_fn(|at| (FxBuildHasher.hash_one((value, at / HALF, key(at))) % 4093 + 128) << 7))
}
