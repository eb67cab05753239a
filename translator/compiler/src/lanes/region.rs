//! Makes a region a function of its own: thread IR with no barriers or waits in it.
//!
//! All that concerns other regions becomes plain loads and stores in [`Space::State`]: the values
//! that cross, each thread's resume point, and the marks that the scheduler reads. So the
//! vectoriser knows nothing of regions.

use rouge_ir::abi::{EXITED, HELD, Status, WAITING};
use rouge_ir::{
    Access, Binary, Block, Builder, Cond, Edge, Function, Op, Scalar, Space, Special, Terminator,
    Value, Values,
};
use rustc_hash::FxHashMap;

use super::kernel::Kernel;
use super::partition::Boundary;
use super::state::Storage;
use crate::analysis::affine::Affine;
use crate::analysis::outputs::Outputs;
use crate::analysis::samples::Sample;
use crate::analysis::shapes::Assumptions;
use crate::passes::{dce, loop_simplify, simplify_cfg};

pub struct Region {
    pub func: Function,
    /// Where the function's parameters, which are uniform, are in the state. They must be read
    /// before the first strand runs, since it may write their next values.
    pub params: Vec<u32>,
    pub assumptions: Assumptions,
    /// Those of its addresses, and of the parameters and saved values that they are made from.
    pub samples: FxHashMap<Value, Sample>,
    pub outputs: Outputs,
    /// In lockstep, the region that follows, if that is settled beforehand.
    pub next: Option<usize>,
    /// Whether a thread may trap. The others finish the region, so each failed assertion is shown.
    pub traps: bool,
    /// Whether a thread may go on to a [`Boundary::Wait`].
    pub waits: bool,
    /// How many of the kernel's loops are around it.
    pub depth: u32,
}

impl Region {
    /// `blocks` are the region's, in order.
    pub fn new(kernel: &Kernel, blocks: &[Block]) -> Region {
        let mut func = Function::new(&kernel.func.name);
        func.routines = kernel.func.routines.clone();
        let copies = blocks.iter().map(|&block| (block, func.add_block())).collect();
        let mut copier = Copier {
            b: Builder::new(&mut func, Function::ENTRY),
            kernel,
            number: kernel.partition.region(blocks[0]),
            next: only_successor(kernel, blocks),
            is_last: blocks.iter().all(|&block| {
                !kernel.func.successors(block).any(|to| kernel.partition.is_entry(to))
            }),
            copies,
            departures: FxHashMap::default(),
            current: blocks[0],
            values: FxHashMap::default(),
            params: Vec::new(),
            assumptions: Assumptions::default(),
            samples: FxHashMap::default(),
            outputs: Outputs { bytes: kernel.outputs.bytes, ..Outputs::default() },
        };
        copier.admit(blocks[0]);
        blocks.iter().for_each(|&block| copier.copy_block(block));
        let Copier { params, assumptions, samples, outputs, next, departures, .. } = copier;
        let waits =
            departures.keys().any(|&to| kernel.partition.entries[to].boundary == Boundary::Wait);
        simplify_cfg::run(&mut func);
        dce::run(&mut func);
        loop_simplify::run(&mut func);
        let traps = blocks.iter().any(|&block| traps(&kernel.func[block].terminator));
        let depth = kernel.cfg.loops_around(blocks[0]).count() as u32;
        Region { func, params, assumptions, samples, outputs, next, traps, waits, depth }
    }
}

fn traps(terminator: &Terminator) -> bool {
    matches!(terminator, Terminator::Return(Status::Trap))
}

fn only_successor(kernel: &Kernel, blocks: &[Block]) -> Option<usize> {
    let Kernel { func, partition, .. } = kernel;
    let exits = blocks.iter().any(|&block| matches!(func[block].terminator, Terminator::Exit));
    let targets = blocks.iter().flat_map(|&block| func.successors(block));
    let mut regions = targets.filter(|&to| partition.is_entry(to)).map(|to| partition.region(to));
    match regions.next() {
        _ if !partition.lockstep => None,
        None => Some(partition.entries.len()),
        Some(first) => (!exits && regions.all(|other| other == first)).then_some(first),
    }
}

struct Copier<'a> {
    b: Builder<'a>,
    kernel: &'a Kernel<'a>,
    number: usize,
    next: Option<usize>,
    /// Whether its threads can only exit.
    is_last: bool,
    copies: FxHashMap<Block, Block>,
    /// For each region that threads go on to, the block that sends them.
    departures: FxHashMap<usize, Block>,
    /// The kernel's block that is being copied.
    current: Block,
    /// Each value's copy, and the kernel's block below which that copy is available.
    values: FxHashMap<Value, (Value, Block)>,
    params: Vec<u32>,
    assumptions: Assumptions,
    samples: FxHashMap<Value, Sample>,
    outputs: Outputs,
}

