//! What the optimiser reasons about: indices that are nearly affine, pointers that walk, records,
//! tiles, bit fields, and chains of f64 arithmetic.

use super::{Generator, Kind, REGISTERS, Scope, emit};
use crate::case::INPUT_WORDS;

pub(super) const KINDS: [Kind; 9] = [
    Kind::simple(repacked_word),
    Kind::simple(tile_load),
    Kind::simple(tile_load),
    Kind::simple(tile_exchange).converged(),
    Kind::simple(computed_index),
    Kind::simple(computed_index),
    Kind::simple(walking_pointer),
    Kind::simple(record),
    Kind::simple(double_chain),
];

/// Sets `%a` to a few steps of arithmetic on the thread's index and on uniform values.
fn index(g: &mut Generator, scope: &Scope) {
    emit!(g, "mov.u32 %a, {};", g.pick(&["%t", "%g", "%tid.x", "%tid.y", "%laneid"]));
    for _ in 0..g.rng.u8(1..=4) {
        match g.rng.u8(..4) {
            0 => {
                emit!(g, "and.b32 %b, {}, {};", g.uniform_source(scope), g.pick(&[7, 63, 96, -64]))
            }
            1 => emit!(g, "mov.u32 %b, {};", g.pick(&[-1, -16, -33, i32::MAX - 20, i32::MIN])),
            _ => emit!(
                g,
                "mov.u32 %b, {};",
                g.pick(&[1, 2, 3, 4, 5, 8, 15, 16, 31, 32, 48, 64, 127])
            ),
        }
        let operations = [
            "add.s32",
            "add.s32",
            "sub.s32",
            "mul.lo.s32",
            "and.b32",
            "or.b32",
            "xor.b32",
            "shl.b32",
            "shr.s32",
            "shr.u32",
            "div.s32",
            "div.u32",
            "rem.s32",
            "rem.u32",
            "min.s32",
            "min.u32",
            "max.s32",
            "max.u32",
        ];
        match g.rng.u8(..10) {
            0 => emit!(g, "{} %a, %b, %a;", g.pick(&operations)),
            1 => emit!(
                g,
                "setp.{}.{} %q, %a, %b; @%q add.s32 %a, %a, 9;",
                g.pick(&["lt", "le", "gt", "ge"]),
                g.pick(&["s32", "u32"])
            ),
            3 => {
                let (size, scale) = (g.pick(&[4, 6, 16, 18]), g.pick(&[1, 1, 3]));
                emit!(
                    g,
                    "div.u32 %b, %a, {size}; rem.u32 %a, %a, {size}; mul.lo.u32 %a, %a, {scale};"
                );
                emit!(g, "mad.lo.u32 %a, %b, {}, %a;", size * g.pick(&[1, scale, scale]));
            }
            2 => emit!(g, "mul.hi.s32 %a, %a, 0x51eb851f; shr.s32 %a, %a, 5;"),
            _ => emit!(g, "{} %a, %a, %b;", g.pick(&operations)),
        }
    }
}

/// Sets `%d` to the address of input word `%a`, counted from the middle, and `%q` to whether the
/// `words` from there exist.
fn input_address(g: &mut Generator, words: usize) {
    emit!(g, "{} %d, %a;", g.pick(&["cvt.s64.s32", "cvt.u64.u32"]));
    emit!(g, "add.s64 %d, %d, {}; setp.lt.u64 %q, %d, {};", INPUT_WORDS / 2, INPUT_WORDS - words);
    emit!(g, "shl.b64 %d, %d, 2; add.s64 %d, %d, %in;");
}

fn computed_index(g: &mut Generator, scope: &Scope) {
    index(g, scope);
    input_address(g, 1);
    let (to, other) = (g.register(), g.register());
    emit!(g, "@%q ld.global.u32 {to}, [%d]; add.u32 {other}, {other}, %a;");
}

