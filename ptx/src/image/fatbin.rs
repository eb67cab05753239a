//! Fatbins: a header, then entries that each hold PTX or machine code for one architecture.
//!
//! All fields are little-endian. Every size is checked against the bytes that are there.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::io::Read;

use super::budget::Budget;
use super::error::{LoadError, Result, corrupt};
use super::target::{Suffix, Target};
use super::{elf, lines};

pub(super) const MAGIC: [u8; 4] = 0xBA55_ED50_u32.to_le_bytes();
pub(super) const HEADER_SIZE: usize = 16;

/// LZ4 cannot shrink anything by more than this factor.
const MAX_LZ4_RATIO: usize = 255;

const KIND_PTX: usize = 1;
const KIND_CUBIN: usize = 2;
const FLAG_LZ4: usize = 0x2000;
const FLAG_ZSTD: usize = 0x8000;
const FLAG_ARCHITECTURE: usize = 0x10_0000;
const FLAG_FAMILY: usize = 0x20_0000;

struct Entry<'a> {
    kind: usize,
    sm: u32,
    flags: usize,
    packed_size: usize,
    unpacked_size: usize,
    /// With its padding.
    payload: Cow<'a, [u8]>,
}

fn truncated() -> LoadError {
    corrupt("a fatbin is cut short")
}

fn field(bytes: &[u8], offset: usize, size: usize) -> Result<usize> {
    let bytes = bytes.get(offset..offset + size).ok_or_else(truncated)?;
    Ok(bytes.iter().rev().fold(0, |value, &byte| value << 8 | usize::from(byte)))
}

/// The size of a whole fatbin, from its header.
pub(super) fn length(header: &[u8]) -> Result<usize> {
    let (header_size, entries_size) = (field(header, 6, 2)?, field(header, 8, 8)?);
    if header_size < HEADER_SIZE || entries_size > u32::MAX as usize {
        return Err(corrupt("a fatbin's header gives an impossible size"));
    }
    Ok(header_size + entries_size)
}

/// The fatbins that lie one after another, with padding, in a section.
pub(super) fn split(mut section: &[u8]) -> Result<Vec<&[u8]>> {
    let mut fatbins = Vec::new();
    while let Some(start) = memchr::memmem::find(section, &MAGIC) {
        let rest = &section[start..];
        let (fatbin, after) = rest.split_at_checked(length(rest)?).ok_or_else(truncated)?;
        fatbins.push(fatbin);
        section = after;
    }
    Ok(fatbins)
}

/// The PTX of the code that a GPU of capability `sm` would run, or else the nearest to it.
pub(super) fn ptx(fatbin: &[u8], sm: u32, budget: &mut Budget) -> Result<Vec<String>> {
    let entries = by_preference(entries(fatbin)?, sm);
    let has_text = entries.iter().any(|entry| entry.kind == KIND_PTX);
    let mut tries_cubins = true;
    for entry in &entries {
        match entry.kind {
            KIND_PTX => return entry.text(budget),
            KIND_CUBIN if tries_cubins => {
                let cubin = entry.unpack(budget)?;
                match elf::ptx(&cubin, budget) {
                    // A cubin's copy has lost its `.loc` and `.file` lines, so the original is
                    // better.
                    Ok(texts) => {
                        let target =
                            (texts.len() == 1).then(|| Target::of_text(texts[0].as_bytes()));
                        let is_original =
                            |it: &&Entry| it.kind == KIND_PTX && Some(it.target()) == target;
                        let original = entries.iter().find(is_original);
                        return match original {
                            Some(entry) => entry.text(budget),
                            None => lines::restore(&cubin, texts, budget),
                        };
                    }
                    // nvcc builds all with the same flags, so the others are not worth unpacking.
                    Err(LoadError::NoPtx) => tries_cubins = !has_text,
                    Err(error @ LoadError::TooLarge(_)) => return Err(error),
                    Err(_) => {}
                }
            }
            _ => {}
        }
    }
    Err(LoadError::NoPtx)
}

/// The cubin that a GPU would take, still packed.
pub(super) fn taken_cubin(fatbin: &[u8], sm: u32) -> Option<Packed> {
    let cubins = entries_for(fatbin, sm).into_iter().filter(|it| it.kind == KIND_CUBIN);
    let entry = cubins.max_by_key(|it| (it.sm, it.has_suffix()))?;
    Some(Packed(Entry { payload: entry.payload.into_owned().into(), ..entry }))
}

/// A copy of an entry.
pub(super) struct Packed(Entry<'static>);

impl Packed {
    pub fn unpack(&self) -> Result<Cow<'_, [u8]>> {
        self.0.unpack(&mut Budget::new(self.0.payload.len()))
    }
}

