//! Barriers and warp collectives.

use super::{Generator, Kind, Scope, emit};

pub(super) const KINDS: [Kind; 9] = [
    Kind::simple(exchange).converged(),
    Kind::simple(exchange).converged(),
    Kind::simple(reduce_block).converged(),
    Kind::simple(whole_warp).converged(),
    Kind::simple(whole_warp).converged(),
    Kind::simple(tiles).converged(),
    Kind::nesting(some_lanes).converged(),
    Kind::nesting(from_both_arms).converged(),
    Kind::simple(counted_barrier).converged(),
];

/// Passes values round the block. A thread that has exited leaves the last that it wrote.
fn exchange(g: &mut Generator, scope: &Scope) {
    exchange_across(g, scope, "barrier.sync 0;");
}

fn counted_barrier(g: &mut Generator, scope: &Scope) {
    exchange_across(g, scope, &format!("barrier.sync 1, {};", g.threads.next_multiple_of(32)));
}

fn exchange_across(g: &mut Generator, scope: &Scope, barrier: &str) {
    let guard = g.guard(scope);
    emit!(
        g,
        "mov.u32 %b, board; mad.lo.u32 %a, %t, 4, %b; {guard}st.shared.u32 [%a], {};",
        g.source(scope)
    );
    emit!(g, "{barrier}");
    emit!(g, "add.u32 %a, {}, {};", g.pick(&["%t", "%t", "0"]), g.operand(scope));
    emit!(g, "rem.u32 %a, %a, {}; mad.lo.u32 %a, %a, 4, %b;", g.threads);
    emit!(g, "ld.shared.u32 {}, [%a];", g.register());
    emit!(g, "{barrier}");
}

fn reduce_block(g: &mut Generator, scope: &Scope) {
    let to = g.register();
    g.condition(scope);
    match g.pick(&["popc", "and", "or"]) {
        "popc" => emit!(g, "barrier.red.popc.u32 {to}, 0, %p;"),
        operation => {
            emit!(g, "barrier.red.{operation}.pred %p, 0, !%p; @%p add.u32 {to}, {to}, 7;")
        }
    }
}

/// A collective of the lanes in `mask`. The same `style` gives one that can meet it.
/// A shuffle keeps within `reach` lanes, since which others are there depends on the schedule.
fn collective(g: &mut Generator, scope: &Scope, mask: &str, reach: u32, style: u8) {
    let (to, value) = (g.register(), g.source(scope));
    match style % 11 {
        mode @ 0..4 => {
            let mode = ["up", "down", "bfly", "idx"][usize::from(mode)];
            let segment = (32 - g.pick(&[32, 32, 16, 8]).min(reach)) << 8;
            let (by, bounds) = (g.operand(scope), segment | if mode == "up" { 0 } else { 31 });
            // A butterfly may reach into an earlier segment.
            emit!(g, "and.b32 %a, {by}, {};", if mode == "bfly" { reach - 1 } else { 31 });
            emit!(
                g,
                "shfl.sync.{mode}.b32 {to}|%p, {value}, %a, {bounds}, {mask}; @!%p not.b32 {to}, {to};"
            );
        }
        4 => {
            g.condition(scope);
            emit!(g, "vote.sync.ballot.b32 {to}, %p, {mask};");
        }
        mode @ 5..8 => {
            g.condition(scope);
            let mode = ["any", "all", "uni"][usize::from(mode - 5)];
            emit!(g, "vote.sync.{mode}.pred %p, %p, {mask}; @%p add.u32 {to}, {to}, 5;");
        }
        8 => emit!(g, "and.b32 %a, {value}, 3; match.any.sync.b32 {to}, %a, {mask};"),
        9 => emit!(g, "redux.sync.add.u32 {to}, {value}, {mask};"),
        _ => emit!(g, "bar.warp.sync {mask};"),
    }
}

fn whole_warp(g: &mut Generator, scope: &Scope) {
    let style = g.rng.u8(..);
    collective(g, scope, "-1", 32, style);
}

/// Each tile of the warp has its own mask.
fn tiles(g: &mut Generator, scope: &Scope) {
    let (size, style) = (g.pick(&[4, 8, 16]), g.rng.u8(..));
    emit!(g, "and.b32 %b, %t, {}; shl.b32 %b, {}, %b;", 32 - size, (1 << size) - 1);
    collective(g, scope, "%b", size, style);
}

/// The lanes that take a branch meet within it, after going their own ways.
fn some_lanes(g: &mut Generator, scope: &Scope) {
    let (mask, end, style) = (g.counter(), g.name("Skip"), g.rng.u8(..));
    g.condition(scope);
    emit!(g, "vote.sync.ballot.b32 {mask}, %p, -1; @!%p bra {end};");
    g.statements(&scope.divergent());
    collective(g, scope, &mask, 32, style);
    emit!(g, "{end}:");
}

/// Threads meet from the two arms of a branch.
fn from_both_arms(g: &mut Generator, scope: &Scope) {
    let (otherwise, end, style) = (g.name("Else"), g.name("End"), g.rng.u8(..16));
    let arm = |g: &mut Generator| {
        g.statements(&scope.divergent());
        match style {
            ..11 => collective(g, scope, "-1", 32, style),
            11..15 => exchange(g, scope),
            _ => counted_barrier(g, scope),
        }
    };
    g.condition(scope);
    emit!(g, "@%p bra {otherwise};");
    arm(g);
    emit!(g, "bra {end};\n{otherwise}:");
    arm(g);
    emit!(g, "{end}:");
}
