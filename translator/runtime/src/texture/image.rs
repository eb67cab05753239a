//! Memory, seen as texels. Every access is checked against the size of its level.

use std::slice;

use rouge_ir::intrinsic::texture::Geometry;

use super::{Format, Texel};

/// Which lookups an image answers. To any other it reads as zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// Linear memory, which takes only an integer index.
    Buffer,
    /// Layers of one row each.
    Rows,
    /// One or more layers of two dimensions. To a texture, a one-dimensional array is one too.
    Planes,
    Volume,
    /// One or more sets of six layers.
    Cubes,
}

/// The flags that an image was created with. They count even with one layer or one level.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traits {
    pub layered: bool,
    pub mipmapped: bool,
}

/// One level of detail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Level {
    pub address: u64,
    /// The width and the height in texels, and the depth or the number of layers.
    pub size: [u32; 3],
    /// The bytes from one row of elements to the next.
    pub pitch: usize,
    /// The bytes from one slice or layer to the next.
    pub slice_pitch: usize,
}

#[derive(Clone, Debug)]
pub struct Image {
    pub(super) format: Format,
    pub(super) shape: Shape,
    pub(super) traits: Traits,
    /// Never empty.
    pub(super) levels: Vec<Level>,
}

impl Image {
    /// # Safety
    /// Each level's memory must be [valid or trapped](crate#kernel-addresses) for as long as a
    /// kernel can use the image. The safe code that reads and writes texels relies on that.
    ///
    /// # Panics
    /// If there is no level.
    pub unsafe fn new(format: Format, shape: Shape, traits: Traits, levels: Vec<Level>) -> Image {
        assert!(!levels.is_empty(), "an image has a level");
        Image { format, shape, traits, levels }
    }

    /// Loads a texel of one of this image's levels, if it has one there.
    #[inline(always)]
    pub(super) fn texel(&self, level: &Level, at: [i32; 3]) -> Option<Texel> {
        let [x, y, z] = at.map(i32::cast_unsigned);
        if !level.has(at) {
            return None;
        }
        let (size, shift) = (self.format.size(), self.format.span().ilog2());
        let address = level.row(y >> shift, z) + (x >> shift) as usize * size;
        // SAFETY: `has` keeps the element in the level, which the caller of `Image::new` vouches
        // for.
        let element = unsafe { slice::from_raw_parts(address as *const u8, size) };
        Some(self.format.load(element, x, y))
    }
}

impl Level {
    #[inline(always)]
    pub(super) fn has(&self, [x, y, z]: [i32; 3]) -> bool {
        ((x as u32) < self.size[0]) & ((y as u32) < self.size[1]) & ((z as u32) < self.size[2])
    }

    /// The address of a row of elements.
    #[inline(always)]
    pub(super) fn row(&self, y: u32, z: u32) -> usize {
        self.address as usize + z as usize * self.slice_pitch + y as usize * self.pitch
    }
}

impl Shape {
    /// Whether a lookup with that geometry finds anything in an image of this shape.
    pub(super) fn suits(self, geometry: Geometry, indexed: bool) -> bool {
        match (geometry.dimensions, geometry.layered) {
            _ if geometry.cube => self == Shape::Cubes,
            (1, false) if indexed => matches!(self, Shape::Buffer | Shape::Rows),
            (1, true) => self == Shape::Rows,
            (1 | 2, _) => self == Shape::Planes,
            _ => self == Shape::Volume,
        }
    }

    /// The same for a surface, which accepts more shapes.
    pub(super) fn suits_surface(self, geometry: Geometry) -> bool {
        match geometry.dimensions {
            1 => self == Shape::Rows,
            2 => self != Shape::Rows,
            _ => self == Shape::Volume,
        }
    }
}
