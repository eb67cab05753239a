//! What the vectoriser makes of common shapes of code. The kernel tests check that it is right;
//! these check, without a clock, that it is the quick form.

use rouge_compiler::Options;
use rouge_compiler::Target;
use rouge_compiler::front::Program;
use rouge_compiler::lanes::{Obstacle, Remark, Spread};
use rouge_compiler::pipeline::{Vectorised, vectorise};
use rouge_ir::{Cond, DeviceModel, Op};
use rouge_ptx::Module;

const AVX512: Target =
    Target { vector_bits: 512, registers: 32, width: None, can_flush: false, is_llvm: true };

/// Vectorises a body in which `%p` points to words, `%n` is a parameter, `%x` and `%y` are the
/// thread's coordinates, `%i` is its index along the grid's x, and `tile` is shared.
fn lanes(block: [u32; 3], body: &str) -> Vectorised {
    let text = format!(
        ".version 8.0\n.target sm_80\n.address_size 64
        .entry test(.param .u64 p, .param .u32 n) {{
            .reg .b32 %n, %x, %y, %i, %r<8>; .reg .b64 %p, %d<4>; .reg .pred %q;
            .shared .align 16 .b32 tile[1024];
            ld.param.u64 %p, [p]; ld.param.u32 %n, [n];
            mov.u32 %x, %tid.x; mov.u32 %y, %tid.y; mov.u32 %r0, %ctaid.x; mov.u32 %r1, %ntid.x;
            mad.lo.s32 %i, %r0, %r1, %x; mad.wide.s32 %d0, %i, 4, %p;
            {body}
            done: ret;
        }}"
    );
    let module = Module::parse(&text).unwrap();
    let kernel = module.kernels().next().unwrap().0;
    let kernel = Program::new(module).unwrap().translate(kernel, &DeviceModel::DEFAULT).unwrap();
    vectorise(
        kernel.func,
        Options { block: Some(block), ..Options::default() },
        &AVX512,
        None,
        None,
        &mut |_, _| {},
    )
}

/// The vectors in a usual strand, each of which has instructions of its own.
const VECTORS: usize = 4;

/// How many instructions outside the cold blocks are `wanted`.
fn count(kernel: &Vectorised, wanted: impl Fn(Op) -> bool) -> usize {
    let func = &kernel.function;
    let hot = func.reverse_postorder().into_iter().filter(|&block| !func[block].cold);
    hot.flat_map(|block| &func[block].insts).filter(|&&inst| wanted(func[inst].op)).count()
}

fn scattered(kernel: &Vectorised) -> usize {
    count(kernel, |op| matches!(op, Op::Gather(..)))
}

fn has_slow_path(kernel: &Vectorised) -> bool {
    kernel.function.blocks.values().any(|block| block.cold)
}

const LINE: [u32; 3] = [256, 1, 1];
const SQUARE: [u32; 3] = [16, 16, 1];

#[test]
fn an_aligned_index_needs_no_test_for_wrapping() {
    let kernel = lanes(LINE, "st.global.u32 [%d0], %n;");
    assert_eq!((scattered(&kernel), has_slow_path(&kernel)), (0, false));
}

#[test]
fn an_index_that_may_wrap_is_tested() {
    let kernel =
        lanes(LINE, "add.s32 %i, %i, %n; mad.wide.s32 %d0, %i, 4, %p; st.global.u32 [%d0], %n;");
    assert_eq!((scattered(&kernel), has_slow_path(&kernel)), (0, true));
}

#[test]
fn a_bounds_check_gets_a_plain_copy_and_a_masked_one() {
    let body = "setp.ge.s32 %q, %i, %n; @%q bra done; ld.global.u32 %r2, [%d0+4]; st.global.u32 [%d0], %r2;";
    let kernel = lanes(LINE, body);
    // The masked copy has plain stores too, for a mask that turns out to be full.
    assert_eq!(count(&kernel, |op| matches!(op, Op::Store(_))), 2 * VECTORS);
    assert_eq!(count(&kernel, |op| matches!(op, Op::MaskedStore(_))), VECTORS);
    let func = &kernel.function;
    let insts = func.blocks.values().flat_map(|block| &block.insts).map(|&inst| &func[inst]);
    let tests = insts.filter(|inst| inst.op == Op::Compare(Cond::LeS));
    let (vectors, scalars): (Vec<_>, _) = tests.partition(|it| func.ty(it.results[0]).is_vector());
    assert!(vectors.len() == VECTORS && !scalars.is_empty(), "{func}");
}

