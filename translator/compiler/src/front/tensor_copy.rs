//! Tensor copies (TMA), and `tensormap`.
//!
//! A copy is done as soon as it is issued, by a loop for each dimension. The innermost moves a
//! *line* of 16 bytes, which is the unit of a swizzle.

use std::mem::offset_of;

use rouge_ir::intrinsic::Form;
use rouge_ir::tensor_map::{ELEMENTS, FIRST_TF32, FLUSHING, MAX_RANK, TensorMap};
use rouge_ir::{Binary, Cond, Convert, Op, Scalar, Space, Value, Var};
use rouge_ptx::{Operand, Type};

use super::Result;
use super::address::Pointer;
use super::atomic::{OPERATIONS, unflushed};
use super::lowering::Lowering;
use super::syntax::{Syntax, literal};

pub const LINE: u64 = 16;
/// A NaN as any float, in each of its halves.
const NAN_FILL: u32 = 0x7ff7_7ff7;

#[derive(Clone, Copy)]
enum Direction<'a> {
    Load,
    Store,
    Reduce(&'a str),
}

/// A copy, with what it has read from its map.
struct Copy<'a> {
    direction: Direction<'a>,
    map: Pointer,
    coordinates: Vec<Value>,
    elemtype: Value,
    swizzle: Value,
    interleave: Value,
    /// The shared address of the box, and what that points to.
    start: Value,
    tile: Pointer,
    /// That of the next line, before its swizzle.
    next: Var,
    /// The bytes so far, without the room that a swizzle leaves after a short row.
    copied: Var,
}

/// One dimension of a map.
#[derive(Clone, Copy)]
struct Axis {
    size: Value,
    /// Of the box.
    length: Value,
    step: Value,
}

