//! The lookups that kernels make most, for many lanes at a time: those in which every lane reads
//! one texture, whose format is plain and which has one level and is no cube.
//!
//! It gives what [`sample`](super::sample) would, with the same functions. But it runs each step
//! for all lanes before the next, in a loop without branches, which the compiler turns into vector
//! code.

use rouge_ir::abi::Row;
use rouge_ir::intrinsic::texture::{Geometry, Lod, Lookup};

use super::axis::{Axis, Span};
use super::filter::{self, Quad};
use super::format::Number;
use super::{Channel, Filter, Format, Level, ONE, Shape, Texture};

const LANES: usize = 16;
type Lanes<T> = [T; LANES];

#[inline(always)]
fn each<T: Copy + Default>(value: impl Fn(usize) -> T) -> Lanes<T> {
    let mut values = [T::default(); LANES];
    for (lane, slot) in values.iter_mut().enumerate() {
        *slot = value(lane);
    }
    values
}

/// A lookup in a texture that suits this module.
pub(super) struct Batch<'a> {
    texture: &'a Texture,
    level: Level,
    channel: Channel,
    geometry: Geometry,
    indexed: bool,
}

/// For each lane, the address of a texel, and whether that is the one that it asked for.
#[derive(Clone, Copy, Default)]
struct Texels {
    addresses: Lanes<usize>,
    inside: Lanes<bool>,
}

/// For each lane, the corners of a quad and their weights.
#[derive(Clone, Copy, Default)]
struct Quads {
    texels: [Texels; 4],
    weights: [Lanes<i32>; 4],
}

