//! ELF files: cubins, which may carry their PTX for a debugger, and programs, which hold fatbins.

use std::borrow::Cow;

use object::LittleEndian as LE;
use object::elf::{FileHeader64, SectionHeader64};
use object::read::elf::{FileHeader, SectionHeader};

use super::budget::Budget;
use super::error::{LoadError, Result, corrupt};

pub(super) const MAGIC: [u8; 4] = object::elf::ELFMAG;

/// `e_machine` for NVIDIA's GPUs.
const EM_CUDA: u16 = 190;

/// The start of the name of each section that holds PTX, with NUL for newline.
const PTX_SECTION: &str = ".nv_debug_ptx_txt";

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

/// The contents of the sections whose names start with `prefix`.
pub(super) fn sections<'a>(file: &'a [u8], prefix: &str) -> Result<Vec<&'a [u8]>> {
    let copy = &*aligned(file);
    let header = Header::parse(copy).map_err(corrupt)?;
    let table = header.section_headers(LE, copy).map_err(corrupt)?;
    if table.is_empty() {
        return Ok(Vec::new());
    }
    let names = table.get(header.shstrndx(LE, copy).map_err(corrupt)? as usize);
    let names = names.ok_or_else(|| corrupt("an ELF file's sections have no names"))?;
    let names = names.data(LE, file).map_err(corrupt)?;
    let (mut found, mut total) = (Vec::new(), 0);
    for section in table {
        // No name is followed to its end, which each of very many could put very far away.
        let name = names.get(section.sh_name(LE) as usize..).unwrap_or_default();
        if name.starts_with(prefix.as_bytes()) {
            let data = section.data(LE, file).map_err(corrupt)?;
            total += data.len();
            found.push(data);
        }
    }
    if total > file.len() { Err(corrupt("an ELF file's sections overlap")) } else { Ok(found) }
}

/// The contents of a section, which are empty if it is missing.
pub(super) fn section(file: &[u8], name: &str) -> Result<Vec<u8>> {
    Ok(sections(file, &format!("{name}\0"))?.concat())
}

/// The symbols that a section's relocations name, in the order of their places.
pub(super) fn relocated_symbols(file: &[u8], name: &str) -> Vec<u32> {
    let mut found = Vec::new();
    for (prefix, size) in [(".rel", 16), (".rela", 24)] {
        for entry in
            section(file, &format!("{prefix}{name}")).unwrap_or_default().chunks_exact(size)
        {
            let words = entry.as_chunks().0;
            let [place, info] = [0, 1].map(|at| u64::from_le_bytes(words[at]));
            found.push((place, (info >> 32) as u32));
        }
    }
    found.sort_unstable();
    found.into_iter().map(|(_, symbol)| symbol).collect()
}

/// Whether a cubin has any function's code.
pub(super) fn has_code(cubin: &[u8]) -> bool {
    !sections(cubin, ".text.").is_ok_and(|found| found.is_empty())
}

/// The texts that a cubin was made from, if it was built with line information.
pub(super) fn ptx(cubin: &[u8], budget: &mut Budget) -> Result<Vec<String>> {
    let sections = sections(cubin, PTX_SECTION)?;
    if !is_cubin(cubin) {
        return Err(LoadError::Unrecognized);
    }
    if sections.is_empty() {
        return Err(LoadError::NoPtx);
    }
    let mut texts = Vec::new();
    for section in sections {
        let lines =
            Vec::from_iter(section.iter().map(|&byte| if byte == 0 { b'\n' } else { byte }));
        // A linker joins sections of one name, as inputs' can be.
        let first = lines.len() - lines.trim_ascii_start().len();
        let later = memchr::memmem::find_iter(&lines, b"\n.version ").filter(|&at| at > first);
        let mut start = 0;
        for end in later.chain([lines.len()]) {
            texts.push(budget.text(&lines[start..end])?);
            start = end;
        }
    }
    Ok(texts)
}