impl Copier<'_> {
    /// Enters the region only for the threads whose resume point is this region.
    fn admit(&mut self, entry: Block) {
        let partition = self.kernel.partition;
        if self.number == 0 && self.kernel.tracks_threads() {
            self.set_resume_point(0);
        }
        if partition.entries[self.number].whole {
            return self.b.jump(self.copies[&entry], &[]);
        }
        let point = self.load_own(self.kernel.layout.resume_points, Scalar::B32);
        let admitted = match partition.lockstep {
            true => self.b.compare_imm(Cond::Ne, point, EXITED.into()),
            false => self.b.compare_imm(Cond::Eq, point, self.number as u64),
        };
        let idle = self.b.func.add_block();
        self.b.branch(admitted, self.copies[&entry], idle);
    }

    fn copy_block(&mut self, block: Block) {
        let Kernel { func, partition, .. } = self.kernel;
        (self.current, self.b.block) = (block, self.copies[&block]);
        self.b.func[self.b.block].cold = func[block].cold;
        let mut insts = func[block].insts.iter().map(|&inst| &func[inst]);
        if !partition.is_entry(block) {
            for &param in &func[block].params {
                let copy = self.b.func.add_param(self.b.block, func.ty(param));
                self.define(param, copy);
                self.keep_sample(param, copy);
            }
        } else if matches!(
            partition.entries[self.number].boundary,
            Boundary::Barrier | Boundary::Wait
        ) {
            let stop = insts.next().expect("a stop starts its block");
            for (operand, &result) in stop.results.iter().enumerate() {
                let word = self.load_own(self.exchange(operand), Scalar::B64);
                let copy = self.b.resize(word, func.ty(result).scalar);
                self.define(result, copy);
            }
        }
        for inst in insts.filter(|inst| inst.op != Op::Cut) {
            self.b.line = inst.line;
            let args: Values = inst.args.iter().map(|&arg| self.get(arg)).collect();
            if inst.op.access().is_some() {
                self.keep_sample(inst.args[0], args[0]);
            }
            if matches!(inst.op, Op::Store(_))
                && self.kernel.outputs.addresses.contains(inst.args[0])
            {
                self.outputs.addresses.insert(args[0]);
            }
            let copies = self.b.inst(inst.op, &args, &func.types(&inst.results));
            inst.results.iter().zip(copies).for_each(|(&result, copy)| self.define(result, copy));
        }

        let mut terminator = func[block].terminator.clone();
        terminator.map_uses(|value| self.get(value));
        terminator.edges_mut().iter_mut().for_each(|edge| self.redirect(edge));
        if matches!(terminator, Terminator::Exit)
            && self.kernel.tracks_threads()
            && !(partition.lockstep && self.is_last)
        {
            self.set_resume_point(EXITED);
        }
        if traps(&terminator) {
            let set = self.b.constant(Scalar::B32, 1);
            self.store_shared(self.kernel.state.trapped, set);
            terminator = Terminator::Exit;
        }
        self.b.end(terminator);
    }

    fn keep_sample(&mut self, value: Value, copy: Value) {
        self.samples.extend(self.kernel.samples[value].clone().map(|sample| (copy, sample)));
    }

    fn define(&mut self, value: Value, copy: Value) {
        self.values.insert(value, (copy, self.current));
        self.save(value, copy);
    }

    fn save(&mut self, value: Value, copy: Value) {
        match self.kernel.state.storage[value] {
            Storage::None | Storage::Rematerialised => {}
            Storage::Uniform(offset) => self.store_shared(offset, copy),
            Storage::PerThread(offset) => self.store_own(offset, copy),
        }
    }

    /// The copy of `value`, fetched if it is another region's.
    fn get(&mut self, value: Value) -> Value {
        let cfg = self.kernel.cfg;
        if let Some(&(copy, _)) =
            self.values.get(&value).filter(|known| cfg.dominates(known.1, self.current))
        {
            return copy;
        }
        // Fetch it as late as possible, but outside the region's own loops.
        let entry = self.kernel.partition.entries[self.number].block;
        let loops = cfg
            .loops_around(self.current)
            .take_while(|&header| cfg.index(header) > cfg.index(entry));
        let place = loops.last().map_or(self.current, |header| loop_simplify::ends(cfg, header)[0]);
        let (current, block) = (self.current, self.b.block);
        (self.current, self.b.block) = (place, self.copies[&place]);
        let copy = self.fetch(value);
        (self.current, self.b.block) = (current, block);
        self.values.insert(value, (copy, place));
        copy
    }

    fn fetch(&mut self, value: Value) -> Value {
        let Kernel { func, partition, strides, state, .. } = self.kernel;
        let scalar = func.ty(value).scalar;
        match state.storage[value] {
            Storage::None => unreachable!("{value} is not kept across regions"),
            Storage::Rematerialised => {
                let (op, args) = func.expr(value).expect("only an instruction is rematerialised");
                let args: Values = args.iter().map(|&arg| self.get(arg)).collect();
                self.b.op(op, &args, scalar)
            }
            Storage::Uniform(offset) => {
                let param = self.b.func.add_param(Function::ENTRY, scalar.into());
                self.params.push(offset);
                self.assumptions
                    .shapes
                    .extend(partition.shapes.affine(value).map(|shape| (param, shape)));
                param
            }
            Storage::PerThread(offset) => {
                let copy = self.load_own(offset, scalar);
                let guess =
                    strides.affine(value).map(|shape| (copy, Affine::speculated(shape.stride)));
                self.assumptions.shapes.extend(guess);
                self.keep_sample(value, copy);
                copy
            }
        }
    }

    /// Points an edge at its target's copy, or at code that sends the thread to another region.
    fn redirect(&mut self, edge: &mut Edge) {
        let Kernel { func, partition, .. } = self.kernel;
        if !partition.is_entry(edge.block) {
            edge.block = self.copies[&edge.block];
            return;
        }
        let target = partition.region(edge.block);
        if partition.entries[target].boundary == Boundary::Wait {
            edge.args =
                func[func[edge.block].insts[0]].args.iter().map(|&arg| self.get(arg)).collect();
        }
        edge.block = match self.departures.get(&target) {
            Some(&departure) => departure,
            None => self.add_departure(target, &edge.args),
        };
    }

    /// A block that leaves its parameters, which are like `args`, for `target`, and sends the
    /// thread.
    fn add_departure(&mut self, target: usize, args: &[Value]) -> Block {
        let Kernel { func, partition, .. } = self.kernel;
        let (departure, entry) = (self.b.func.add_block(), partition.entries[target].block);
        let (storage, from) = (&self.kernel.state.storage, self.current);
        // Only a loop's one latch brings a value that shares its parameter's array.
        let is_in_place = |n: usize| {
            let own = storage[func[entry].params[n]];
            self.kernel.cfg.contains(entry, from)
                && matches!(own, Storage::PerThread(_))
                && own == storage[func[from].terminator.edges()[0].args[n]]
        };
        let from = std::mem::replace(&mut self.b.block, departure);
        for (n, &arg) in args.iter().enumerate() {
            let value = self.b.func.add_param(departure, self.b.ty(arg));
            if partition.entries[target].boundary == Boundary::Wait {
                let word = self.b.resize(value, Scalar::B64);
                self.store_own(self.exchange(n), word);
            } else if !is_in_place(n) {
                self.save(func[entry].params[n], value);
            }
        }
        self.send_to(target);
        self.b.block = from;
        self.departures.insert(target, departure);
        departure
    }

    fn send_to(&mut self, target: usize) {
        let Kernel { partition, state, layout, .. } = self.kernel;
        if partition.lockstep {
            if self.next.is_none() {
                let number = self.b.constant(Scalar::B32, target as u64);
                self.store_shared(state.next, number);
            }
            return;
        }
        let entry = &partition.entries[target];
        let (flag, set) = match entry.boundary {
            Boundary::Plain => (0, Some(layout.ready)),
            Boundary::Barrier => {
                (if partition.barriers_converge { 0 } else { HELD }, Some(state.held))
            }
            Boundary::Yield => (0, Some(state.polling)),
            Boundary::Wait => (WAITING, None),
        };
        // A whole region reads no resume points, but a stale one would run this region again.
        if !(entry.whole && partition.entries[self.number].whole) {
            self.set_resume_point(target as u32 | flag);
        }
        if let Some(set) = set {
            let offset = set + 8 * (target / 64) as u32;
            let address = self.b.constant(Scalar::B32, 0);
            let word = self.b.load(Access::plain(Space::State, 8, offset as i32), address);
            let word = self.b.binary_imm(Binary::Or, word, 1 << (target % 64));
            self.store_shared(offset, word);
        }
    }

    fn exchange(&self, operand: usize) -> u32 {
        self.kernel.layout.exchange + 8 * operand as u32 * self.kernel.layout.capacity
    }

    fn set_resume_point(&mut self, point: u32) {
        let point = self.b.constant(Scalar::B32, point.into());
        self.store_own(self.kernel.layout.resume_points, point);
    }

    /// This thread's element of the array at `offset`.
    fn own(&mut self, offset: u32, scalar: Scalar) -> (Access, Value) {
        let bytes = scalar.bytes();
        let thread = self.b.op(Op::Special(Special::ThreadIndex), &[], Scalar::B32);
        (
            Access::plain(Space::State, bytes, offset as i32),
            self.b.binary_imm(Binary::Shl, thread, bytes.ilog2().into()),
        )
    }

    fn load_own(&mut self, offset: u32, scalar: Scalar) -> Value {
        let (access, address) = self.own(offset, scalar);
        let word = self.b.load(access, address);
        self.b.resize(word, scalar)
    }

    fn store_own(&mut self, offset: u32, value: Value) {
        let (access, address) = self.own(offset, self.b.ty(value).scalar);
        let word = self.b.resize(value, access.scalar());
        self.b.store(access, address, word);
    }

    fn store_shared(&mut self, offset: u32, value: Value) {
        let access = Access::plain(Space::State, self.b.ty(value).scalar.bytes(), offset as i32);
        let (address, word) =
            (self.b.constant(Scalar::B32, 0), self.b.resize(value, access.scalar()));
        self.b.store(access, address, word);
    }
}