impl<'a> Batch<'a> {
    pub fn new(texture: &'a Texture, geometry: Geometry, lookup: &Lookup) -> Option<Batch<'a>> {
        let (Format::Plain(channel, _), &[level]) =
            (texture.image.format, &texture.image.levels[..])
        else {
            return None;
        };
        let sampler = &texture.sampler;
        let suits = (lookup.lod == Lod::Base && lookup.gather.is_none() && !lookup.gives_halves())
            && (!geometry.cube && texture.image.shape.suits(geometry, lookup.indexed))
            && (sampler.filter == Filter::Linear || sampler.level_filter == Filter::Point)
            && !level.size.contains(&0);
        suits.then_some(Batch { texture, level, channel, geometry, indexed: lookup.indexed })
    }

    /// Runs the lanes of `mask`, with the widest vectors that the CPU has. `place` holds the layer,
    /// if there is one, and the coordinates.
    pub fn run(&self, place: &[Row], results: &mut [Row], mask: u64) {
        #[cfg(target_arch = "x86_64")]
        {
            #[target_feature(enable = "avx2")]
            fn with_avx2(batch: &Batch, place: &[Row], results: &mut [Row], mask: u64) {
                batch.run_inline(place, results, mask);
            }
            #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl")]
            fn with_avx512(batch: &Batch, place: &[Row], results: &mut [Row], mask: u64) {
                batch.run_inline(place, results, mask);
            }
            // Every CPU with this part of AVX-512 has the others.
            if is_x86_feature_detected!("avx512vl") {
                // SAFETY: the test above found AVX-512 VL, and so the rest.
                return unsafe { with_avx512(self, place, results, mask) };
            } else if is_x86_feature_detected!("avx2") {
                // SAFETY: the test above found AVX2.
                return unsafe { with_avx2(self, place, results, mask) };
            }
        }
        self.run_inline(place, results, mask);
    }

    #[inline(always)]
    fn run_inline(&self, place: &[Row], results: &mut [Row], mask: u64) {
        let (layer, coordinates) = place.split_at(self.geometry.layered.into());
        for chunk in (0..u64::BITS as usize / LANES).filter(|chunk| mask >> (chunk * LANES) != 0) {
            let mask = (mask >> (chunk * LANES)) as u16;
            let read = {
                #[inline(always)]
                |row: Option<&Row>| match row {
                    Some(row) => each(|lane| row.as_chunks::<LANES>().0[chunk][lane] as u32),
                    None => [0; LANES],
                }
            };
            let at = [
                read(coordinates.first()),
                read(coordinates.get(1)),
                read(coordinates.get(2).or(layer.first())),
            ];
            let mut write = {
                #[inline(always)]
                |channel: usize, values: Lanes<u32>| {
                    results[channel].as_chunks_mut().0[chunk] = each(|lane| values[lane].into());
                }
            };
            let channels = self.texture.image.format.channels();
            if self.indexed || self.texture.sampler.filter == Filter::Point {
                let texels = self.nearest(&at, mask);
                for channel in 0..channels {
                    write(channel, self.values(&texels, channel));
                }
            } else if self.texture.image.shape == Shape::Volume {
                let quads = self.quads::<2>(&at, mask);
                for channel in 0..channels {
                    write(channel, self.blend(&quads, channel));
                }
            } else {
                let quads = self.quads::<1>(&at, mask);
                for channel in 0..channels {
                    write(channel, self.blend(&quads, channel));
                }
            }
            for channel in channels..4 {
                write(channel, [0; LANES]);
            }
        }
    }

    #[inline(always)]
    fn axis(&self, axis: usize) -> Axis {
        Axis::new(&self.level, axis, &self.texture.sampler)
    }

    #[inline(always)]
    fn layers(&self, layers: &Lanes<u32>) -> Lanes<i32> {
        each(|lane| layers[lane].min(self.level.size[2] - 1) as i32)
    }

    #[inline(always)]
    fn nearest(&self, at: &[Lanes<u32>; 3], mask: u16) -> Texels {
        let mut indices = [[0; LANES]; 3];
        for (index, (indices, at)) in indices.iter_mut().zip(at).enumerate() {
            let axis = self.axis(index);
            *indices = match index {
                _ if self.indexed => each(|lane| at[lane] as i32),
                2 if self.texture.image.shape != Shape::Volume => self.layers(at),
                _ => each(
                    #[inline(always)]
                    |lane| axis.nearest(axis.position(f32::from_bits(at[lane]))),
                ),
            };
        }
        self.locate([&indices[0], &indices[1], &indices[2]], mask)
    }

    /// The two texels of each lane's span, and its weight.
    #[inline(always)]
    fn spans(&self, axis: usize, at: &Lanes<u32>) -> ([Lanes<i32>; 2], Lanes<i32>) {
        let axis = self.axis(axis);
        let (mut first, mut second, mut weights) = ([0; LANES], [0; LANES], [0; LANES]);
        for lane in 0..LANES {
            let Span { texels, weight } = axis.blended(axis.position(f32::from_bits(at[lane])));
            ([first[lane], second[lane]], weights[lane]) = (texels, weight);
        }
        ([first, second], weights)
    }

    /// The one quad of a plane, or the two of a volume.
    #[inline(always)]
    fn quads<const N: usize>(&self, at: &[Lanes<u32>; 3], mask: u16) -> [Quads; N] {
        let ((x, along_x), (y, along_y)) = (self.spans(0, &at[0]), self.spans(1, &at[1]));
        let (z, along_z) =
            if N == 1 { ([self.layers(&at[2]); 2], [0; LANES]) } else { self.spans(2, &at[2]) };
        let mut quads = [Quads::default(); N];
        for (side, Quads { texels, weights: [a, b, c, d] }) in quads.iter_mut().enumerate() {
            for (corner, texels) in texels.iter_mut().enumerate() {
                *texels = self.locate([&x[corner % 2], &y[corner / 2], &z[side]], mask);
            }
            for lane in 0..LANES {
                let weight = filter::share(ONE, along_z[lane])[side];
                [a[lane], b[lane], c[lane], d[lane]] =
                    filter::quad_weights(weight, along_x[lane], along_y[lane]);
            }
        }
        quads
    }

    /// A lane that is idle, or is outside the level, gets the first texel's address.
    #[inline(always)]
    fn locate(&self, [x, y, z]: [&Lanes<i32>; 3], mask: u16) -> Texels {
        let (level, size) = (&self.level, self.texture.image.format.size());
        let inside = each(|lane| (mask >> lane & 1 != 0) & level.has([x[lane], y[lane], z[lane]]));
        let addresses = each(|lane| {
            let kept = |index: &Lanes<i32>| if inside[lane] { index[lane] as u32 } else { 0 };
            level.row(kept(y), kept(z)) + kept(x) as usize * size
        });
        Texels { addresses, inside }
    }

    /// Loads one channel, from the border where a lane is outside.
    #[inline(always)]
    fn load(&self, texels: &Texels, channel: usize) -> Lanes<u32> {
        #[inline(always)]
        fn read<T: Into<i64>>(texels: &Texels, channel: usize) -> Lanes<u32> {
            let place = |lane: usize| (texels.addresses[lane] as *const T).wrapping_add(channel);
            // SAFETY: `locate` gives texels of the level, which `Image::new` was promised.
            each(|lane| unsafe { place(lane).read_unaligned() }.into() as u32)
        }
        let bits = match self.channel {
            Channel::U8 => read::<u8>(texels, channel),
            Channel::S8 => read::<i8>(texels, channel),
            Channel::U16 | Channel::F16 => read::<u16>(texels, channel),
            Channel::S16 => read::<i16>(texels, channel),
            Channel::U32 | Channel::S32 | Channel::F32 => read::<u32>(texels, channel),
        };
        let border = if self.indexed { 0 } else { self.texture.border[channel] };
        each(|lane| if texels.inside[lane] { bits[lane] } else { border })
    }

    #[inline(always)]
    fn values(&self, texels: &Texels, channel: usize) -> Lanes<u32> {
        let bits = self.load(texels, channel);
        for_number(
            self.texture.numbers[channel],
            #[inline(always)]
            |number, lane| number.value(bits[lane]),
        )
    }

    #[inline(always)]
    fn blend<const N: usize>(&self, quads: &[Quads; N], channel: usize) -> Lanes<u32> {
        let mut bits = [[[0; LANES]; 4]; N];
        for (index, bits) in bits.as_flattened_mut().iter_mut().enumerate() {
            *bits = self.load(&quads[index / 4].texels[index % 4], channel);
        }
        for_number(
            self.texture.numbers[channel],
            #[inline(always)]
            |number, lane| {
                let mut own = [Quad::default(); N];
                for (side, own) in own.iter_mut().enumerate() {
                    let ([a, b, c, d], [p, q, r, s]) = (&bits[side], &quads[side].weights);
                    own.texels = [a[lane], b[lane], c[lane], d[lane]];
                    own.weights = [p[lane], q[lane], r[lane], s[lane]];
                }
                filter::blend(&own, number)
            },
        )
    }
}

/// Finds each lane's value, in a loop of its own for each common kind of number.
#[inline(always)]
fn for_number(number: Number, value: impl Fn(Number, usize) -> u32) -> Lanes<u32> {
    let all = {
        #[inline(always)]
        |number| {
            each(
                #[inline(always)]
                |lane| value(number, lane),
            )
        }
    };
    match number {
        Number::Integer | Number::Float => all(Number::Float),
        Number::Half => all(Number::Half),
        Number::Unorm(0xff) => all(Number::Unorm(0xff)),
        Number::Unorm(0xffff) => all(Number::Unorm(0xffff)),
        _ => all(number),
    }
}
