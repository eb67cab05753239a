//! Rearranges lanes by a constant table.
//!
//! A part of the result that is already a part of an argument costs nothing. Any other is built
//! from the shuffles of 32-bit *words* that even SSE2 has, so that none needs a table in memory.

use cranelift_codegen::ir::InstBuilder;
use cranelift_codegen::ir::types::I8X16;
use rouge_ir::Value;
use smallvec::{SmallVec, smallvec};

use super::emitter::Emitter;
use super::registers::{PART_BYTES, QUAD, Reg, Regs, lanes_per_part, part_count, register_type};

/// One word of a register.
type Word = (Reg, u8);

const INTERLEAVE_LOW: [u8; 4] = [0, 4, 1, 5];
const INTERLEAVE_HIGH: [u8; 4] = [2, 6, 3, 7];

impl Emitter<'_> {
    pub fn shuffle(&mut self, vectors: &[Value], picks: &[u64]) -> Regs {
        let ty = self.func.ty(vectors[0]);
        let (parts, lanes) = (part_count(ty), lanes_per_part(ty.scalar));
        if !ty.is_vector() {
            let part = |picks: &[u64]| {
                self.assemble(|this, lane| this.int(vectors[picks[lane] as usize], 0))
            };
            return picks.chunks(lanes).map(part).collect();
        }
        let mut sources = vec![None; vectors.len() * parts];
        let mut locate = |this: &mut Self, pick: u64| {
            let (at, lane) = (pick as usize / lanes, pick as usize % lanes);
            (*sources[at].get_or_insert_with(|| this.raw(vectors[at / parts], at % parts)), lane)
        };
        if let [pick] = *picks {
            let (reg, lane) = locate(self, pick);
            let is_float = self.type_of(reg).lane_type().is_float();
            let reg = self.cast(reg, register_type(ty, is_float));
            return smallvec![self.ins().extractlane(reg, lane as u8)];
        }
        let words_per_lane = QUAD / lanes;
        let part = |picks: &[u64]| {
            let words = std::array::from_fn(|word| {
                let (reg, lane) = locate(self, picks[word / words_per_lane]);
                (reg, (lane * words_per_lane + word % words_per_lane) as u8)
            });
            self.collect_words(words)
        };
        picks.chunks(lanes).map(part).collect()
    }

    fn collect_words(&mut self, words: [Word; 4]) -> Reg {
        let mut regs: SmallVec<[Reg; 4]> = words.iter().map(|word| word.0).collect();
        regs.sort();
        regs.dedup();
        if let [x] = *regs {
            return self.pick_words(x, x, words.map(|word| word.1));
        }
        if let [x, y] = *regs {
            for (x, y) in [(x, y), (y, x)] {
                let picks = words.map(|(reg, at)| if reg == x { at } else { at + 4 });
                if self.is_one_instruction(picks) {
                    return self.pick_words(x, y, picks);
                }
            }
        }
        let (low, [first, second]) = self.pair(words[0], words[1]);
        let (high, [third, fourth]) = self.pair(words[2], words[3]);
        self.pick_words(low, high, [first, second, third + 4, fourth + 4])
    }

    /// Gets two words into one register, and says where they are.
    fn pair(&mut self, (x, i): Word, (y, j): Word) -> (Reg, [u8; 2]) {
        if x == y {
            (x, [i, j])
        } else if i == j {
            let both = self.pick_words(x, y, if i < 2 { INTERLEAVE_LOW } else { INTERLEAVE_HIGH });
            (both, [i % 2 * 2, i % 2 * 2 + 1])
        } else {
            (self.pick_words(x, y, [i, i, j + 4, j + 4]), [0, 2])
        }
    }

    fn is_one_instruction(&self, picks: [u8; 4]) -> bool {
        let is_pairs = picks.map(|pick| pick / 4) == [0, 0, 1, 1];
        let is_blend = picks.map(|pick| pick % 4) == [0, 1, 2, 3];
        let is_align = picks.windows(2).all(|pair| pair[1] == pair[0] + 1);
        is_pairs
            || [INTERLEAVE_LOW, INTERLEAVE_HIGH].contains(&picks)
            || ((is_blend || is_align) && self.machine.has_blend())
    }

    /// Picks four of the eight words of `x` and `y`.
    pub fn pick_words(&mut self, x: Reg, y: Reg, picks: [u8; 4]) -> Reg {
        if picks == [0, 1, 2, 3] {
            return x;
        }
        if let Some(&known) = self.shuffles.get(&(x, y, picks)) {
            return known;
        }
        let bytes = (0..PART_BYTES).map(|at| picks[at / 4] * 4 + at as u8 % 4);
        let table = self.builder.func.dfg.immediates.push(bytes.collect());
        let [x_bytes, y_bytes] = [x, y].map(|reg| self.cast(reg, I8X16));
        let result = self.ins().shuffle(x_bytes, y_bytes, table);
        self.shuffles.insert((x, y, picks), result);
        result
    }
}