impl Lowering<'_> {
    /// Where the line at a shared address is, in rows of `16 << mode` bytes. `phase` is the row of
    /// 128
    /// bytes at which the pattern starts.
    pub fn swizzled(&mut self, address: Value, mode: Value, phase: Value) -> Value {
        let (row, one) = (self.b.binary_imm(Binary::ShrU, address, 7), self.word(1));
        let (row, lines) =
            (self.b.binary(Binary::Sub, row, phase), self.b.binary(Binary::Shl, one, mode));
        let mask = self.b.binary(Binary::Sub, lines, one);
        let flips = self.b.binary(Binary::And, row, mask);
        let flips = self.b.binary_imm(Binary::Mul, flips, LINE);
        self.b.binary(Binary::Xor, address, flips)
    }

    fn field(&mut self, map: Pointer, offset: usize, bytes: u64) -> Value {
        self.load_parts(map.plus(offset as u64), bytes, 1)[0]
    }

    pub fn tensor_copy(&mut self, syntax: &mut Syntax) -> Result {
        self.cpu_only = Some("cp.async.bulk.tensor".into());
        let ranks: Vec<_> = ["1d", "2d", "3d", "4d", "5d"].into_iter().zip(1..).collect();
        let rank: usize = syntax.choose(&ranks)?;
        let mode = syntax.take_any(&["tile", "im2col", "im2col_no_offs"]).unwrap_or("tile");
        if mode != "tile" && rank < 3 {
            return Err("im2col needs 3 dimensions or more".into());
        }
        let spaces = [syntax.space(), syntax.space()];
        if syntax.take("prefetch") {
            syntax.take("L2");
            return syntax.operands_and_option::<1>().map(drop);
        }
        let blocks = syntax.take_last_operand("multicast::cluster");
        let mut offsets = vec![self.word(0); rank.saturating_sub(2)];
        if mode == "im2col" {
            let given = syntax.operands.split_off_last().ok_or("it needs offsets")?;
            let given = self.elements(given, rank - 2)?;
            offsets = given.iter().map(|it| self.read(it, Type::U16)).collect::<Result<_>>()?;
        }
        let object = syntax.take_last_operand("mbarrier::complete_tx::bytes");
        let (direction, tile, tensor) = match (spaces, object, syntax.operands()?) {
            ([Space::Shared, Space::Global], Some(_), [to, from]) => (Direction::Load, to, from),
            ([Space::Global, Space::Shared], None, [to, from]) => {
                syntax.require(&["bulk_group"])?;
                let reduction = syntax.take("reduce").then(|| syntax.require(&OPERATIONS));
                (reduction.transpose()?.map_or(Direction::Store, Direction::Reduce), from, to)
            }
            _ => return Err("it must load with an mbarrier, or store in a bulk group".into()),
        };
        let Operand::Image(parts) = tensor else {
            return Err("it needs [map, {coordinates}]".into());
        };
        let [map, coordinates] = &parts[..] else {
            return Err("it needs [map, {coordinates}]".into());
        };
        let map = match map {
            &Operand::Symbol(symbol, offset) => {
                self.symbol_pointer(symbol, offset, Space::Generic)?
            }
            register => Pointer::at(Space::Generic, self.read(register, Type::B64)?),
        };
        let coordinates = self.elements(coordinates, rank)?;
        let coordinates =
            coordinates.iter().map(|it| self.read(it, Type::S32)).collect::<Result<_>>()?;
        let [elemtype, swizzle, interleave] = [
            offset_of!(TensorMap, elemtype),
            offset_of!(TensorMap, swizzle_mode),
            offset_of!(TensorMap, interleave_layout),
        ]
        .map(|it| self.field(map, it, 4));
        let inside = self.b.constant(Scalar::Pred, 1);
        let tensor = self.field(map, offset_of!(TensorMap, global_address), 8);
        self.multicast(blocks, [tile, object.unwrap_or(tile)], |this, [start, object_at]| {
            let (tile, zero) = (this.shared_pointer(start), this.word(0));
            let [next, copied] = [start, zero].map(|first| {
                let var = this.b.func.vars.push(Scalar::B32);
                this.set(var, first);
                var
            });
            let copy = Copy {
                direction,
                map,
                coordinates,
                elemtype,
                swizzle,
                interleave,
                start,
                tile,
                next,
                copied,
            };
            match mode {
                "tile" => this.copy_box(&copy, rank - 1, tensor, inside),
                _ => this.copy_column(&copy, &offsets, tensor, inside),
            }
            if object.is_none() {
                return Ok(());
            }
            let (object, size) = (this.shared_pointer(object_at), this.get(copied));
            this.complete(object, size)
        })
    }

    fn axis(&mut self, map: Pointer, axis: usize) -> Axis {
        let [size, length, step] = [
            offset_of!(TensorMap, global_dim),
            offset_of!(TensorMap, box_dim),
            offset_of!(TensorMap, element_stride),
        ]
        .map(|it| self.field(map, it + 4 * axis, 4));
        Axis { size, length, step: self.b.binary_imm(Binary::MaxU, step, 1) }
    }

    /// Where the slice at `index` of an outer dimension starts, and whether it is in the tensor.
    fn slice(
        &mut self,
        map: Pointer,
        axis: usize,
        index: Value,
        [origin, is_inside]: [Value; 2],
    ) -> [Value; 2] {
        let stride = self.field(map, offset_of!(TensorMap, global_stride) + 8 * (axis - 1), 8);
        let size = self.axis(map, axis).size;
        let index = self.b.convert(Convert::SignExtend, index, Scalar::B64);
        let (size, offset) =
            (self.b.resize(size, Scalar::B64), self.b.binary(Binary::Mul, index, stride));
        let fits = self.b.compare(Cond::LtU, index, size);
        [self.b.binary(Binary::Add, origin, offset), self.b.binary(Binary::And, is_inside, fits)]
    }

    /// Copies the dimensions up to `axis`, of the part of the tensor that starts at `origin`.
    fn copy_box(&mut self, copy: &Copy, axis: usize, origin: Value, is_inside: Value) {
        let own @ Axis { mut length, step, .. } = self.axis(copy.map, axis);
        if axis == 0 {
            return self.copy_row(copy, own, origin, is_inside);
        }
        // This one counts the groups of interleaved channels, of which a copy takes one.
        if axis + 2 == copy.coordinates.len() {
            let is_plain = self.b.compare_imm(Cond::Eq, copy.interleave, 0);
            length = self.b.select(is_plain, length, step);
        }
        self.for_each_step(length, step, |this, done| {
            let index = this.b.binary(Binary::Add, copy.coordinates[axis], done);
            let [origin, is_inside] = this.slice(copy.map, axis, index, [origin, is_inside]);
            this.copy_box(copy, axis - 1, origin, is_inside);
        });
    }

    /// im2col: walks the bounding box from pixel to pixel, and on into the next image.
    fn copy_column(&mut self, copy: &Copy, offsets: &[Value], tensor: Value, is_inside: Value) {
        let axes = Vec::from_iter(
            (1..copy.coordinates.len()).map(|it| (it, self.b.func.vars.push(Scalar::B32))),
        );
        axes.iter().for_each(|&(axis, index)| self.set(index, copy.coordinates[axis]));
        let (pixels, [zero, one]) =
            (self.axis(copy.map, axes.len()).length, [0, 1].map(|it| self.word(it)));
        self.for_each_step(pixels, one, |this, _| {
            let (mut pixel, mut carries) = ([tensor, is_inside], is_inside);
            for &(axis, index) in &axes {
                let (Axis { size, length: corners, step }, at) =
                    (this.axis(copy.map, axis), this.get(index));
                let shifted =
                    this.b.binary(Binary::Add, at, *offsets.get(axis - 1).unwrap_or(&zero));
                pixel = this.slice(copy.map, axis, shifted, pixel);
                let step = this.b.select(carries, step, zero);
                let mut next = this.b.binary(Binary::Add, at, step);
                if axis < axes.len() {
                    let raised = this.b.binary_imm(Binary::Shl, corners, 16);
                    let [lower, upper] =
                        [raised, corners].map(|it| this.b.binary_imm(Binary::ShrS, it, 16));
                    let end = this.b.binary(Binary::Add, size, upper);
                    let is_past = this.b.compare(Cond::LeS, end, next);
                    carries = this.b.binary(Binary::And, carries, is_past);
                    next = this.b.select(carries, lower, next);
                }
                this.set(index, next);
            }
            this.copy_box(copy, 0, pixel[0], pixel[1]);
        });
    }

    fn copy_row(
        &mut self,
        copy: &Copy,
        Axis { size, length, step }: Axis,
        origin: Value,
        is_inside: Value,
    ) {
        // Two bits for each type hold the logarithm of its size.
        let shifts = ELEMENTS.iter().rfold(0, |all, ty| all << 2 | ty.size().ilog2());
        let (shifts, place) = (self.word(shifts), self.b.binary_imm(Binary::Mul, copy.elemtype, 2));
        let shift = self.b.binary(Binary::ShrU, shifts, place);
        let shift = self.b.binary_imm(Binary::And, shift, 3);
        // If channels are interleaved, a row is of whole groups, and may have a step.
        let (is_plain, one) = (self.b.compare_imm(Cond::Eq, copy.interleave, 0), self.word(1));
        let group = self.b.binary_imm(Binary::Add, copy.interleave, 3);
        let (shift, step) =
            (self.b.select(is_plain, shift, group), self.b.select(is_plain, one, step));
        let gap = self.b.binary(Binary::Sub, step, one);
        let length = self.b.binary(Binary::Add, length, gap);
        let length = self.b.binary(Binary::DivU, length, step);
        let (length, wide_shift) =
            (self.b.binary(Binary::Shl, length, shift), self.b.resize(shift, Scalar::B64));
        let first = self.b.convert(Convert::SignExtend, copy.coordinates[0], Scalar::B64);
        let (size, none) = (self.b.resize(size, Scalar::B64), self.b.constant(Scalar::B64, 0));
        let size = self.b.select(is_inside, size, none);
        let [first, size] = [first, size].map(|it| self.b.binary(Binary::Shl, it, wide_shift));
        let (line, phase) = (self.word(LINE as u32), self.word(0));
        self.for_each_step(length, line, |this, done| {
            let groups = this.b.binary(Binary::ShrU, done, shift);
            let skipped = this.b.binary(Binary::Mul, groups, gap);
            let skipped = this.b.binary(Binary::Shl, skipped, shift);
            let done = this.b.binary(Binary::Add, done, skipped);
            let done = this.b.resize(done, Scalar::B64);
            let offset = this.b.binary(Binary::Add, first, done);
            let before = this.b.binary(Binary::MinU, offset, size);
            let left = this.b.binary(Binary::Sub, size, before);
            let bytes = this.b.binary_imm(Binary::MinU, left, LINE);
            let (bytes, address) = (this.b.resize(bytes, Scalar::B32), this.get(copy.next));
            let (next, shared) = (
                this.b.binary(Binary::Add, address, line),
                this.swizzled(address, copy.swizzle, phase),
            );
            this.set(copy.next, next);
            let global = this.b.binary(Binary::Add, origin, offset);
            let within = this.b.binary(Binary::Sub, shared, copy.start);
            let [shared, _] = this.advance([copy.tile; 2], within);
            this.copy_line(copy, shared, Pointer::at(Space::Global, global), bytes);
        });
        let (copied, width) =
            (self.get(copy.copied), self.b.binary(Binary::Shl, line, copy.swizzle));
        let (copied, width) = (
            self.b.binary(Binary::Add, copied, length),
            self.b.binary(Binary::MaxU, width, length),
        );
        let (room, next) = (self.b.binary(Binary::Sub, width, length), self.get(copy.next));
        let room = self.b.select(is_plain, room, phase);
        let next = self.b.binary(Binary::Add, next, room);
        self.set(copy.copied, copied);
        self.set(copy.next, next);
    }

    /// The first `bytes` of the line are in the tensor. If any are, a GPU stores the whole line.
    fn copy_line(&mut self, copy: &Copy, shared: Pointer, global: Pointer, bytes: Value) {
        let is_inside = self.b.compare_imm(Cond::Ne, bytes, 0);
        match copy.direction {
            Direction::Load => self.load_line(copy, [shared, global], bytes),
            Direction::Store => self.when(is_inside, |this| this.move_line([global, shared])),
            Direction::Reduce(operation) => {
                self.when(is_inside, |this| this.reduce_line(copy, operation, [global, shared]))
            }
        }
    }

    fn move_line(&mut self, [to, from]: [Pointer; 2]) {
        let words = self.load_parts(from, 4, 4);
        self.store_parts(to, 4, &words);
    }

    fn load_line(&mut self, copy: &Copy, ends @ [to, _]: [Pointer; 2], bytes: Value) {
        let is_whole = self.b.compare_imm(Cond::Eq, bytes, LINE);
        self.when(is_whole, |this| this.move_line(ends));
        let is_short = self.b.not(is_whole);
        self.when(is_short, |this| {
            let mode = this.field(copy.map, offset_of!(TensorMap, fill_mode), 4);
            let fill = this.b.binary_imm(Binary::Mul, mode, NAN_FILL.into());
            this.store_parts(to, 4, &[fill; 4]);
            this.for_each_element(ends, bytes, Type::B8, |this, _, to, byte| {
                this.store_parts(to, 1, &[byte])
            });
        });
        let first = self.word(FIRST_TF32);
        let rounds = self.b.compare(Cond::LeU, first, copy.elemtype);
        self.when(rounds, |this| {
            this.for_each_element([to; 2], bytes, Type::B32, |this, _, to, bits| {
                let rounded = this.round_to_tf32(bits);
                this.store_parts(to, 4, &[rounded]);
            });
        });
    }

    fn round_to_tf32(&mut self, bits: Value) -> Value {
        let form = Form::parse("cvt.rn.tf32.f32").and_then(|form| self.routine(&form));
        self.b.op(Op::Pure(form.expect("it is an instruction")), &[bits], Scalar::B32)
    }

    /// Only the map says which type the elements have.
    fn reduce_line(&mut self, copy: &Copy, operation: &str, ends: [Pointer; 2]) {
        let bytes = self.word(LINE as u32);
        for (number, ty) in (0..).zip(ELEMENTS) {
            let as_bits = if ty.size() == 8 { Type::B64 } else { Type::B32 };
            let ty = if matches!(operation, "and" | "or" | "xor") && ty.size() >= 4 {
                as_bits
            } else {
                ty
            };
            let Ok(atomic) = self.atomic_operation(operation, ty, true) else { continue };
            let atomic = if FLUSHING.contains(&number) { atomic } else { unflushed(atomic) };
            let is_it = self.b.compare_imm(Cond::Eq, copy.elemtype, number);
            self.when(is_it, |this| {
                this.for_each_element(ends, bytes, ty, |this, _, to, element| {
                    this.apply_atomic(atomic, to, ty, &[element]);
                });
            });
        }
    }

    pub fn tensormap(&mut self, syntax: &mut Syntax) -> Result {
        self.cpu_only = Some("tensormap".into());
        if syntax.require(&["replace", "cp_fenceproxy"])? == "cp_fenceproxy" {
            let ([to, from, _size], size) =
                (syntax.operands()?, self.word(size_of::<TensorMap>() as u32));
            let (to, from) = (self.pointer(to, Space::Global)?, self.pointer(from, Space::Shared)?);
            syntax.take_all();
            // Every lane names the same bytes, and one copies them.
            let lane = self.lane();
            let is_first = self.b.compare_imm(Cond::Eq, lane, 0);
            self.when(is_first, |this| this.copy_bytes(to, from, size));
            self.b.effect(Op::Fence, &[]);
            return Ok(());
        }
        macro_rules! fields {
            ($($name:ident)*) => { [$((stringify!($name), offset_of!(TensorMap, $name))),*] };
        }
        let offset = syntax.choose(&fields!(
            global_address elemtype rank global_stride global_dim box_dim element_stride
            interleave_layout swizzle_mode fill_mode
        ))?;
        syntax.require(&["tile"])?;
        syntax.require(&["b1024"])?;
        let (space, ty) = (syntax.space(), syntax.ty()?);
        let (map, index, value) = match syntax.operands {
            [map, value] => (map, Some(0), value),
            [map, index, value] => (map, literal(index), value),
            _ => return Err(syntax.wrong_count("2 or 3")),
        };
        let most = if ty.size() == 8 { MAX_RANK - 1 } else { MAX_RANK };
        let index = index.filter(|it| (0..most as i64).contains(it));
        let index = index.ok_or_else(|| format!("its dimension must be a literal below {most}"))?;
        let (map, value) = (self.pointer(map, space)?, self.read(value, ty)?);
        self.store_parts(map.plus(offset as u64 + index as u64 * ty.size()), ty.size(), &[value]);
        Ok(())
    }
}