#[test]
fn only_what_is_never_read_and_moves_on_may_be_streamed() {
    let is_streamed = |op| matches!(op, Op::Store(it) if it.order == rouge_ir::Order::Streaming);
    let streams = |body| count(&lanes(LINE, body), is_streamed) > 0;
    assert!(streams("st.global.u32 [%d0], %n;"));
    assert!(!streams("ld.global.u32 %r2, [%d0+4]; st.global.u32 [%d0], %r2;"));
    assert!(!streams("mad.wide.u32 %d0, %x, 4, %p; st.global.u32 [%d0], %n;"));
    assert!(!streams("st.global.u32 [%d0], %n; st.volatile.global.u32 [%p], 1;"));
}

#[test]
fn rows_remainders_records_and_walking_pointers_are_not_gathered() {
    let bodies = [
        (
            SQUARE,
            "mad.lo.s32 %i, %y, %n, %i; mad.wide.s32 %d0, %i, 4, %p; st.global.u32 [%d0], %n;",
        ),
        (
            LINE,
            "rem.s32 %i, %i, %n; mad.wide.s32 %d1, %i, 4, %p; ld.global.u32 %r0, [%d1]; st.global.u32 [%d0], %r0;",
        ),
        (
            LINE,
            "mad.wide.s32 %d0, %i, 12, %p; st.global.u32 [%d0+8], %i; st.global.u32 [%d0], %n; st.global.u32 [%d0+4], %x;",
        ),
        (
            LINE,
            "mul.wide.u32 %d1, %n, 4; again: st.global.u32 [%d0], %n; add.s64 %d0, %d0, %d1;
                add.s32 %i, %i, %n; setp.lt.s32 %q, %i, 100000; @%q bra again;",
        ),
        (
            [18, 18, 1],
            "mad.lo.s32 %r0, %y, 18, %x; mov.u32 %r1, tile; mad.lo.s32 %r0, %r0, 4, %r1; st.shared.u32 [%r0], %n;",
        ),
        (
            LINE,
            ".local .b32 array[8]; mov.u32 %r0, array; and.b32 %r1, %n, 28; add.s32 %r1, %r1, %r0;
                st.local.u32 [%r1], %i; ld.local.u32 %r2, [%r0+4]; st.global.u32 [%d0], %r2;",
        ),
    ];
    for (block, body) in bodies {
        assert_eq!(scattered(&lanes(block, body)), 0, "{body}");
    }
}

#[test]
fn threads_that_walk_lists_of_their_own_run_one_at_a_time() {
    let walk = |end: &str| {
        let body = format!(
            "ld.global.u32 %r2, [%d0]; ld.global.u32 %r3, [%d0+4]; mad.wide.s32 %d1, %r2, 4, %p; mov.u32 %r4, 0;
            again: ld.global.u32 %r5, [%d1]; add.s32 %r6, %r6, %r5; add.s64 %d1, %d1, 4;
            add.s32 %r4, %r4, 1; setp.lt.s32 %q, %r4, {end}; @%q bra again; st.global.u32 [%d0], %r6;"
        );
        let kernel = lanes(LINE, &body);
        assert!(count(&kernel, |op| matches!(op, Op::Prefetch(it) if it.offset > 256)) > 0);
        scattered(&kernel)
    };
    assert_eq!((walk("%r3"), walk("%n")), (0, VECTORS));
}

#[test]
fn a_loop_of_rows_keeps_each_row_scalar_unless_it_stores() {
    let rows = |inner: &str| {
        let body = format!(
            "row: ld.global.u32 %r2, [%d0]; ld.global.u32 %r3, [%d0+4]; mad.wide.s32 %d1, %r2, 4, %p; mov.u32 %r4, 0;
            again: ld.global.u32 %r5, [%d1]; add.s32 %r6, %r6, %r5; add.s64 %d1, %d1, 4; {inner}
            add.s32 %r4, %r4, 1; setp.lt.s32 %q, %r4, %r3; @%q bra again;
            setp.eq.u32 %q, %r6, 0; @%q st.global.u32 [%d0], %n; @!%q st.global.u32 [%d0], %r6;
            add.s64 %d0, %d0, 4096; add.s32 %i, %i, 1024; setp.lt.s32 %q, %i, %n; @%q bra row;"
        );
        lanes(LINE, &body).remarks.iter().any(|remark| remark.obstacle == Obstacle::SerialLoop)
    };
    assert_eq!((rows(""), rows("st.global.u32 [%d0], %r4;")), (true, false));
}

