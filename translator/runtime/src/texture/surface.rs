//! One thread's access to a surface: `suld`, `sust` and `sured`.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use rouge_ir::intrinsic::texture::{Access, Operation, Outside, Reduction};
use rouge_ptx::Type;

use super::format::Number;
use super::{Channel, Format, Texture};
use crate::{Fault, FaultKind};

impl Texture {
    /// Loads `values`, stores them or reduces with them, at `[x, y, slice]`.
    pub(super) fn access(
        &self,
        access: &Access,
        at: [i32; 3],
        values: &mut [u64],
    ) -> Result<(), Fault> {
        let Some(address) = self.locate(access, at)? else {
            values.fill(0);
            return Ok(());
        };
        let (size, count) = match access.operation {
            Operation::Store if access.formatted => self.encode(values),
            _ => (access.ty.size() as usize, access.count),
        };
        for (index, value) in values[..count].iter_mut().enumerate() {
            let (place, bytes) = ((address + index * size) as *mut u8, (&raw mut *value).cast());
            // SAFETY: `locate` keeps the access within the image, which the caller of `Image::new`
            // vouches for, and aligns a reduction. A value has 8 bytes, lowest first.
            unsafe {
                match access.operation {
                    Operation::Load => place.copy_to_nonoverlapping(bytes, size),
                    Operation::Store => place.copy_from_nonoverlapping(bytes, size),
                    Operation::Reduce(how) => {
                        reduce(place, size, how, self.is_signed(access), *value)
                    }
                }
            }
        }
        Ok(())
    }

    /// The address of an access, unless it is to be dropped.
    fn locate(&self, access: &Access, at: [i32; 3]) -> Result<Option<usize>, Fault> {
        let (level, format) = (&self.image.levels[0], self.image.format);
        let size = match access.operation {
            Operation::Store if access.formatted => format.size(),
            _ => access.ty.size() as usize * access.count,
        };
        let [x, y, z] = at.map(i64::from);
        let is_atomic = matches!(access.operation, Operation::Reduce(_));
        if (!access.formatted && x % size as i64 != 0) || (is_atomic && level.pitch % size != 0) {
            let message =
                format!("a surface access of {size} bytes at ({x}, {y}, {z}) is misaligned");
            return Err(Fault::new(FaultKind::MisalignedAddress, message));
        }
        let [width, height] = [0, 1].map(|axis| level.size[axis].div_ceil(format.span()) as usize);
        let limits = [width * format.size() / size, height, level.size[2] as usize];
        let wanted = [if access.formatted { x } else { x / size as i64 }, y, z];
        let nearest = [0, 1, 2].map(|axis| wanted[axis].min(limits[axis] as i64 - 1).max(0));
        let address = level.row(nearest[1] as u32, nearest[2] as u32) + nearest[0] as usize * size;
        match access.outside {
            _ if nearest == wanted && limits[0] > 0 => Ok(Some(address)),
            Outside::Clamp if limits[0] > 0 => Ok(Some(address)),
            Outside::Clamp | Outside::Zero => Ok(None),
            Outside::Trap => {
                let message = format!("({x}, {y}, {z}) is outside its surface");
                Err(Fault::new(FaultKind::IllegalAddress, message))
            }
        }
    }

    /// Converts four 32-bit values to the surface's format, and says what size and how many they
    /// are.
    fn encode(&self, values: &mut [u64]) -> (usize, usize) {
        for (value, number) in values.iter_mut().zip(self.numbers) {
            *value = match (self.image.format, number) {
                (Format::Plain(channel, _), Number::Integer) => saturate(*value as u32, channel),
                _ => number.encode(f32::from_bits(*value as u32)).into(),
            };
        }
        match self.image.format {
            Format::Plain(channel, count) => (channel.size(), count.into()),
            Format::Packed1010102 => {
                values[0] = values.iter().rev().fold(0, |word, channel| word << 10 | channel);
                (4, 1)
            }
            Format::Compressed(_) => (0, 0),
        }
    }

    fn is_signed(&self, access: &Access) -> bool {
        match access.formatted {
            true => matches!(self.image.format, Format::Plain(Channel::S32, _)),
            false => matches!(access.ty, Type::S32 | Type::S64),
        }
    }
}

fn saturate(bits: u32, channel: Channel) -> u64 {
    let signed = |least: i32, most: i32| bits.cast_signed().clamp(least, most).cast_unsigned();
    u64::from(match channel {
        Channel::U8 => bits.min(u8::MAX.into()),
        Channel::U16 => bits.min(u16::MAX.into()),
        Channel::S8 => signed(i8::MIN.into(), i8::MAX.into()),
        Channel::S16 => signed(i16::MIN.into(), i16::MAX.into()),
        _ => bits,
    })
}

/// # Safety
/// The `size` bytes at the address, which are 4 or 8, must be aligned and
/// [valid or trapped](crate#kernel-addresses).
unsafe fn reduce(address: *mut u8, size: usize, how: Reduction, signed: bool, value: u64) {
    // Flipping the sign makes signed numbers sort as unsigned ones do.
    let flip = u64::from(signed) << (8 * size - 1);
    let combine = |old: u64| match how {
        Reduction::Add => old.wrapping_add(value),
        Reduction::Min => (old ^ flip).min(value ^ flip) ^ flip,
        Reduction::Max => (old ^ flip).max(value ^ flip) ^ flip,
        Reduction::And => old & value,
        Reduction::Or => old | value,
    };
    // SAFETY: the caller vouches for `size` aligned bytes, and each arm uses that many.
    unsafe {
        if size == 4 {
            let word = AtomicU32::from_ptr(address.cast());
            word.update(Relaxed, Relaxed, |old| combine(old.into()) as u32);
        } else {
            AtomicU64::from_ptr(address.cast()).update(Relaxed, Relaxed, combine);
        }
    }
}
