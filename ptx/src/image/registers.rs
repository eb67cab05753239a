//! How many registers each kernel takes, by the metadata of the cubin that a GPU would run.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use super::fatbin::{self, Packed};
use super::{Kind, Target, elf};

/// A record of `.nv.info` has a format and an attribute. In this format a size follows, and then
/// that many bytes. The others have four bytes in all.
const SIZED: u8 = 4;
/// Its bytes are the index of a function's symbol, and the count.
const REGISTER_COUNT: u8 = 0x2f;
const SYMBOL_SIZE: usize = 24;

type Counts = BTreeMap<Box<[u8]>, u32>;

/// The counts of one image's kernels.
#[derive(Default)]
pub struct Registers {
    /// It is unpacked only if a count is asked for.
    cubin: Option<Packed>,
    counts: OnceLock<Counts>,
}

impl Registers {
    /// Those on a GPU of this compute capability. There are none if it would compile the PTX.
    pub fn of(image: &[u8], sm: u32) -> Registers {
        match Kind::of(image) {
            Kind::Fatbin => Registers { cubin: fatbin::taken_cubin(image, sm), ..Self::default() },
            Kind::Cubin if Target::of_cubin(image).runs_on(sm) => {
                Registers { cubin: None, counts: counts(image).unwrap_or_default().into() }
            }
            _ => Registers::default(),
        }
    }

    /// For each thread of a kernel, if that is known.
    pub fn count(&self, kernel: &[u8]) -> Option<u32> {
        let read = || counts(&self.cubin.as_ref()?.unpack().ok()?);
        self.counts.get_or_init(|| read().unwrap_or_default()).get(kernel).copied()
    }
}

fn counts(cubin: &[u8]) -> Option<Counts> {
    let [info, symbols, names] =
        [".nv.info", ".symtab", ".strtab"].map(|it| elf::section(cubin, it).ok());
    let (info, symbols, names, mut counts) = (info?, symbols?, names?, Counts::new());
    let word = |bytes: &[u8], at: usize| Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?));
    // Any number of records can lead to one long name.
    let (mut rest, mut budget) = (&info[..], names.len());
    while let Some((&[format, attribute, low, high], after)) = rest.split_first_chunk() {
        let size = if format == SIZED { u16::from_le_bytes([low, high]) } else { 0 };
        let body;
        (body, rest) = after.split_at_checked(size.into())?;
        if attribute == REGISTER_COUNT {
            let name =
                names.get(word(&symbols, word(body, 0)? as usize * SYMBOL_SIZE)? as usize..)?;
            let name = &name[..memchr::memchr(0, name)?];
            budget = budget.checked_sub(name.len())?;
            counts.insert(name.into(), word(body, 4)?.clamp(1, 255));
        }
    }
    Some(counts)
}