#[test]
fn a_divergent_switch_grows_with_its_cases() {
    // Each case leaves the switch, falls through, or shares its label with one that is far away.
    for (end, sharing) in [("bra end;", 1), ("", 1), ("bra end;", 2)] {
        let size = |cases: usize| {
            let labels: Vec<_> =
                (0..cases).map(|n| format!("case{}", n % (cases / sharing))).collect();
            let case =
                |n| format!("case{n}: mad.lo.u32 %i, %i, %n, {n}; st.global.u32 [%d0], %i; {end}");
            let cases = String::from_iter((0..cases / sharing).map(case));
            let labels = labels.join(", ");
            let body = format!(
                "ld.global.u32 %r0, [%d0]; all: .branchtargets {labels}; brx.idx %r0, all; {cases} end:"
            );
            let func = lanes(LINE, &body).function;
            func.value_count() + func.parts.iter().map(|part| part.value_count()).sum::<usize>()
        };
        let (small, large) = (size(500), size(2000));
        assert!(large < 6 * small, "`{end}`, {sharing} to a label: {small}, then {large}");
    }
}

#[test]
fn an_affine_value_crosses_a_barrier_with_no_state() {
    let [affine, loaded] = ["mov.u32 %r2, %i;", "ld.global.u32 %r2, [%d0];"]
        .map(|define| lanes(LINE, &format!("{define} bar.sync 0; st.global.u32 [%d0], %r2;")));
    assert_eq!(scattered(&affine), 0);
    assert!(affine.layout.state_size + 4 * LINE[0] <= loaded.layout.state_size);
}

#[test]
fn a_shuffle_waits_only_if_its_lanes_may_be_at_another() {
    let waits = |bound: u32| {
        let shuffle = "shfl.sync.bfly.b32 %i, %i, 1, 31, -1;";
        let body = format!(
            "setp.lt.u32 %q, %x, {bound}; @%q {shuffle} @!%q {shuffle} st.global.u32 [%d0], %i;"
        );
        lanes(LINE, &body).layout.waits.len()
    };
    assert_eq!((waits(32), waits(16)), (0, 2));
}

#[test]
fn only_a_loop_that_may_wait_yields() {
    let polls = |step: &str| {
        lanes(LINE, &format!("mov.u32 %r2, 0; again: {step} @%q bra again;")).layout.polls
    };
    assert!(polls("ld.volatile.global.u32 %r3, [%p]; setp.eq.u32 %q, %r3, 0;"));
    assert!(polls("atom.global.cas.b32 %r3, [%p], 0, 1; setp.ne.u32 %q, %r3, 0;"));
    let counted = "atom.global.add.u32 %r3, [%p], 1; st.global.u32 [%d0], %r3; add.u32 %r2, %r2, 1; setp.lt.u32 %q, %r2, %n;";
    let retried = "mul.lo.u32 %r4, %r2, 3; atom.global.cas.b32 %r3, [%p], %r2, %r4; setp.ne.u32 %q, %r3, %r2; mov.u32 %r2, %r3;";
    assert!(!polls(counted) && !polls(retried));
}

#[test]
fn lanes_that_share_an_address_make_one_atomic() {
    let kernel = lanes(LINE, "red.global.add.u32 [%p], %i;");
    assert_eq!(count(&kernel, |op| matches!(op, Op::Atomic(..))), 1);
    assert_eq!(count(&kernel, |op| op == Op::MaskToBits), 0);
}

#[test]
fn an_accumulators_nan_is_fixed_once() {
    let kernel = lanes(
        LINE,
        "ld.global.f32 %r2, [%d0]; again: fma.rn.f32 %r2, %r2, %r2, %r2; mul.rn.f32 %r2, %r2, %r2;
        sub.s32 %n, %n, 1; setp.gt.s32 %q, %n, 0; @%q bra again; st.global.f32 [%d0], %r2;",
    );
    // A loop that only computes has twice the usual strand.
    assert_eq!(count(&kernel, |op| op == Op::FixNan), 2 * VECTORS);
}