/// A driver takes the newest cubin that the GPU runs, and else the newest PTX; of two, the one with
/// a suffix. A cubin that does not carry its PTX was made from the newest that is no newer than it.
fn by_preference(mut entries: Vec<Entry>, sm: u32) -> Vec<Entry> {
    let cubins = entries.iter().filter(|entry| entry.kind == KIND_CUBIN && entry.runs_on(sm));
    let taken = cubins.map(|cubin| (cubin.sm, cubin.has_suffix())).max();
    let (newest, wants_suffix) = taken.unwrap_or((sm, true));
    entries.sort_by_key(|entry| {
        let runs = entry.runs_on(sm);
        let is_taken = runs && entry.kind == KIND_CUBIN && entry.sm == newest;
        let merits = Reverse((is_taken, runs, entry.sm <= newest, entry.sm <= sm));
        let has_wrong_suffix = entry.has_suffix() != (wants_suffix && runs);
        (merits, entry.sm.abs_diff(sm), has_wrong_suffix, entry.kind != KIND_PTX)
    });
    entries
}

/// Whether it has PTX for a GPU, and nothing else that the GPU might take.
pub(super) fn needs_compiling(fatbin: &[u8], sm: u32) -> bool {
    let entries = entries_for(fatbin, sm);
    !entries.is_empty() && entries.iter().all(|entry| entry.kind == KIND_PTX)
}

/// Whether it has PTX apart from any that its cubins carry.
pub(super) fn has_ptx(fatbin: &[u8]) -> bool {
    entries(fatbin).is_ok_and(|entries| entries.iter().any(|entry| entry.kind == KIND_PTX))
}

/// Whether it has nothing that a GPU might take.
pub(super) fn has_nothing_for(fatbin: &[u8], sm: u32) -> bool {
    entries_for(fatbin, sm).is_empty()
}

fn entries_for(fatbin: &[u8], sm: u32) -> Vec<Entry<'_>> {
    let mut entries = entries(fatbin).unwrap_or_default();
    entries.retain(|entry| entry.runs_on(sm));
    entries
}

/// Whether this holds no code at all, as the one that nvcc links into every program does.
pub(super) fn is_stub(fatbin: &[u8], budget: &mut Budget) -> bool {
    let is_empty = |entry: &Entry| {
        entry.kind == KIND_CUBIN && entry.unpack(budget).is_ok_and(|cubin| !elf::has_code(&cubin))
    };
    entries(fatbin).is_ok_and(|entries| entries.iter().all(is_empty))
}

fn entries(fatbin: &[u8]) -> Result<Vec<Entry<'_>>> {
    let mut rest = fatbin.get(field(fatbin, 6, 2)?..length(fatbin)?).ok_or_else(truncated)?;
    let mut entries = Vec::new();
    while !rest.is_empty() {
        let (header, body) = rest.split_at_checked(field(rest, 4, 4)?).ok_or_else(truncated)?;
        let (payload, after) = body.split_at_checked(field(header, 8, 8)?).ok_or_else(truncated)?;
        entries.push(Entry {
            kind: field(header, 0, 2)?,
            packed_size: field(header, 0x10, 4)?,
            sm: field(header, 0x1c, 4)? as u32,
            flags: field(header, 0x28, 8)?,
            unpacked_size: field(header, 0x38, 8).unwrap_or(0),
            payload: payload.into(),
        });
        rest = after;
    }
    Ok(entries)
}

impl Entry<'_> {
    fn target(&self) -> Target {
        let suffix = match self.flags {
            flags if flags & FLAG_ARCHITECTURE != 0 => Suffix::Architecture,
            flags if flags & FLAG_FAMILY != 0 => Suffix::Family,
            _ => Suffix::None,
        };
        Target { sm: self.sm, suffix, is_machine_code: self.kind == KIND_CUBIN }
    }

    fn has_suffix(&self) -> bool {
        self.target().suffix != Suffix::None
    }

    fn runs_on(&self, sm: u32) -> bool {
        self.target().runs_on(sm)
    }

    fn text(&self, budget: &mut Budget) -> Result<Vec<String>> {
        Ok(vec![self.unpack(budget).and_then(|text| budget.text(&text))?])
    }

    fn unpack(&self, budget: &mut Budget) -> Result<Cow<'_, [u8]>> {
        if self.flags & (FLAG_LZ4 | FLAG_ZSTD) == 0 {
            return Ok(Cow::Borrowed(&self.payload));
        }
        let packed = self.payload.get(..self.packed_size).ok_or_else(truncated)?;
        let is_lz4 = self.flags & FLAG_ZSTD == 0;
        let size = self.unpacked_size;
        if is_lz4 && size > packed.len() * MAX_LZ4_RATIO {
            return Err(corrupt("a fatbin's entry claims an impossible size"));
        }
        budget.expand(size)?;
        let unpacked = if is_lz4 {
            lz4_flex::block::decompress(packed, size).map_err(|e| corrupt(format!("LZ4: {e}")))?
        } else {
            unzstd(packed, size).map_err(|e| corrupt(format!("zstd: {e}")))?
        };
        if unpacked.len() > size {
            return Err(corrupt("a fatbin's entry is larger than it claims"));
        }
        Ok(unpacked.into())
    }
}

/// Unpacks a frame, growing the output as it comes, up to one byte past `size`.
fn unzstd(packed: &[u8], size: usize) -> std::io::Result<Vec<u8>> {
    let mut unpacked = Vec::new();
    let decoder = zstd::Decoder::with_buffer(packed)?.single_frame();
    decoder.take(size as u64 + 1).read_to_end(&mut unpacked)?;
    Ok(unpacked)
}
