//! Cuts a function into segments, and gives its values registers.
//!
//! Most values are used only in the segment that computes them. Every segment reuses the same
//! registers for those, which keeps a large kernel's state small.

use cranelift_entity::{EntitySet, SecondaryMap};
use rouge_ir::abi::{Layout, MAX_THREADS, Row, WARP, Wait, WaitKind};
use rouge_ir::cfg::Cfg;
use rouge_ir::{
    self as ir, Block, Function, InstData, Op, Order, Scalar, Special, Terminator, Value,
};

use super::{Edge, End, Interpreter, Lanes, Register, Registers, Segment, Step};

struct Cutter<'f> {
    func: &'f Function,
    cfg: Cfg,
    /// Each block's first segment.
    starts: SecondaryMap<Block, u32>,
    polling_loops: EntitySet<Block>,
    used: EntitySet<Value>,
    registers: SecondaryMap<Value, Register>,
}

impl Interpreter {
    /// Gives nothing if the state or the slots would be too large to address.
    pub fn new(func: &Function) -> Option<(Interpreter, Layout)> {
        let mut cutter = Cutter::new(func);
        let register_count = cutter.assign_registers();
        let mut layout = Layout {
            capacity: MAX_THREADS,
            polls: !cutter.polling_loops.is_empty(),
            stack: cutter.insts().any(|inst| inst.op == Op::Special(Special::StackBase)),
            has_probes: cutter.insts().any(|inst| matches!(inst.op, Op::Probe(_))),
            routines: func.routines.values().cloned().collect(),
            ..Layout::default()
        };
        let mut segments = Vec::new();
        cutter
            .cfg
            .order
            .iter()
            .for_each(|&block| cutter.cut(block, &mut segments, &mut layout.waits));

        let rows = layout.routines.iter().map(|routine| routine.args.len() + routine.results.len());
        let waits = cutter.insts().filter(|inst| waits(inst));
        let operands = waits.map(|inst| inst.args.len().max(inst.results.len())).max().unwrap_or(0);
        let (threads, state) = (MAX_THREADS as usize, &mut layout.state_size);
        reserve(state, rows.max().unwrap_or(0) * size_of::<Row>(), 64)?;
        layout.resume_points = reserve(state, threads * size_of::<u32>(), 64)?;
        layout.ready = reserve(state, segments.len().div_ceil(64) * size_of::<u64>(), 64)?;
        layout.exchange = reserve(state, operands * threads * size_of::<u64>(), 64)?;
        let registers = register_count * size_of::<Lanes>() * threads / WARP as usize;
        let registers_offset = reserve(state, registers, 64)?;

        let place =
            |slot: &ir::SlotData| reserve(&mut layout.local_size, slot.size as usize, slot.align);
        let slots = func.slots.values().map(place).collect::<Option<_>>()?;
        reserve(
            &mut layout.local_size,
            0,
            func.slots.values().fold(64, |most, slot| slot.align.max(most)),
        )?;
        Some((Interpreter { segments, registers_offset, register_count, slots }, layout))
    }
}

/// Adds room to an area that ends at `end`, and gives its offset.
fn reserve(end: &mut u32, size: usize, align: u32) -> Option<u32> {
    let start = end.checked_next_multiple_of(align)?;
    *end = start.checked_add(size.try_into().ok()?).filter(|&end| end <= i32::MAX as u32)?;
    Some(start)
}

/// Whether an instruction ends its segment.
fn waits(inst: &InstData) -> bool {
    matches!(inst.op, Op::Sync | Op::Cut | Op::Warp(_) | Op::Barrier(_))
}

/// Whether an instruction may see what another thread does meanwhile.
fn observes(inst: &InstData) -> bool {
    match inst.op {
        Op::Load(access) => access.order == Order::Volatile,
        op => matches!(op, Op::Atomic(..) | Op::Fence | Op::BlockFence),
    }
}

impl<'f> Cutter<'f> {
    fn new(func: &'f Function) -> Cutter<'f> {
        let cfg = Cfg::new(func);
        let (mut starts, mut polling_loops, mut next) = (SecondaryMap::new(), EntitySet::new(), 0);
        for &block in &cfg.order {
            let insts = func[block].insts.iter().map(|&inst| &func[inst]);
            starts[block] = next;
            next += 1 + insts.clone().filter(|inst| waits(inst)).count() as u32;
            if insts.clone().any(observes) {
                polling_loops.extend(cfg.loops_around(block));
            }
        }
        polling_loops.extend(cfg.headers().filter(|&header| cfg.only_reads(func, header)));
        Cutter {
            func,
            cfg,
            starts,
            polling_loops,
            used: func.used_values(),
            registers: SecondaryMap::new(),
        }
    }

    fn insts(&self) -> impl Iterator<Item = &'f InstData> {
        let func = self.func;
        self.cfg.order.iter().flat_map(move |&block| &func[block].insts).map(|&inst| &func[inst])
    }

