//! From one coordinate to the texels that it falls between.

use super::{Addressing, FRACTION, ONE};

/// A position has one more bit than a weight, so that it can be rounded.
const POSITION_BITS: u32 = FRACTION + 1;
/// A normalized coordinate is cut to this many bits after the point, or to more on a long axis.
const NORMALIZED_BITS: u32 = 21;
/// Keeps a position far outside any image from overflowing.
const FAR: i64 = 1 << 30;

/// One direction of one level.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    pub size: u32,
    pub addressing: Addressing,
}

/// A place on an axis, in texels with [`POSITION_BITS`] after the point.
#[derive(Clone, Copy)]
pub(super) struct Position(i32);

/// Two neighbours, and the weight of the second. An index outside the level means the border.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub texels: [i32; 2],
    pub weight: i32,
}

/// Rounds `value * 2^bits` down. NaN and subnormals count as zero, and infinity as an even number.
#[inline(always)]
fn fixed(value: f32, bits: u32) -> i64 {
    const LIMIT: f32 = (1u64 << 60) as f32;
    let scaled = (value * (1 << bits) as f32).clamp(-LIMIT, LIMIT);
    let truncated = scaled as i64;
    truncated - i64::from(value <= -f32::MIN_POSITIVE && truncated as f32 > scaled)
}

impl Position {
    /// The position of a coordinate that counts texels.
    #[inline(always)]
    pub fn of_texels(coordinate: f32) -> Position {
        Position(fixed(coordinate, POSITION_BITS).clamp(-FAR, FAR) as i32)
    }

    pub fn plus(self, texels: i32) -> Position {
        Position(self.0 + (texels << POSITION_BITS))
    }

    /// How far it is from the centre of texel 0, to the nearest weight.
    fn past_centre(self) -> i32 {
        ((self.0 + 1) >> 1) - ONE / 2
    }

    /// The texels on either side, whether or not the level has them.
    pub fn span(self) -> Span {
        Span::at(self.past_centre())
    }
}

impl Span {
    fn at(past_centre: i32) -> Span {
        let first = past_centre >> FRACTION;
        Span { texels: [first, first + 1], weight: past_centre & (ONE - 1) }
    }

    /// One texel alone.
    pub fn only(texel: i32) -> Span {
        Span { texels: [texel; 2], weight: 0 }
    }
}

impl Axis {
    /// The position of a coordinate that runs from 0 to 1.
    #[inline(always)]
    pub fn normalized(self, coordinate: f32) -> Position {
        let bits = NORMALIZED_BITS.max(self.size.next_power_of_two().ilog2() + FRACTION - 1);
        let (cut, one) = (fixed(coordinate, bits), 1 << bits);
        let near = match self.addressing {
            Addressing::Wrap => cut & (one - 1),
            Addressing::Mirror => cut & (2 * one - 1),
            Addressing::Clamp | Addressing::Border => cut.clamp(-64 * one, 64 * one),
        };
        let position = (near * i64::from(self.size)) >> (bits - POSITION_BITS);
        Position(position.clamp(-FAR, FAR) as i32)
    }

    /// The texel that a position lies in.
    #[inline(always)]
    pub fn nearest(self, position: Position) -> i32 {
        self.resolve(position.0 >> POSITION_BITS)
    }

    /// The texels that are blended for a position.
    #[inline(always)]
    pub fn blended(self, position: Position) -> Span {
        let span = match self.addressing {
            Addressing::Clamp => Span::at(position.past_centre().min(self.last() * ONE).max(0)),
            _ => position.span(),
        };
        match span.weight {
            0 => Span::only(self.resolve(span.texels[0])),
            weight => Span { texels: span.texels.map(|texel| self.resolve(texel)), weight },
        }
    }

    /// Finds the texel that an index stands for.
    #[inline(always)]
    pub fn resolve(self, index: i32) -> i32 {
        let size = self.size.max(1) as i32;
        match self.addressing {
            Addressing::Clamp => index.clamp(0, size - 1),
            Addressing::Border => index,
            _ if (0..size).contains(&index) => index,
            Addressing::Wrap => index.rem_euclid(size),
            Addressing::Mirror => index.rem_euclid(2 * size).min((-1 - index).rem_euclid(2 * size)),
        }
    }

    fn last(self) -> i32 {
        self.size as i32 - 1
    }
}
