//! Turns a region into vector code for one strand of threads.
//!
//! A uniform value becomes a scalar and any other a vector. Arithmetic runs on every lane, on or
//! off; only memory, routines and the choice of a block's arguments heed the mask. Code is emitted
//! freely, in every form that may be wanted, and the optimiser drops what nothing uses.

mod atomics;
mod bases;
mod control;
mod each_lane;
mod emitter;
mod memory;
mod nearby;
mod offsets;
mod pattern;
mod pieces;
mod prefetch;
mod probes;
mod remarks;
mod requirements;
mod routines;
mod runs;
mod scattered;
mod streaming;
mod tables;
mod tree;
mod vectors;

use cranelift_entity::SecondaryMap;
use rouge_ir::cfg::Cfg;
use rouge_ir::{Builder, Cond, Function, Type, Value};
use rustc_hash::FxHashMap;

use self::emitter::Strand;
use super::frame::Frame;
use super::region::Region;
use super::remarks::Remarks;
use super::width::Geometry;
use crate::analysis::own_data::from_data;
use crate::analysis::shapes::{Group, Shapes};
use crate::passes::loop_simplify;

/// Emits the strand whose first thread is `first`, leaving `b` in the block after it.
pub fn emit(
    b: &mut Builder,
    frame: Frame,
    region: &Region,
    geometry: Geometry,
    first: Value,
    args: &[Value],
    remarks: &mut Remarks,
) {
    let source = &region.func;
    let cfg = &Cfg::new(source);
    let analyse = |lanes| Shapes::new(source, cfg, Group::Lanes(lanes), &region.assumptions);
    let shapes = &analyse(geometry.width);
    let rows = (geometry.row < geometry.width).then(|| analyse(geometry.row));
    let rows = rows.as_ref().unwrap_or(shapes);
    let everyone = b.constant(Type::PRED.by(geometry.width), 1);
    let mut strand = Strand {
        b: Builder::new(b.func, b.block),
        frame,
        geometry,
        source,
        cfg,
        shapes,
        rows,
        first,
        everyone,
        mask: everyone,
        current: Function::ENTRY,
        homes: loop_simplify::homes(source, cfg),
        used: source.used_values(),
        needs_bases: bases::wanted(source, cfg, shapes, rows),
        from_data: from_data(source, cfg, rows),
        samples: &region.samples,
        outputs: &region.outputs,
        values: SecondaryMap::with_capacity(source.value_count()),
        bases: FxHashMap::default(),
        sums: FxHashMap::default(),
        faults: [None; 2],
        depth: region.depth,
        remarks,
    };
    // The last strand may reach past the last thread.
    let fits = frame.block.map_or(geometry.width == 1, |[x, y, z]| x * y * z % geometry.width == 0);
    if !fits && !geometry.once {
        let (index, threads) = (strand.thread_indices(), frame.threads(&mut strand.b));
        let threads = strand.splat(threads);
        strand.mask = strand.b.compare(Cond::LtU, index, threads);
    }
    strand.remark_on_loops();
    strand.linearise(args);
    b.block = strand.b.block;
}
