//! Makes constants of what is known of the launch.

use rouge_ir::abi::Argument;
use rouge_ir::{Binary, Builder, Function, Op, Scalar, Special, Value, rewrite};
use smallvec::smallvec;

use crate::analysis::arguments::loaded;

/// Replaces the loads of arguments whose values are `known`.
pub fn for_arguments(func: &mut Function, known: &[(Argument, u64)]) {
    rewrite::each_inst(func, |b, inst| {
        let arguments = loaded(b.func, inst)?;
        let results = b.inst(inst.op, &inst.args, &b.func.types(&inst.results));
        let replace = |(argument, result)| match known.iter().find(|it| it.0 == argument) {
            Some(&(_, value)) => b.constant(b.ty(result), value),
            None => result,
        };
        Some(arguments.into_iter().zip(results).map(replace).collect())
    });
}

/// Computes `%tid` from the thread's index, and makes `%ntid` a constant if the shape is known.
pub fn for_block(func: &mut Function, block: Option<[u32; 3]>) {
    rewrite::each_inst(func, |b, inst| match inst.op {
        Op::Special(Special::Ntid(axis)) => Some(smallvec![ntid(b, block, axis)]),
        Op::Special(Special::Tid(axis)) => Some(smallvec![tid(b, block, axis)]),
        _ => None,
    });
}

fn ntid(b: &mut Builder, block: Option<[u32; 3]>, axis: u8) -> Value {
    match block {
        Some(block) => b.constant(Scalar::B32, block[usize::from(axis)].into()),
        None => b.op(Op::Special(Special::Ntid(axis)), &[], Scalar::B32),
    }
}

fn tid(b: &mut Builder, block: Option<[u32; 3]>, axis: u8) -> Value {
    let is_one = |axis: u8| block.is_some_and(|block| block[usize::from(axis)] == 1);
    if is_one(axis) {
        return b.constant(Scalar::B32, 0);
    }
    let mut index = b.op(Op::Special(Special::ThreadIndex), &[], Scalar::B32);
    for faster in 0..axis {
        let size = ntid(b, block, faster);
        index = b.binary(Binary::DivU, index, size);
    }
    if (axis + 1..3).all(is_one) {
        return index;
    }
    let size = ntid(b, block, axis);
    b.binary(Binary::RemU, index, size)
}
