//! Accesses whose addresses seem to make a [`Pattern`]. If a test finds that they do, its pieces
//! are moved whole.

use rouge_ir::abi::SHARED_SLACK;
use rouge_ir::{Access, Binary, Cond, Op, Scalar, Space, Type, Value, Values};
use rustc_hash::FxHashMap;

use super::emitter::Strand;
use super::pattern::{Elements, Pattern};
use super::scattered::Scattered;

/// The smallest page of any host.
pub const PAGE: u64 = 4096;

impl Strand<'_> {
    /// The pattern that an access may well have, in units that its indices can express.
    pub fn pattern(
        &self,
        address: Value,
        addresses: Scattered,
        access: Access,
        elements: Elements,
    ) -> Option<Pattern> {
        let (width, scale) = (self.geometry.width, i64::from(addresses.index.scale));
        let is_promising =
            self.is_hot() && access.space != Space::Local && !self.from_data.contains(address);
        let known = self.b.func.lanes(addresses.indices).filter(|_| scale == 1);
        let sample = known.as_deref().or(self.samples.get(&address).map(|it| &it[..]));
        let pattern =
            Pattern::find(sample.filter(|_| is_promising)?, width, self.native(), elements)?;
        pattern.lanes.iter().all(|lane| lane.1 % scale == 0).then_some(pattern)
    }

    /// The words in one of the machine's vectors.
    pub fn native(&self) -> u32 {
        self.geometry.target.vector_bits / 32
    }

    /// How far each lane's index is from its leader's. It is huge if it wraps on the way, signed or
    /// unsigned.
    pub fn distances(&mut self, indices: Value, leaders: impl Iterator<Item = u32>) -> Value {
        let leaders = self.shuffle(&[indices], leaders);
        let distances = self.b.binary(Binary::Sub, indices, leaders);
        if self.b.ty(indices).scalar == Scalar::B64 {
            return distances;
        }
        let changed = self.b.binary(Binary::Xor, indices, leaders);
        let wraps = self.b.compare_imm(Cond::LtS, changed, 0);
        let huge = self.b.constant(self.b.ty(indices), 1 << 31);
        self.b.select(wraps, huge, distances)
    }

    /// Emits `pieces`, which is given the host address of each, for when the pattern holds.
    pub fn by_pieces(
        &mut self,
        (pattern, elements): (&Pattern, Elements),
        (addresses, access): (Scattered, Access),
        pieces: impl FnOnce(&mut Self, &[(Access, Value)]) -> Values,
        scattered: impl FnOnce(&mut Self) -> Values,
    ) -> Values {
        let Scattered { indices, index, .. } = addresses;
        let steps = pattern.lanes.iter().map(|lane| (lane.1 / i64::from(index.scale)) as u64);
        let steps = self.lanes(self.b.ty(indices), steps.collect());
        let distances = self.distances(indices, pattern.lanes.iter().map(|lane| lane.0));
        let wrong = self.b.compare(Cond::Ne, distances, steps);
        let fits = self.none_on(wrong);

        let mut is_safe = if self.masks_pieces(pattern, elements) { None } else { self.all_on() };
        if let (Some(all_on), Some(ends), false) =
            (is_safe, pattern.extent(elements), elements.is_store)
        {
            // What the lanes that are off would read is in the same page as a lane that is on.
            let leader = self.shuffle(&[indices], [0]);
            let start = self.lane_address(addresses, leader);
            let [first, last] = ends.map(|end| {
                self.b.binary_imm(Binary::Add, start, (end + i64::from(access.offset)) as u64)
            });
            let differing = self.b.binary(Binary::Xor, first, last);
            let in_one_page = self.b.compare_imm(Cond::LtU, differing, PAGE);
            is_safe = Some(self.b.binary(Binary::Or, all_on, in_one_page));
        }
        let condition = self.all_of([Some(fits), is_safe]);
        let usual = |this: &mut Self| {
            let starts: FxHashMap<u32, Value> = match pattern.extent(elements) {
                Some(_) => [(0, this.shuffle(&[indices], [0]))].into_iter().collect(),
                None => (0..).zip(this.all_lanes(indices)).collect(),
            };
            let place = |&(leader, at): &(u32, i64)| {
                let access = Access { offset: access.offset.wrapping_add(at as i32), ..access };
                (access, this.lane_address(addresses, starts[&leader]))
            };
            let places: Vec<_> = pattern.pieces.iter().map(place).collect();
            pieces(this, &places)
        };
        self.either(condition, usual, scattered)
    }

    /// Whether the pieces are masked, for their holes or to suit the lanes that are off.
    fn masks_pieces(&self, pattern: &Pattern, elements: Elements) -> bool {
        let Elements { size, is_store, is_shared, .. } = elements;
        let extent = pattern.extent(elements);
        let is_cheap = match self.geometry.target.masks_memory() {
            // One cluster can nearly always be read whole, which is faster from main memory.
            true => is_store || is_shared || extent.is_none(),
            // The lanes that are off write back what they read, within the slack.
            false => {
                is_store
                    && is_shared
                    && extent.is_some_and(|[first, last]| last - first < SHARED_SLACK as i64)
            }
        };
        let is_supported =
            self.geometry.target.has_mask_registers() || size >= 4 && !pattern.has_holes();
        let is_wanted = self.mask != self.everyone || is_store && pattern.has_holes();
        is_wanted && is_cheap && is_supported && pattern.is_injective()
    }

    /// The mask of each piece, if they are masked.
    fn piece_masks(&mut self, pattern: &Pattern, elements: Elements) -> Option<Values> {
        self.masks_pieces(pattern, elements).then(|| {
            let words = self.b.resize(self.mask, Scalar::B32);
            let mask = |owners: Vec<Option<(u32, u32)>>| {
                let words = self.shuffle(&[words], or_neighbours(&owners).map(|(lane, _)| lane));
                let owned = owners.iter().map(|it| it.is_some().into()).collect();
                let owned = self.lanes(self.b.ty(words), owned);
                let words = self.b.binary(Binary::And, words, owned);
                self.b.resize(words, Scalar::Pred)
            };
            pattern.owners().into_iter().map(mask).collect()
        })
    }

    pub fn load_pieces(
        &mut self,
        (pattern, elements): (&Pattern, Elements),
        places: &[(Access, Value)],
    ) -> Values {
        let (length, masks) = (pattern.length, self.piece_masks(pattern, elements));
        let load = |(n, &(access, address)): (usize, &(Access, Value))| {
            let ty = Type::from(access.scalar()).by(pattern.length);
            match &masks {
                Some(masks) => self.b.op(Op::MaskedLoad(access), &[address, masks[n]], ty),
                None => self.b.op(Op::Load(access), &[address], ty),
            }
        };
        let pieces: Vec<_> = places.iter().enumerate().map(load).collect();
        let vector = self.native().min(self.geometry.width) as usize;
        let element = |n: usize| {
            // Each vector is made from its own few pieces, which spares the back end a vast
            // shuffle.
            let part = |homes: &[Vec<(usize, u32)>]| {
                let mut used = Vec::from_iter(homes.iter().map(|it| it[n].0));
                used.sort_unstable();
                used.dedup();
                let pick =
                    |(piece, at)| used.partition_point(|&it| it < piece) as u32 * length + at;
                let sources: Values = used.iter().map(|&piece| pieces[piece]).collect();
                self.shuffle(&sources, homes.iter().map(|it| pick(it[n])))
            };
            let parts: Values = pattern.homes.chunks(vector).map(part).collect();
            self.shuffle(&parts, 0..self.geometry.width)
        };
        (0..pattern.homes[0].len()).map(element).collect()
    }

    pub fn store_pieces(
        &mut self,
        (pattern, elements): (&Pattern, Elements),
        places: &[(Access, Value)],
        values: &[Value],
    ) -> Values {
        let values: Values = values.iter().map(|&value| self.splat(value)).collect();
        let (masks, width) = (self.piece_masks(pattern, elements), self.geometry.width);
        for (n, (&(access, address), owners)) in places.iter().zip(pattern.owners()).enumerate() {
            let picks = or_neighbours(&owners).map(|(lane, element)| element * width + lane);
            let piece = self.shuffle(&values, picks);
            match &masks {
                Some(masks) if self.geometry.target.masks_memory() => {
                    self.b.effect(Op::MaskedStore(access), &[address, piece, masks[n]]);
                }
                Some(masks) => {
                    let old = self.b.op(Op::Load(access), &[address], self.b.ty(piece));
                    let blend = self.b.select(masks[n], piece, old);
                    self.b.store(access, address, blend);
                }
                None => self.b.store(access, address, piece),
            }
        }
        Values::new()
    }
}

/// A piece's owners, with one of them for its holes, so that a shuffle needs no further vector.
fn or_neighbours(owners: &[Option<(u32, u32)>]) -> impl Iterator<Item = (u32, u32)> {
    let first = owners.iter().find_map(|&it| it).expect("a piece has an element");
    owners.iter().map(move |it| it.unwrap_or(first))
}