/// What is remarked on in a body, with the line of the body, from zero, and the depth in loops.
fn remarks(body: &str) -> Vec<(Obstacle, u32, u32)> {
    let remarks = lanes(LINE, body).remarks.into_iter();
    remarks.map(|Remark { line, depth, obstacle }| (obstacle, line - 10, depth)).collect()
}

#[test]
fn plain_vector_code_gets_no_remark() {
    let bodies = [
        "add.s32 %i, %i, %n; mad.wide.s32 %d0, %i, 4, %p; st.global.u32 [%d0], %n;",
        "again: st.global.u32 [%d0], %n; add.s64 %d0, %d0, 4096; add.s32 %i, %i, 1024;
            setp.lt.s32 %q, %i, %n; @%q bra again;",
        "red.global.add.u32 [%p], %i; div.u64 %d1, %d0, 10; st.global.u32 [%d0], %d1;",
        "ld.global.u32 %r2, [%d0]; bar.sync 0; shfl.sync.bfly.b32 %r2, %r2, 1, 31, -1;
            st.global.u32 [%d0], %r2;",
    ];
    bodies.into_iter().for_each(|body| assert_eq!(remarks(body), [], "{body}"));
}

#[test]
fn a_remark_names_the_obstacle_and_its_line() {
    let cases = [
        ("ld.global.u32 %r2, [%d1];", Obstacle::Gather(Spread::Unknown)),
        (
            "mad.wide.s32 %d1, %i, 64, %p; st.global.u32 [%d1], %n;",
            Obstacle::Scatter(Spread::Stride(64)),
        ),
        ("atom.global.add.u32 %r2, [%d1], 1;", Obstacle::Atomic),
        ("ld.volatile.global.u32 %r2, [%d0];", Obstacle::Volatile),
        ("div.u64 %d1, %d1, %p; cvt.u32.u64 %r2, %d1;", Obstacle::Division),
        ("match.any.sync.b32 %r2, %r2, -1;", Obstacle::Routine("match.any".into())),
    ];
    for (line, obstacle) in cases {
        let body = format!(
            "ld.global.u32 %r2, [%d0]; mad.wide.s32 %d1, %r2, 4, %p;
            {line}
            st.global.u32 [%d0], %r2;"
        );
        assert_eq!(remarks(&body), [(obstacle, 1, 0)]);
    }
}

#[test]
fn remarks_in_loops_come_first() {
    let body = "ld.global.u32 %r2, [%d0]; mad.wide.s32 %d1, %r2, 4, %p;
        again: mul.lo.u32 %r2, %r2, %r2;
        setp.gt.u32 %q, %r2, %n; @%q bra again;
        atom.global.add.u32 %r2, [%d1], %r2;";
    assert_eq!(remarks(body), [(Obstacle::DivergentLoop, 2, 1), (Obstacle::Atomic, 3, 0)]);
}

#[test]
fn a_tile_with_a_constant_pitch_is_tested_in_scalars() {
    let body = "shr.u32 %r2, %x, 2; and.b32 %r3, %x, 3; mad.lo.u32 %r2, %r2, 6, %r3;
        add.u32 %r2, %r2, %n; mad.wide.u32 %d1, %r2, 4, %p; ld.global.u32 %r4, [%d1];
        st.global.u32 [%d0], %r4;";
    let kernel = lanes(LINE, body);
    assert_eq!((scattered(&kernel), count(&kernel, |op| op == Op::Any)), (0, 0));
    assert!(has_slow_path(&kernel));
}

#[test]
fn a_store_to_every_other_word_is_masked() {
    let kernel = lanes(LINE, "mad.wide.u32 %d1, %x, 8, %p; st.global.u32 [%d1], %i;");
    assert_eq!(count(&kernel, |op| matches!(op, Op::MaskedStore(_))), 2 * VECTORS);
}

#[test]
fn a_stride_is_worth_knowing_and_a_bound_is_not() {
    let offsets = |body| {
        let wanted = lanes(LINE, body).layout.worth_knowing;
        Vec::from_iter(wanted.iter().map(|it| it.argument.offset))
    };
    assert_eq!(offsets("mad.wide.u32 %d1, %i, %n, %p; st.global.u32 [%d1], %i;"), [8]);
    assert_eq!(offsets("setp.ge.s32 %q, %i, %n; @%q bra done; st.global.u32 [%d0], %i;"), []);
}