/// Sets `%a` to a place in a tile, below 1000, whose pitch may be known only as the kernel runs.
fn tile_index(g: &mut Generator, scope: &Scope) {
    let (size, row) = (g.pick(&[1, 2, 4, 4, 8, 16, 18, 32]), g.name("%row"));
    emit!(g, ".reg .b32 {row};");
    emit!(g, "div.u32 {row}, %t, {size}; rem.u32 %a, %t, {size};");
    emit!(
        g,
        "{} %a, %a, {};",
        g.pick(&["mul.lo.u32", "xor.b32", "shr.u32", "max.u32"]),
        g.pick(&[1, 1, 2])
    );
    match g.rng.u8(..3) {
        0 => emit!(g, "and.b32 %b, {}, 3; mad.lo.u32 %a, {row}, %b, %a;", g.uniform_source(scope)),
        1 => emit!(g, "mad.lo.u32 %a, {row}, {}, %a;", size + g.pick(&[0, 1, 2])),
        _ => emit!(g, "cvt.rn.f32.u32 %f, %t; mul.f32 %f, %f, 0f3fb00000; cvt.rzi.u32.f32 %a, %f;"),
    }
}

/// Loads a few neighbouring elements of any size, near the end of a page or not.
fn tile_load(g: &mut Generator, scope: &Scope) {
    let ((ty, size), done) =
        (g.pick(&[("u32", 4), ("u32", 4), ("u16", 2), ("u8", 1)]), g.name("read"));
    tile_index(g, scope);
    emit!(g, "add.u32 %a, %a, {}; mad.wide.u32 %d, %a, {size}, %in;", g.rng.u32(..2000));
    if g.rng.bool() {
        g.condition(scope);
        emit!(g, "@%p bra {done};");
    }
    for field in 0..g.pick(&[1, 1, 2, 3, 4]) {
        emit!(g, "ld.global.{ty} %r{field}, [%d+{}];", field * size);
    }
    emit!(g, "{done}:");
}

/// Stores to shared memory with each eight threads shuffled, and reads a tile back.
fn tile_exchange(g: &mut Generator, scope: &Scope) {
    let (guard, bits) =
        (g.guard(scope), if g.threads.is_multiple_of(8) { g.rng.u32(..8) } else { 0 });
    emit!(g, "mov.u32 %b, board; xor.b32 %a, %t, {bits}; mad.lo.u32 %a, %a, 4, %b;");
    emit!(g, "barrier.sync 0; {guard}st.shared.u32 [%a], {}; barrier.sync 0;", g.source(scope));
    let guard = g.guard(scope);
    tile_index(g, scope);
    emit!(g, "min.u32 %a, %a, {}; mov.u32 %b, board; mad.lo.u32 %a, %a, 4, %b;", g.threads - 1);
    emit!(g, "{guard}ld.shared.u32 {}, [%a]; barrier.sync 0;", g.register());
}

/// Sums input along a pointer, for a number of steps that may differ between threads.
fn walking_pointer(g: &mut Generator, scope: &Scope) {
    let (sum, top, done) = (g.register(), g.name("walk"), g.name("walked"));
    index(g, scope);
    input_address(g, 512);
    emit!(g, "@!%q bra {done};");
    emit!(g, "and.b32 %b, {}, 60; cvt.u64.u32 %e, %b;", g.uniform_source(scope));
    emit!(g, "and.b32 %b, {}, 3;", g.source(scope));
    emit!(g, "{top}:");
    emit!(g, "ld.global.u32 %a, [%d]; mad.lo.u32 {sum}, {sum}, 3, %a;");
    emit!(g, "add.s64 %d, %d, {}; sub.s32 %b, %b, 1;", g.pick(&["%e", "4", "256"]));
    emit!(g, "setp.ge.s32 %p, %b, 0; @%p bra {top};");
    emit!(g, "ld.global.u32 %a, [%d]; xor.b32 {sum}, {sum}, %a;");
    emit!(g, "{done}:");
}

