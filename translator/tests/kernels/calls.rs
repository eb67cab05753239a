//! A kernel that would be enormous if all its calls were inlined.

use std::fmt::Write;

use crate::case::Case;
use crate::engine::{Backend, Engine};

const LEVELS: u32 = 10;
const THREADS: u32 = 37;

/// Each function calls the next from one of two places, by a bit of its argument, and keeps a local
/// variable and a register across the call.
fn tower() -> String {
    let mut text = format!("// block: {THREADS}\n.version 8.0\n.target sm_80\n.address_size 64\n");
    _ = writeln!(
        text,
        ".func (.reg .b32 y) f0(.reg .b32 x) {{ barrier.sync 0; mov.u32 y, x; ret; }}"
    );
    for level in 1..=LEVELS {
        let (next, bit) = (level - 1, 1 << (level % 5));
        _ = writeln!(
            text,
            ".func (.reg .b32 y) f{level}(.reg .b32 x) {{
                .reg .pred %p; .reg .b32 %r; .local .u32 kept;
                st.local.u32 [kept], {level}; and.b32 %r, x, {bit}; setp.eq.u32 %p, %r, 0;
                @%p call (y), f{next}, (x); @!%p call (y), f{next}, (x);
                add.u32 y, y, %r; ld.local.u32 %r, [kept]; add.u32 y, y, %r; {padding} ret;
            }}",
            padding = "mov.u32 y, y;".repeat(1000),
        );
    }
    text + &format!(
        ".entry test(.param .u64 out) {{
            .reg .b32 %r<2>; .reg .b64 %d;
            mov.u32 %r0, %tid.x; call (%r1), f{LEVELS}, (%r0);
            ld.param.u64 %d, [out]; mad.wide.u32 %d, %r0, 4, %d; st.global.u32 [%d], %r1;
        }}"
    )
}

#[test]
fn calls_beyond_the_inlining_budget_become_subroutines() {
    let case = Case::new(&tower()).unwrap();
    let sum = |x: u32| (1..=LEVELS).fold(x, |sum, level| sum + level + (x & 1 << (level % 5)));
    let expected: Vec<u32> = (0..THREADS).map(sum).collect();
    let compiler = Engine::Compiler { backend: Backend::Cranelift, width: None, specialised: true };
    for engine in [Engine::Interpreter, compiler] {
        let run = case.run(case.build(engine).unwrap(), expected.len());
        assert_eq!((run.fault, &run.out), (None, &expected), "{engine}");
    }
}