    /// Gives how many registers there are.
    fn assign_registers(&mut self) -> usize {
        let mut defined = SecondaryMap::<Value, Option<u32>>::new();
        let mut lasting = EntitySet::new();
        for &block in &self.cfg.order {
            let (data, mut segment) = (&self.func[block], self.starts[block]);
            lasting.extend(data.params.iter().copied());
            for inst in data.insts.iter().map(|&inst| &self.func[inst]) {
                lasting
                    .extend(inst.args.iter().copied().filter(|&arg| defined[arg] != Some(segment)));
                segment += u32::from(waits(inst));
                inst.results.iter().for_each(|&result| defined[result] = Some(segment));
            }
            lasting.extend(data.terminator.uses().filter(|&arg| defined[arg] != Some(segment)));
        }
        let mut count = 0;
        for value in lasting.iter() {
            (self.registers[value], count) = (count, count + 1);
        }
        let mut next = rustc_hash::FxHashMap::default();
        for (value, segment) in defined.iter().filter(|&(value, _)| !lasting.contains(value)) {
            if let Some(next) = segment.map(|segment| next.entry(segment).or_insert(count)) {
                (self.registers[value], *next) = (*next, *next + 1);
            }
        }
        next.into_values().max().unwrap_or(count)
    }

    fn registers(&self, values: &[Value]) -> Registers {
        values.iter().map(|&value| self.registers[value]).collect()
    }

    fn cut(&self, block: Block, segments: &mut Vec<Segment>, waits: &mut Vec<Wait>) {
        let (mut received, mut steps) = (Registers::new(), Vec::new());
        for inst in self.func[block].insts.iter().map(|&inst| &self.func[inst]) {
            let (args, results) = (self.registers(&inst.args), self.registers(&inst.results));
            let (end, kind) = match inst.op {
                Op::Sync => (End::Sync, None),
                Op::Cut => (End::Cut, None),
                Op::Warp(collective) => {
                    (End::Wait(args, inst.line), Some(WaitKind::Warp(collective)))
                }
                Op::Barrier(routine) => {
                    (End::Wait(args, inst.line), Some(WaitKind::Barrier(routine)))
                }
                op => {
                    let first = |values: &[Value]| {
                        values.first().map_or(Scalar::B32, |&v| self.func.ty(v).scalar)
                    };
                    steps.push(Step {
                        op,
                        args,
                        results,
                        from: first(&inst.args),
                        to: first(&inst.results),
                        line: inst.line,
                        extent: inst.extent(|value| self.used.contains(value)).unwrap_or_default(),
                    });
                    continue;
                }
            };
            let (received, steps) =
                (std::mem::replace(&mut received, results), std::mem::take(&mut steps));
            segments.push(Segment { received, steps, end });
            waits.extend(kind.map(|kind| Wait { region: segments.len() as u32, kind }));
        }
        segments.push(Segment { received, steps, end: self.end(block) });
    }

    fn end(&self, block: Block) -> End {
        let terminator = &self.func[block].terminator;
        let mut edges: Vec<_> =
            terminator.edges().iter().map(|edge| self.edge(block, edge)).collect();
        match *terminator {
            Terminator::Exit => return End::Exit,
            Terminator::Return(status) => return End::Return(status),
            // A false predicate is zero, so its edge comes first.
            Terminator::Branch(..) => edges.reverse(),
            Terminator::Jump(_) | Terminator::Switch(..) => {}
        }
        End::Choose(terminator.selector().map(|value| self.registers[value]), edges)
    }

    fn edge(&self, from: Block, edge: &ir::Edge) -> Edge {
        let moves = self
            .registers(&self.func[edge.block].params)
            .into_iter()
            .zip(self.registers(&edge.args));
        let goes_back = self.cfg.index(edge.block) <= self.cfg.index(from);
        Edge {
            target: self.starts[edge.block],
            moves: moves.filter(|(to, from)| to != from).collect(),
            polls: goes_back && self.polling_loops.contains(edge.block),
        }
    }
}
