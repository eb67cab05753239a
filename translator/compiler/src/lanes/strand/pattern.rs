//! Addresses that lie in a few *clusters*, with constant distances within each, as those of a tile
//! do. A few vectors, the *pieces*, then hold all the elements.

use std::collections::{BTreeMap, BTreeSet};

use rouge_ir::{Access, Space};

use crate::Target;

/// How far a lane may be from its leader. No whole page then lies between two lanes of a cluster.
const REACH: i64 = 2000;

/// Where an element is: the lane that leads its cluster, and the bytes from that lane's address.
type Place = (u32, i64);

pub struct Pattern {
    /// Each lane's first element.
    pub lanes: Vec<Place>,
    /// The elements in each piece.
    pub length: u32,
    pub pieces: Vec<Place>,
    /// For each lane and each of its elements, the piece that has it, and where.
    pub homes: Vec<Vec<(usize, u32)>>,
}

/// What each lane accesses.
#[derive(Clone, Copy)]
pub struct Elements {
    pub size: i64,
    pub count: i64,
    pub is_store: bool,
    pub is_shared: bool,
    /// Whether a store may leave holes in its pieces.
    pub has_holes: bool,
}

impl Elements {
    pub fn new(access: Access, count: usize, is_store: bool, target: Target) -> Elements {
        let (is_shared, has_holes) = (access.space == Space::Shared, target.has_mask_registers());
        Elements { size: access.bytes.into(), count: count as i64, is_store, is_shared, has_holes }
    }
}

impl Pattern {
    /// The pattern that all strands of a `sample` have, if it beats a gather or a scatter.
    /// A vector has `native` lanes.
    pub fn find(sample: &[u64], width: u32, native: u32, elements: Elements) -> Option<Pattern> {
        let strands = sample.chunks(width as usize);
        let distance = |from: u32, to: u32| {
            let mut all = strands.clone().map(|it| it[to as usize].wrapping_sub(it[from as usize]));
            let first = all.next()? as i32;
            (i64::from(first).abs() < REACH && all.all(|it| it as i32 == first))
                .then_some(first.into())
        };
        let (mut leaders, mut lanes) = (Vec::new(), Vec::new());
        for lane in 0..width {
            let known = leaders.iter().rev().find_map(|&it| Some((it, distance(it, lane)?)));
            leaders.extend(known.is_none().then_some(lane));
            lanes.push(known.unwrap_or((lane, 0)));
        }
        // Should clusters overlap, the last lane's store must still win.
        if 2 * leaders.len() > lanes.len()
            || elements.is_store && !lanes.is_sorted_by_key(|it| it.0)
        {
            return None;
        }
        let lengths = [16, 8, 4, 1].into_iter().filter(|&length| length <= native);
        let patterns = lengths.filter_map(|length| Pattern::cover(&lanes, length, elements));
        // In the time that a gather takes for one element.
        let cost = |it: &Pattern| it.pieces.len() as u32 * (native + it.length) / native;
        let most = width * elements.count.min(2) as u32 * 3 / 4;
        patterns.min_by_key(cost).filter(|pattern| cost(pattern) <= most)
    }

    /// Covers the elements with pieces that stay within their clusters.
    fn cover(lanes: &[Place], length: u32, elements: Elements) -> Option<Pattern> {
        let Elements { size, count, is_store, has_holes, .. } = elements;
        let places = |&(leader, first): &Place| (0..count).map(move |n| (leader, first + n * size));
        let mut homes: BTreeMap<_, _> =
            lanes.iter().flat_map(places).map(|it| (it, None)).collect();
        let (mut pieces, span) = (Vec::new(), i64::from(length - 1) * size);
        for place @ (leader, at) in Vec::from_iter(homes.keys().copied()) {
            if homes[&place].is_some() {
                continue;
            }
            let mut cluster = homes.range((leader, i64::MIN)..=(leader, i64::MAX)).map(|it| it.0.1);
            let (least, most) = (cluster.clone().next()?, cluster.next_back()?);
            let start = at - ((at + span - most).max(0) + size - 1) / size * size;
            if start < least {
                return None;
            }
            for index in 0..length {
                if let Some(home) = homes.get_mut(&(leader, start + i64::from(index) * size)) {
                    home.get_or_insert((pieces.len(), index));
                }
            }
            pieces.push((leader, start));
        }
        // No two lanes may store to one byte.
        let are_apart = || {
            let neighbours = homes.keys().zip(homes.keys().skip(1));
            homes.len() == lanes.len() * count as usize
                && neighbours.into_iter().all(|(a, b)| (a.0, a.1 + size) <= *b)
        };
        let is_filled = pieces.len() * length as usize == homes.len();
        if is_store && !(length > 1 && are_apart() && (is_filled || has_holes)) {
            return None;
        }
        let homes = lanes.iter().map(|lane| places(lane).flat_map(|it| homes[&it]).collect());
        Some(Pattern { lanes: lanes.to_vec(), length, pieces, homes: homes.collect() })
    }

    /// Whether the pieces are vectors, and no two lanes share a place in them.
    pub fn is_injective(&self) -> bool {
        let homes = Vec::from_iter(self.homes.iter().flatten());
        self.length > 1 && BTreeSet::from_iter(&homes).len() == homes.len()
    }

    /// Whether some place in the pieces is no lane's.
    pub fn has_holes(&self) -> bool {
        self.owners().iter().flatten().any(Option::is_none)
    }

    /// For each place in each piece, a lane that has it, and as which of its elements.
    pub fn owners(&self) -> Vec<Vec<Option<(u32, u32)>>> {
        let mut owners = vec![vec![None; self.length as usize]; self.pieces.len()];
        for (lane, homes) in (0..).zip(&self.homes) {
            for (element, &(piece, at)) in (0..).zip(homes) {
                owners[piece][at as usize] = Some((lane, element));
            }
        }
        owners
    }

    /// The first and last byte of the one cluster, unless there are several.
    pub fn extent(&self, Elements { size, count, .. }: Elements) -> Option<[i64; 2]> {
        let starts = self.lanes.iter().map(|lane| lane.1);
        let ends = [starts.clone().min()?, starts.max()? + count * size - 1];
        self.lanes.iter().all(|lane| lane.0 == 0).then_some(ends)
    }

    /// The size of the one cluster, if most of it is wanted, as when memory is read through.
    pub fn stream(&self, elements: Elements) -> Option<i64> {
        let [first, last] = self.extent(elements)?;
        let wanted = self.lanes.len() as i64 * elements.count * elements.size;
        Some(last + 1 - first).filter(|&span| span < 2 * wanted)
    }
}

#[test]
fn a_tile_takes_a_piece_for_each_row_and_a_column_has_no_pattern() {
    let find = |address: fn(u64) -> u64, is_store| {
        let sample = Vec::from_iter((0..128).map(address));
        let elements = Elements { size: 4, count: 1, is_store, is_shared: true, has_holes: true };
        Pattern::find(&sample, 32, 16, elements).map(|it| it.pieces)
    };
    let tile = |thread| thread / 8 * 0x4000 + thread % 8 * 4;
    assert_eq!(find(tile, true), Some(vec![(0, 0), (8, 0), (16, 0), (24, 0)]));
    assert_eq!(find(|thread| thread * 0x4000, false), None);
    assert_eq!(find(|thread| thread / 2 * 4, false), Some(vec![(0, 0)]));
    assert_eq!(find(|thread| thread / 2 * 4, true), None);
    assert_eq!(find(|thread| thread * 8, true), Some(vec![(0, 0), (0, 64), (0, 128), (0, 188)]));
}
