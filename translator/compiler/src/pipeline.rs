//! The passes, in order, from the front end's thread IR to lane IR.

use rouge_ir::abi::{Layout, MAX_THREADS, MAX_WIDTH};
use rouge_ir::{Function, Intrinsic, Op, Space};

use crate::analysis::arguments::worth_knowing;
use crate::lanes::{self, Remark};
use crate::passes::access_checks::{self, SharedMemory};
use crate::passes::gvn::{self, Hoist};
use crate::passes::{
    approximations, batch_matrices, broadcasts, coalesce, contract, dce, expand, fence_floats,
    fix_irreducible, float_facts, flush_to_zero, induction, limit_fan_out, local_memory,
    loop_simplify, nan_chains, rebase, simplify_cfg, sink, sink_nan_fixes, specialise,
    split_vectors, sroa, ssa, windows,
};
use crate::{Dump, Options, Target};

/// A pass that adds probes, once variables are in registers where they can be.
pub type Instrument<'a> = &'a mut dyn FnMut(&mut Function);

/// A kernel as lane IR, and what it needs of the runtime.
pub struct Vectorised {
    pub function: Function,
    pub layout: Layout,
    pub remarks: Vec<Remark>,
}

/// Brings the front end's output to the form that every tier starts from: reducible SSA, with the
/// products and sums fused that a GPU would fuse.
pub fn prepare(f: &mut Function) {
    f.apply(fix_irreducible::run);
    to_ssa(f);
}

fn to_ssa(f: &mut Function) {
    f.apply(ssa::run);
    f.apply(dce::run);
    f.apply(approximations::run);
    f.apply(contract::run);
    f.apply(dce::run);
}

/// As [`prepare`], and with what settles the order of threads, which the interpreter and compiled
/// code must agree on. With one latch, lanes that `continue` a loop wait for the others.
pub fn prepare_for_cpu(f: &mut Function) {
    f.apply(fix_irreducible::run);
    f.apply(|f| limit_fan_out::run(f, limit_fan_out::FAN_OUT));
    to_ssa(f);
    f.apply(loop_simplify::add_ends);
    f.apply(broadcasts::run);
}

/// Turns the front end's output into lane IR. With `memory`, it is for Rouge's device, where an
/// access faults if it would on a GPU. Otherwise it takes host addresses, and checks none.
pub fn vectorise(
    mut func: Function,
    Options { block, arguments, translates, .. }: Options,
    target: &Target,
    memory: Option<SharedMemory>,
    instrument: Option<Instrument>,
    dump: Dump,
) -> Vectorised {
    let threads = block.map_or(MAX_THREADS, |[x, y, z]| x * y * z);
    let mut layout = Layout { capacity: threads.next_multiple_of(MAX_WIDTH), ..Layout::default() };
    let f = &mut func;

    prepare_for_cpu(f);
    dump("thread", f);

    layout.flushes = target.can_flush && f.apply(flush_to_zero::run);
    f.apply(float_facts::run);
    f.apply(|f| specialise::for_block(f, block));
    f.apply(expand::run);
    optimise(f, Hoist::Never);
    promote_slots(f);
    if !arguments.is_empty() {
        f.apply(|f| specialise::for_arguments(f, arguments));
        optimise(f, Hoist::Never);
        promote_slots(f);
    }
    layout.has_probes = instrument.is_some()
        || f.insts_in(&f.reverse_postorder()).any(|inst| matches!(inst.op, Op::Probe(_)));
    if let Some(instrument) = instrument {
        f.apply(instrument);
        dump("probed", f);
    } else if let Some(memory) = memory {
        f.apply(|f| access_checks::run(f, memory, threads));
    }
    let is_divisible = memory.is_some() && !layout.has_probes && has_independent_warps(f);
    layout.part = is_divisible.then_some(MAX_WIDTH);
    f.apply(|f| local_memory::run(f, &mut layout));
    f.apply(|f| windows::run(f, &layout));
    f.apply(nan_chains::flatten);
    f.apply(sink_nan_fixes::run);
    f.apply(dce::run);
    f.apply(nan_chains::outline);
    f.apply(loop_simplify::run);
    f.apply(induction::run);
    optimise(f, Hoist::Never);
    f.apply(batch_matrices::run);
    if memory.is_some() {
        layout.loads_pointers = rebase::loads_pointers(f);
        f.apply(|f| rebase::run(f, translates));
        f.apply(dce::run);
    }
    f.apply(lanes::split_blocks);
    f.apply(loop_simplify::run);
    if arguments.is_empty() && !layout.has_probes {
        layout.worth_knowing = worth_knowing(f);
    }
    f.apply(coalesce::run);
    f.apply(|f| lanes::fission::run(f, block, target));
    dump("optimised", f);

    let (hoist, remarks) = f.apply(|f| {
        let (lanes, hoist, remarks) = lanes::vectorise(f, block, target, &mut layout, dump);
        *f = lanes;
        (hoist, remarks)
    });
    let finish = |f: &mut Function, hoist| {
        tidy(f, hoist);
        if target.has_mask_registers() {
            f.apply(|f| split_vectors::run(f, target.vector_bits / 32));
            optimise(f, Hoist::Never);
        }
        if layout.flushes {
            f.apply(|f| fence_floats::run(f, target.is_llvm));
        }
    };
    f.parts.iter_mut().for_each(|part| finish(part, Hoist::Always));
    finish(f, hoist);
    dump("lanes", f);
    Vectorised { function: func, layout, remarks }
}

/// Moves what it can of local memory to registers.
fn promote_slots(f: &mut Function) {
    while f.apply(sroa::run) {
        f.apply(ssa::run);
        optimise(f, Hoist::Never);
    }
}

/// Whether warps have no use for shared memory, and nothing to print, which should stay in order.
fn has_independent_warps(f: &Function) -> bool {
    !f.insts_in(&f.reverse_postorder()).map(|inst| inst.op).any(|op| {
        op.access().is_some_and(|access| access.space == Space::Shared)
            || op == Op::ToGeneric(Space::Shared)
            || matches!(f.intrinsic(op), Some(Intrinsic::External(_)))
    })
}

/// Optimises lane IR. Dead code goes first, or a cold block's code would be merged with it.
fn tidy(f: &mut Function, hoist: Hoist) {
    f.apply(dce::run);
    optimise(f, hoist);
    f.apply(sink::run);
}

/// Simplifies values and control flow in turn, while each helps the other.
fn optimise(f: &mut Function, hoist: Hoist) {
    const ROUNDS: usize = 4;
    for _ in 0..ROUNDS {
        f.apply(|f| gvn::run(f, hoist));
        f.apply(dce::run);
        if !f.apply(simplify_cfg::run) {
            break;
        }
    }
    f.apply(dce::run);
}
