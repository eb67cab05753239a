//! ELF files: cubins, which may carry their PTX for a debugger, and programs, which hold fatbins.

use std::borrow::Cow;

use object::LittleEndian as LE;
use object::elf::{FileHeader64, SectionHeader64};
use object::read::elf::{FileHeader, SectionHeader};

use super::{LoadError, Result, corrupt, text};

pub(super) const MAGIC: [u8; 4] = object::elf::ELFMAG;

/// `e_machine` for NVIDIA's GPUs.
const EM_CUDA: u16 = 190;

/// The start of the name of each section that holds PTX, with NUL for newline.
const PTX_SECTION: &[u8] = b".nv_debug_ptx_txt";

type Header = FileHeader64<LE>;

/// The bytes at an address where `object` can read headers in place.
fn aligned(bytes: &[u8]) -> Cow<'_, [u8]> {
    if bytes.as_ptr().cast::<u64>().is_aligned() { bytes.into() } else { bytes.to_vec().into() }
}

pub(super) fn is_cubin(file: &[u8]) -> bool {
    file.get(18..20) == Some(&EM_CUDA.to_le_bytes())
}

/// The size of a file, which is where its last table or section ends.
pub(super) fn length<'a>(prefix: impl Fn(usize) -> &'a [u8]) -> Result<usize> {
    let end = |offset: u64, size: u64| {
        let end = u32::try_from(offset.saturating_add(size));
        end.map(|end| end as usize).map_err(|_| corrupt("an ELF header gives an impossible size"))
    };
    let start = aligned(prefix(size_of::<Header>()));
    let header = Header::parse(&*start).map_err(corrupt)?;
    let table_size = u64::from(header.e_shnum(LE)) * size_of::<SectionHeader64<LE>>() as u64;
    let mut length = end(header.e_shoff(LE), table_size)?.max(size_of::<Header>());
    let file = aligned(prefix(length));
    for section in header.section_headers(LE, &*file).map_err(corrupt)? {
        // Only the sections that Rouge reads count: NVIDIA's own kinds may take no room.
        if matches!(section.sh_type(LE), object::elf::SHT_PROGBITS | object::elf::SHT_STRTAB) {
            length = length.max(end(section.sh_offset(LE), section.sh_size(LE))?);
        }
    }
    Ok(length)
}

/// The contents of the sections whose names are wanted.
fn sections(file: &[u8], wanted: impl Fn(&[u8]) -> bool) -> object::Result<Vec<Vec<u8>>> {
    let file = &*aligned(file);
    let table = Header::parse(file)?.sections(LE, file)?;
    let (mut found, mut total) = (Vec::new(), 0);
    for section in table.iter() {
        // Sections that overlap could otherwise be copied without end.
        if wanted(table.section_name(LE, section)?) && total <= file.len() {
            let data = section.data(LE, file)?;
            total += data.len();
            found.push(data.to_vec());
        }
    }
    Ok(found)
}

/// The contents of a section, which are empty if it is missing.
pub(super) fn section(file: &[u8], name: &str) -> Result<Vec<u8>> {
    Ok(sections(file, |found| found == name.as_bytes()).map_err(corrupt)?.concat())
}

/// Whether a cubin has any function's code.
pub(super) fn has_code(cubin: &[u8]) -> bool {
    !sections(cubin, |name| name.starts_with(b".text.")).is_ok_and(|found| found.is_empty())
}

/// The texts that a cubin was made from, if it was built with line information.
pub(super) fn ptx(cubin: &[u8]) -> Result<Vec<String>> {
    let mut sections = sections(cubin, |name| name.starts_with(PTX_SECTION)).map_err(corrupt)?;
    if !is_cubin(cubin) {
        return Err(LoadError::Unrecognized);
    }
    if sections.is_empty() {
        return Err(LoadError::NoPtx);
    }
    sections.iter_mut().flatten().filter(|byte| **byte == 0).for_each(|byte| *byte = b'\n');
    Ok(sections.iter().flat_map(|section| split_texts(section)).collect())
}

/// The texts in a section. A linker joins sections of one name, as inputs' can be.
fn split_texts(section: &[u8]) -> Vec<String> {
    let later_headers = memchr::memmem::find_iter(section, b"\n.version ");
    let is_later = |&at: &usize| !section[..at].trim_ascii_start().is_empty();
    let cuts: Vec<_> = [0].into_iter().chain(later_headers.filter(is_later)).collect();
    let ends = cuts[1..].iter().copied().chain([section.len()]);
    cuts.iter().zip(ends).map(|(&start, end)| text(&section[start..end])).collect()
}
