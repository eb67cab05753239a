//! The inputs of a form: edge values crossed with each other, and then seeded random ones.
//!
//! The answers depend on every bit made here, so a change means recording them again.

/// The most rows of crossed edge values.
const CROSSED: usize = 1400;
/// The least rows of random values.
const RANDOM: usize = 640;

/// What an operand holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Pred,
    /// An integer of this size. One of 8 bits has other bits above it in its register.
    Integer(u32),
    Float(Layout),
    /// Two floats.
    Pair(Layout),
    /// A shift's amount, or a field's position or length.
    Count,
    /// An integer below this.
    Below(u64),
    /// An f32 between a half and eight in size.
    Modest,
}

/// The sizes of a float's fields.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Layout {
    pub exponent: u32,
    pub fraction: u32,
}

/// SplitMix64, which will give the same numbers for ever.
pub struct Random(pub u64);

impl Random {
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    pub fn below(&mut self, limit: impl Into<u64>) -> u64 {
        self.bits() % limit.into()
    }

    /// `value`, or one of its neighbours.
    fn near(&mut self, value: u64) -> u64 {
        value.wrapping_add([0, 0, 1, u64::MAX][self.below(4u32) as usize])
    }

    /// Random bits that end, somewhere within `width`, in a one and then zeros: a tie to round.
    fn tie(&mut self, width: u32) -> u64 {
        let tie = (self.bits() | 1) << self.below(width);
        self.near(tie)
    }
}

fn ones(bits: u32) -> u64 {
    u64::MAX >> (64 - bits)
}

impl Layout {
    /// Reads a PTX type that is one float.
    pub fn named(name: &str) -> Option<Layout> {
        let (exponent, fraction) = match name {
            "e4m3" => (4, 3),
            "e5m2" => (5, 2),
            "f16" => (5, 10),
            "bf16" => (8, 7),
            "f32" | "tf32" => (8, 23),
            "f64" => (11, 52),
            _ => return None,
        };
        Some(Layout { exponent, fraction })
    }

    pub fn bits(self) -> u32 {
        1 + self.exponent + self.fraction
    }

    fn sign(self) -> u64 {
        1 << (self.bits() - 1)
    }

    /// Two to a power, which saturates.
    fn power(self, exponent: i64) -> u64 {
        let biased = exponent + ones(self.exponent - 1) as i64;
        (biased.clamp(0, ones(self.exponent) as i64) as u64) << self.fraction
    }

    /// The most telling come first.
    fn edges(self) -> Vec<u64> {
        let (sign, one, normal) = (self.sign(), self.power(0), 1 << self.fraction);
        let (infinity, half) = (ones(self.exponent) << self.fraction, normal / 2);
        let (quiet, greatest) = (infinity | half | 1, infinity - 1);
        let mut edges = vec![0, sign, one, infinity, quiet, normal, one - 1, sign | 1, greatest];
        edges.extend([sign | infinity, sign | one, sign | infinity | 2, normal + 1, one - 2]);
        edges.extend([1, normal - 1, sign | (normal - 1), sign | normal, sign | greatest, one + 1]);
        edges.extend([self.power(-1), self.power(1), self.power(1) | half, sign | one | half]);
        edges.extend([sign | self.power(-1), self.power(1) | (half / 2), half, infinity | 1]);
        edges.extend([sign - 1, (sign - 1) ^ 8, infinity - normal, infinity - 2 * normal]);
        edges.extend([infinity - 2 * normal + 1, self.power(-i64::from(self.fraction) - 1)]);
        // Where other types overflow and underflow.
        for exponent in [7, 8, 9, 15, 16, 23, 24, 31, 32, 52, 63, 64, 128, -6, -14, -25, -126, -150]
        {
            let power = self.power(exponent).max(1);
            let below = |bits: u32| power.saturating_sub(normal.checked_shr(bits).unwrap_or(0));
            let near = [power, power - 1, power + 1, below(4), below(8), below(11), below(24)];
            edges.extend(near.into_iter().flat_map(|bits| [bits, sign | bits]));
        }
        edges
    }

    fn random(self, random: &mut Random) -> u64 {
        let reach = ones(self.exponent - 1) as i64;
        let (low, high) = [(-3, 4), (-3, 8), (-26, 17), (0, 65), (-reach, 3 - reach), (-152, -120)]
            .get(random.below(8u32) as usize)
            .map_or((-reach, reach + 1), |&(low, high)| {
                (low.max(-reach).min(reach), high.min(reach))
            });
        let exponent = low + random.below((high - low).max(1) as u64) as i64;
        let fraction =
            if random.below(3u32) == 0 { random.tie(self.fraction + 1) } else { random.bits() };
        (random.bits() & self.sign()) | self.power(exponent) | (fraction & ones(self.fraction))
    }
}

