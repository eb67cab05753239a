//! Lane IR as an LLVM function, at the full width of a CPU's vectors.

use rouge_ir::abi::Status;
use rouge_ir::{Function, InstData, Op, Value};

use super::memory;
use super::target::{Cpu, Family};
use crate::Error;
use crate::llvm::body::{Body, TargetLowering};
use crate::llvm::syntax::{Operand, Ty, Writer, list};

/// Appends the definition of an [`Entry`](rouge_ir::abi::Entry) named `symbol`.
pub fn define(
    w: &mut Writer,
    linkage: &str,
    symbol: &str,
    func: &Function,
    mut cpu: Cpu,
) -> Result<(), Error> {
    w.text += &format!("define {linkage}i32 @\"{symbol}\"(ptr %context) #0 {{\n");
    w.start_block("start".into());
    w.effect(format_args!("{} = alloca i64", memory::DUMMY_SLOT));
    w.effect(format_args!("%{} = ptrtoint ptr %context to i64", func[Function::ENTRY].params[0]));
    Body::new(func, w, cpu.mask_lane_bits()).write(&mut cpu)?;
    w.text += "}\n\n";
    Ok(())
}

/// The attributes and metadata that follow a module's functions.
pub fn epilogue(cpu: Cpu) -> String {
    // No call to `memset` may appear, and LLVM must not keep to half of a wide vector unit.
    let bits = cpu.target(None).vector_bits;
    let mut attributes = format!(
        r#"nounwind "no-builtins" "prefer-vector-width"="{bits}" "min-legal-vector-width"="{bits}""#
    );
    // Without a frame pointer LLVM leaves spilled vectors unaligned, across lines and pages.
    attributes += r#" "frame-pointer"="all""#;
    if cpu.is_host {
        // The runtime may have the processor flush subnormals.
        attributes += r#" "denormal-fp-math"="dynamic,dynamic""#;
    } else {
        let (_, processor, features) = cpu.names();
        attributes += &format!(r#" "target-cpu"="{processor}" "target-features"="{features}""#);
    }
    let mut text = format!("attributes #0 = {{ {attributes} }}\n\n{}", memory::alias_scopes());
    if cpu.family == Family::RiscV {
        text += "!llvm.module.flags = !{!100}\n!100 = !{i32 1, !\"target-abi\", !\"lp64d\"}\n";
    }
    text
}

impl TargetLowering for Cpu {
    fn inst(&mut self, body: &mut Body, inst: &InstData) -> Result<Vec<Operand>, Error> {
        let args = inst.args.as_slice();
        let result = inst.results.first().map(|&result| body.int_type(result));
        let lanes = result.map_or(1, |ty| ty.lanes);
        let result = match inst.op {
            Op::Splat => {
                let mut x = body.raw(args[0]);
                if x.ty == Ty::I1 {
                    x = body.w.cast("sext", &x, Ty::int(self.mask_lane_bits()));
                }
                Some(body.w.splat(&x, lanes))
            }
            Op::Shuffle(table) => Some(shuffle(body, args, &body.func.tables[table])),
            Op::Permute => Some(permute(body, *self, args[0], args[1])),
            Op::Any => Some(any(body, *self, args[0])),
            Op::MaskToBits => {
                let bits = body.bitmask(args[0]);
                Some(body.w.resize(&bits, 64))
            }
            Op::BitsToMask => {
                let bits = body.int(args[0]);
                let bits = body.w.resize(&bits, lanes);
                Some(body.w.cast("bitcast", &bits, Ty::I1.by(lanes)))
            }
            Op::Fence => {
                body.w.effect("fence seq_cst");
                None
            }
            Op::CallPart(index) => Some(call_part(body, index)),
            Op::Call => call(body, args, result),
            _ => memory::access(body, *self, inst),
        };
        Ok(result.into_iter().collect())
    }

    fn ret(&mut self, w: &mut Writer, status: Status) {
        w.effect(format_args!("ret i32 {}", status as u32));
    }
}

fn any(body: &mut Body, cpu: Cpu, mask: Value) -> Operand {
    let (mut mask, w) = (body.int(mask), &mut *body.w);
    // Merging registers is cheaper than packing them.
    while mask.ty.bits() * mask.ty.lanes > cpu.target(None).vector_bits {
        let halves = split(w, &mask, mask.ty.lanes / 2);
        mask = w.binary("or", &halves[0], &halves[1]);
    }
    let signs = w.compare_imm("icmp slt", &mask, 0);
    let bits = w.cast("bitcast", &signs, Ty::int(mask.ty.lanes));
    w.compare_imm("icmp ne", &bits, 0)
}

fn call_part(body: &mut Body, index: u32) -> Operand {
    let name = &body.func.parts[index as usize].name;
    body.w.value(Ty::I32, format_args!("call i32 @\"{name}\"(ptr %context) noinline"))
}

fn call(body: &mut Body, args: &[Value], result: Option<Ty>) -> Option<Operand> {
    let args: Vec<_> = args.iter().map(|&arg| body.int(arg)).collect();
    let callee = body.w.cast("inttoptr", &args[0], Ty::POINTER);
    let call = format!("{}({})", callee.name, list(&args[1..]));
    if result.is_none() {
        body.w.effect(format_args!("call void {call}"));
    }
    result.map(|ty| body.w.value(ty, format_args!("call {ty} {call}")))
}

fn shuffle(body: &mut Body, args: &[Value], picks: &[u64]) -> Operand {
    let ty = body.raw(args[0]).ty;
    let vectors: Vec<_> = args.iter().map(|&arg| body.get(arg, ty)).collect();
    if ty.lanes == 1 {
        let start = ty.by(picks.len() as u32).constant(0);
        return (0..)
            .zip(picks)
            .fold(start, |it, (lane, &pick)| body.w.insert(&it, &vectors[pick as usize], lane));
    }
    if let [pick] = *picks {
        let lanes = u64::from(ty.lanes);
        return body.w.extract(&vectors[(pick / lanes) as usize], &Ty::I32.constant(pick % lanes));
    }
    let halves = concatenate(body.w, vectors, 2);
    body.w.shuffle(&halves[0], halves.get(1), picks.iter().copied())
}

/// Lays neighbouring vectors end to end, until there are at most `count`.
fn concatenate(w: &mut Writer, mut vectors: Vec<Operand>, count: usize) -> Vec<Operand> {
    while vectors.len() > count {
        let lanes = 2 * u64::from(vectors[0].ty.lanes);
        vectors =
            vectors.chunks(2).map(|pair| w.shuffle(&pair[0], pair.get(1), 0..lanes)).collect();
    }
    vectors
}

/// Cuts a vector into pieces of `lanes`.
fn split(w: &mut Writer, vector: &Operand, lanes: u32) -> Vec<Operand> {
    let starts = (0..vector.ty.lanes).step_by(lanes as usize);
    starts.map(|start| w.shuffle(vector, None, (start..start + lanes).map(u64::from))).collect()
}

/// LLVM has no portable instruction for this. x86 has one that permutes a single register.
fn permute(body: &mut Body, cpu: Cpu, vector: Value, indices: Value) -> Operand {
    let (vector, indices, w) = (body.int(vector), body.int(indices), &mut *body.w);
    let (lanes, intrinsic) = match (cpu.family, vector.ty.bits(), vector.ty.lanes) {
        (Family::Avx512, 32, 16..) => (16, "llvm.x86.avx512.permvar.si.512"),
        (Family::Avx512 | Family::Avx2, 32, 8..) => (8, "llvm.x86.avx2.permd"),
        _ => {
            return (0..vector.ty.lanes).fold(vector.clone(), |result, lane| {
                let index = w.extract(&indices, &Ty::I32.constant(lane.into()));
                let picked = w.extract(&vector, &index);
                w.insert(&result, &picked, lane)
            });
        }
    };
    let (sources, indices) = (split(w, &vector, lanes), split(w, &indices, lanes));
    let piece = |indices: &Operand| {
        let mut result = w.call(sources[0].ty, intrinsic, &[&sources[0], indices]);
        for (source, first) in sources.iter().zip((0..).step_by(lanes as usize)).skip(1) {
            let picked = w.call(source.ty, intrinsic, &[source, indices]);
            let is_earlier = w.compare_imm("icmp slt", indices, first);
            result = w.select(&is_earlier, &result, &picked);
        }
        result
    };
    let pieces = indices.iter().map(piece).collect();
    concatenate(w, pieces, 1).remove(0)
}