/// Copies the fields of an input record, in any order, to the thread's scratch, and reads one back.
fn record(g: &mut Generator, scope: &Scope) {
    let (done, (ty, size)) =
        (g.name("copied"), g.pick(&[("u32", 4), ("u32", 4), ("u16", 2), ("u8", 1)]));
    index(g, scope);
    emit!(g, "mul.lo.s32 %a, %a, {};", g.pick(&[1, 2, 3, 4, 7]));
    input_address(g, 4);
    if g.rng.bool() {
        emit!(g, "@!%q bra {done};");
    } else {
        emit!(g, "@!%q mov.u64 %d, %in;");
    }
    // Threads find their scratch through a product that is affine, or that the compiler cannot see
    // is.
    emit!(g, "or.b32 %b, {}, 16; and.b32 %b, %b, 16;", g.pick(&["0", "%u"]));
    emit!(g, "mad.wide.u32 %e, %g, %b, %out; add.u64 %e, %e, {};", 4 * g.total * (REGISTERS + 4));
    let mut fields = Vec::from_iter(0..g.rng.u32(2..=4));
    for store in [false, true] {
        g.rng.shuffle(&mut fields);
        for field in &fields {
            match store {
                false => emit!(g, "ld.global.{ty} %r{field}, [%d+{}];", field * size),
                true => emit!(g, "st.global.{ty} [%e+{}], %r{field};", field * size),
            }
            if g.rng.u8(..8) == 0 {
                emit!(g, "ld.global.u32 %r7, [%e];");
            }
        }
    }
    emit!(g, "{done}:");
}

/// Takes fields of a word, and puts them together in the same places or in others.
fn repacked_word(g: &mut Generator, scope: &Scope) {
    emit!(g, "mov.u32 %a, {}; mov.u64 %d, 0;", g.source(scope));
    let moved = g.pick(&[0, 0, 8, 32]);
    for _ in 0..g.rng.u8(2..=4) {
        let (from, mask) = (g.pick(&[0, 8, 16, 24]), g.pick(&[0xff, 0xff, 0xffff]));
        let to = from + g.pick(&[moved, moved, moved, 4]);
        emit!(g, "shr.u32 %b, %a, {from}; and.b32 %b, %b, {mask};");
        match g.rng.bool() && to < 32 {
            true => emit!(g, "shl.b32 %b, %b, {to}; cvt.u64.u32 %e, %b;"),
            false => emit!(g, "cvt.u64.u32 %e, %b; shl.b64 %e, %e, {to};"),
        }
        emit!(g, "or.b64 %d, %d, %e;");
    }
    emit!(g, "mov.b64 {{%a, %b}}, %d; mov.u32 {}, %a; mov.u32 {}, %b;", g.register(), g.register());
}

/// f64 arithmetic on two values, either of which may be a NaN with a payload.
fn double_chain(g: &mut Generator, scope: &Scope) {
    for register in ["%d", "%e"] {
        g.condition(scope);
        let (source, high) = (g.source(scope), g.pick(&["0x7ff00001", "0xfff80002", "0x7ff80000"]));
        emit!(
            g,
            "or.b32 %a, {source}, 1; cvt.rn.f64.s32 {register}, %a; @%p mov.b64 {register}, {{%a, {high}}};"
        );
    }
    for _ in 0..g.rng.u8(1..=5) {
        let (to, [x, y]) = (g.pick(&["%d", "%e"]), g.pick(&[["%d", "%e"], ["%e", "%d"]]));
        match g.rng.u8(..4) {
            0 => emit!(g, "fma.rn.f64 {to}, {x}, 0d3fe8000000000000, {y};"),
            1 => emit!(g, "{}.f64 {to}, {x};", g.pick(&["neg", "abs", "cvt.rni.f64"])),
            _ => emit!(g, "{}.f64 {to}, {x}, {y};", g.pick(&["add.rn", "sub.rn", "mul.rn", "min"])),
        }
    }
    emit!(g, "mov.b64 {{%a, %b}}, %d; mov.u32 {}, %a; mov.u32 {}, %b;", g.register(), g.register());
}
