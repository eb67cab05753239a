//! Several instructions as one routine, whose name says what it does.
//!
//! Registers are numbered: first the batch's arguments, and then the results of each step in turn.
//! `batch 3;mnemonic 0 1 2;mnemonic 3 1 2;yield 4` has three arguments, two steps and one result.

use std::cell::Cell;

use smallvec::SmallVec;

use super::{Matrix, Operand};
use crate::abi::{Row, WARP};

/// Room for the results of any one instruction.
#[repr(align(64))]
struct Buffer([Row; 8]);

pub(crate) struct Batch {
    steps: Vec<Step>,
    results: Vec<Source>,
    buffers: usize,
}

struct Step {
    matrix: Matrix,
    sources: Vec<Source>,
    /// Where its results go. A buffer is used again once nothing needs what it holds.
    buffer: usize,
    results: usize,
}

#[derive(Clone, Copy)]
enum Source {
    Argument(usize),
    Buffer(usize, usize),
}

/// The name of the batch with so many arguments, these mnemonics and sources, and these results.
pub(crate) fn name<'a>(
    args: usize,
    steps: impl Iterator<Item = (&'a str, Vec<usize>)>,
    results: Vec<usize>,
) -> String {
    let lines = [("batch", vec![args])].into_iter().chain(steps).chain([("yield", results)]);
    let spell = |(word, numbers): (&str, Vec<usize>)| {
        numbers.iter().fold(word.to_owned(), |line, number| format!("{line} {number}"))
    };
    lines.map(spell).collect::<Vec<_>>().join(";")
}

fn read_line(line: &str) -> Option<(&str, Vec<usize>)> {
    let mut words = line.split(' ');
    Some((words.next()?, words.map(|word| word.parse().ok()).collect::<Option<_>>()?))
}

impl Batch {
    pub fn named(name: &str) -> Option<Batch> {
        let (args, lines) = name.strip_prefix("batch ")?.split_once(';')?;
        let lines: Vec<_> = lines.split(';').map(read_line).collect::<Option<_>>()?;
        let mut last_uses = rustc_hash::FxHashMap::default();
        for (index, (_, numbers)) in lines.iter().enumerate() {
            last_uses.extend(numbers.iter().map(|&number| (number, index)));
        }
        let ((_, results), lines) = lines.split_last()?;
        let mut registers: Vec<_> = (0..args.parse().ok()?).map(Source::Argument).collect();
        let (mut steps, mut needed_until) = (Vec::new(), Vec::new());
        for (index, (mnemonic, numbers)) in lines.iter().enumerate() {
            let matrix = Matrix::parse(mnemonic)?.ok()?;
            let results = match matrix.operands()[0] {
                Operand::Destination(count, _) => count,
                _ => 0,
            };
            let free = needed_until.iter().position(|&until| until < index);
            let buffer = free.unwrap_or(needed_until.len());
            let uses =
                (registers.len()..).take(results).filter_map(|number| last_uses.get(&number));
            needed_until.resize(needed_until.len().max(buffer + 1), 0);
            needed_until[buffer] = uses.copied().max().unwrap_or(index);
            steps.push(Step { matrix, sources: look_up(numbers, &registers)?, buffer, results });
            registers.extend((0..results).map(|row| Source::Buffer(buffer, row)));
        }
        Some(Batch { steps, results: look_up(results, &registers)?, buffers: needed_until.len() })
    }

    /// # Safety
    /// It uses whatever addresses it is given.
    pub unsafe fn run(&self, args: &[Row], results: &mut [Row]) {
        thread_local! {
            static BUFFERS: Cell<Vec<Buffer>> = const { Cell::new(Vec::new()) };
        }
        // They are taken out, not borrowed, because a bad address never returns from here.
        // A thread that waits for a kernel in an exit handler has none left.
        let mut buffers = BUFFERS.try_with(Cell::take).unwrap_or_default();
        buffers.resize_with(buffers.len().max(self.buffers), || Buffer([[0; _]; _]));
        for step in &self.steps {
            let (before, rest) = buffers.split_at_mut(step.buffer);
            let (own, after) = rest.split_at_mut(1);
            let other =
                |index: usize| before.get(index).unwrap_or_else(|| &after[index - step.buffer - 1]);
            let sources: SmallVec<[&Row; 32]> =
                step.sources.iter().map(|source| source.find(args, other)).collect();
            // SAFETY: the caller's promise.
            unsafe { step.matrix.run(&sources, &mut own[0].0[..step.results]) };
        }
        for (result, source) in results.iter_mut().zip(&self.results) {
            result[..WARP as usize]
                .copy_from_slice(&source.find(args, |index| &buffers[index])[..WARP as usize]);
        }
        _ = BUFFERS.try_with(|kept| kept.set(buffers));
    }
}

fn look_up(numbers: &[usize], registers: &[Source]) -> Option<Vec<Source>> {
    numbers.iter().map(|&number| registers.get(number).copied()).collect()
}

impl Source {
    fn find<'a>(self, args: &'a [Row], buffer: impl Fn(usize) -> &'a Buffer) -> &'a Row {
        match self {
            Source::Argument(index) => &args[index],
            Source::Buffer(index, row) => &buffer(index).0[row],
        }
    }
}