impl Kind {
    /// Reads a PTX type, `count`, `modest` or `below32` and the like.
    pub fn named(name: &str) -> Kind {
        let number = || name.trim_start_matches(char::is_alphabetic).parse().expect(name);
        match (name, name.strip_suffix("x2")) {
            ("pred", _) => Kind::Pred,
            ("count", _) => Kind::Count,
            ("modest", _) => Kind::Modest,
            (_, Some(element)) => Layout::named(element).map_or(Kind::Integer(32), Kind::Pair),
            _ if name.starts_with("below") => Kind::Below(number()),
            _ => Layout::named(name).map_or_else(|| Kind::Integer(number() as u32), Kind::Float),
        }
    }

    pub fn register_bits(self) -> u32 {
        match self {
            Kind::Pred => 1,
            Kind::Integer(bits) => bits.max(16),
            Kind::Float(layout) => layout.bits(),
            Kind::Pair(layout) => 2 * layout.bits(),
            Kind::Count | Kind::Below(_) | Kind::Modest => 32,
        }
    }

    /// The most telling come first.
    fn edges(self) -> Vec<u64> {
        match self {
            Kind::Pred => vec![0, 1],
            Kind::Integer(bits) => {
                let (top, all) = (1 << (bits - 1), ones(bits));
                let mut edges =
                    vec![0, 1, all, top, top - 1, 2, 0x7f80_80ff_807f_ff80, top + 1, all - 1];
                edges.extend([0x8000_7fff, 0xffff_0001, 3, 0x5555_5555_5555_5555]);
                for power in
                    [7, 8, 15, 16, 23, 24, 31, 32, 53].into_iter().filter(|&power| power < bits)
                {
                    let power: u64 = 1 << power;
                    edges.extend([power, power - 1, power.wrapping_neg(), !power]);
                }
                edges
            }
            Kind::Float(layout) => layout.edges(),
            Kind::Pair(layout) => {
                let edges = layout.edges();
                let pair = |i: usize| edges[i] | edges[(i * 7 + 3) % 23] << layout.bits();
                (0..edges.len()).map(pair).collect()
            }
            Kind::Count => {
                vec![0, 1, 31, 32, 8, 64, 256, 33, 63, 255, 16, 15, 65, 257, 65536, 1 << 31]
            }
            Kind::Below(limit) => (0..limit).collect(),
            Kind::Modest => vec![0x3f80_0001],
        }
    }

    fn random(self, random: &mut Random) -> u64 {
        match self {
            Kind::Pred => random.below(2u32),
            Kind::Integer(bits) => match random.below(4u32) {
                0 => random.tie(bits),
                1 => (random.bits() as i64 >> (63 - random.below(bits))) as u64,
                _ => random.bits(),
            },
            Kind::Float(layout) => layout.random(random),
            Kind::Pair(layout) => layout.random(random) | layout.random(random) << layout.bits(),
            Kind::Count if random.below(8u32) == 0 => random.bits(),
            Kind::Count => random.below(40u32) + random.below(2u32) * random.below(32u32),
            Kind::Below(limit) => random.below(limit),
            Kind::Modest => 0x3f00_0000 + (random.bits() & 0x81ff_ffff),
        }
    }

    /// A value that nearly equals or cancels the operand before it, or the product of two.
    fn related(self, before: &[u64], random: &mut Random) -> Option<u64> {
        let (sign, base) = match (self, before) {
            (Kind::Float(layout), &[a, b]) => {
                (layout.sign(), a.wrapping_add(b).wrapping_sub(layout.power(0)))
            }
            (Kind::Float(layout) | Kind::Pair(layout), &[.., a]) => (layout.sign(), a),
            (Kind::Integer(_), &[.., a]) => (u64::MAX, a),
            _ => return None,
        };
        Some(random.near(base) ^ (sign * random.below(2u32)))
    }
}

/// The values of each operand, in a number of rows that is a multiple of `granule`.
pub fn columns(kinds: &[Kind], granule: usize) -> Vec<Vec<u64>> {
    let edges: Vec<_> = kinds.iter().map(|kind| kind.edges()).collect();
    let crossed = |most: usize| edges.iter().map(|list| list.len().min(most)).product::<usize>();
    let most = (1..=CROSSED).take_while(|&most| crossed(most) <= CROSSED).last().unwrap_or(1);
    let (crossed, mut random) = (crossed(most), Random(0));

    let mut columns = vec![Vec::new(); kinds.len()];
    for index in 0..(crossed + RANDOM).next_multiple_of(granule) {
        let (mut row, mut digits) = (Vec::new(), index);
        for ((kind, edges), column) in kinds.iter().zip(&edges).zip(&mut columns) {
            let base = edges.len().min(most);
            let chosen = match random.below(8u32) {
                _ if index < crossed => Some(edges[digits % base]),
                0 => Some(edges[random.below(edges.len() as u64) as usize]),
                1 => kind.related(&row, &mut random),
                _ => None,
            };
            let value =
                chosen.unwrap_or_else(|| kind.random(&mut random)) & ones(kind.register_bits());
            digits /= base;
            row.push(value);
            column.push(value);
        }
    }
    columns
}
