//! From one coordinate to the texels that it falls between.

use super::{Addressing, FRACTION, Level, ONE, ROUNDER, Sampler, floor};

/// A position has one more bit than a weight, so that it can be rounded.
const POSITION_BITS: u32 = FRACTION + 1;
/// Keeps a position far outside any image from overflowing.
const FAR: f64 = (1 << 30) as f64;
/// Every coordinate from here on is an even number, and so is as good as this one.
const EVEN: f32 = (1 << 24) as f32;

/// One direction of one level.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    size: i32,
    addressing: Addressing,
    /// What a coordinate is multiplied by, before it is cut to a whole number.
    scale: f64,
    /// What that number is multiplied by, to make a position.
    stride: f64,
    /// After how many times its size it repeats, or zero if it does not.
    period: i32,
}

/// A place on an axis, in texels with [`POSITION_BITS`] after the point.
#[derive(Clone, Copy, Default)]
pub(super) struct Position(i32);

/// Two neighbours, and the weight of the second. An index outside the level means the border.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub texels: [i32; 2],
    pub weight: i32,
}

/// How many bits after the point count in a normalized coordinate.
#[inline(always)]
fn normalized_bits(level: &Level, axis: usize) -> u32 {
    let [width, height, depth] = level.size;
    match axis {
        2 => 21 + u32::from(depth > 4096),
        _ => 21 + u32::from(width.max(height) > 8192) + u32::from(width > 65536),
    }
}

impl Position {
    /// How far it is from the centre of texel 0, to the nearest weight.
    #[inline(always)]
    fn past_centre(self) -> i32 {
        ((self.0 + 1) >> 1) - ONE / 2
    }

    /// The texels on either side, whether or not the level has them.
    pub fn span(self) -> Span {
        Span::at(self.past_centre())
    }
}

impl Span {
    #[inline(always)]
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
    #[inline(always)]
    pub fn new(level: &Level, axis: usize, sampler: &Sampler) -> Axis {
        let (size, addressing) = (level.size[axis].max(1), sampler.addressing[axis]);
        let (bits, length) = match sampler.normalized_coordinates {
            true => (normalized_bits(level, axis), size),
            false => (POSITION_BITS, 1),
        };
        let period = match addressing {
            Addressing::Wrap => 1,
            Addressing::Mirror => 2,
            Addressing::Clamp | Addressing::Border => 0,
        };
        let (scale, stride) = (1u64 << bits, 1u64 << (bits - POSITION_BITS));
        Axis {
            size: size as i32,
            addressing,
            scale: scale as f64,
            stride: f64::from(length) / stride as f64,
            period,
        }
    }

    /// The position of a coordinate, within the first period. NaN and subnormals count as zero.
    #[inline(always)]
    pub fn position(self, coordinate: f32) -> Position {
        let coordinate = if coordinate.abs() >= f32::MIN_POSITIVE { coordinate } else { 0.0 };
        let mut cut = floor(f64::from(coordinate.clamp(-EVEN, EVEN)) * self.scale);
        if self.period > 0 {
            let period = f64::from(self.period) * self.scale;
            cut -= floor(cut * period.recip()) * period;
        }
        Position((floor((cut * self.stride).clamp(-FAR, FAR)) + ROUNDER).to_bits() as i32)
    }

    /// Moves a position by whole texels, and back into the first period.
    pub fn shift(self, position: Position, texels: i32) -> Position {
        let moved = position.0 + (texels << POSITION_BITS);
        let period = (self.period * self.size) << POSITION_BITS;
        Position(if texels != 0 && period > 0 { moved.rem_euclid(period) } else { moved })
    }

    /// The texel that a position lies in.
    #[inline(always)]
    pub fn nearest(self, position: Position) -> i32 {
        self.resolve(position.0 >> POSITION_BITS)
    }

    /// The texels that are blended for a position. If the second has no weight, it is the first.
    #[inline(always)]
    pub fn blended(self, position: Position) -> Span {
        let Span { texels: [first, _], weight } = Span::at(match self.addressing {
            Addressing::Clamp => position.past_centre().min((self.size - 1) * ONE).max(0),
            _ => position.past_centre(),
        });
        Span { texels: [self.resolve(first), self.resolve(first + weight.min(1))], weight }
    }

    /// Finds the texel that an index stands for, which is at most one texel out of the first
    /// period.
    #[inline(always)]
    pub fn resolve(self, index: i32) -> i32 {
        let period = self.period * self.size;
        let index = index
            + if index < 0 {
                period
            } else if index >= period {
                -period
            } else {
                0
            };
        let index = if self.addressing == Addressing::Mirror {
            index.min(period - 1 - index)
        } else {
            index
        };
        if self.addressing == Addressing::Clamp { index.min(self.size - 1).max(0) } else { index }
    }
}
