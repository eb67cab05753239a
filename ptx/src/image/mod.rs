//! Finds the PTX in whatever a program hands to the driver: text, a fatbin or a cubin.
//!
//! Machine code is never read. An image is of use only for the PTX that travels with it. Where
//! it has several texts, `sm` chooses: the compute capability of the device, as 80 for 8.0.

mod budget;
mod elf;
mod error;
mod fatbin;
mod lines;
mod producer;
mod registers;
mod target;

use std::io::{self, Read};

use object::archive;
use object::read::archive::ArchiveFile;

use self::budget::Budget;
pub use self::error::LoadError;
use self::error::{Result, corrupt};
pub use self::producer::explain_no_ptx;
pub use self::registers::Registers;
use self::target::Target;
use crate::{Module, limits, link, link_partial};

/// How far an image reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// This many bytes.
    Bytes(usize),
    /// To its first NUL: it is text.
    UntilNul,
}

/// Measures an image of which only the start is known. `prefix(n)` gives its first `n` bytes,
/// and is never asked for more than a sound image, or a string with its NUL, must have.
pub fn length<'a>(prefix: impl Fn(usize) -> &'a [u8]) -> Result<Extent> {
    let starts_with = |magic: &[u8]| (1..=magic.len()).all(|n| prefix(n) == &magic[..n]);
    if starts_with(&fatbin::MAGIC) {
        fatbin::length(prefix(fatbin::HEADER_SIZE)).map(Extent::Bytes)
    } else if starts_with(&elf::MAGIC) {
        elf::length(prefix).map(Extent::Bytes)
    } else {
        Ok(Extent::UntilNul)
    }
}

/// The form that an image has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// PTX and machine code for several architectures.
    Fatbin,
    /// Machine code.
    Cubin,
    /// Anything else is taken for PTX.
    Text,
}

impl Kind {
    /// The form that an image's first bytes show.
    pub fn of(image: &[u8]) -> Kind {
        match image.first_chunk() {
            Some(&fatbin::MAGIC) => Kind::Fatbin,
            Some(&elf::MAGIC) => Kind::Cubin,
            _ => Kind::Text,
        }
    }
}

/// Whether a GPU of this compute capability, 90 for 9.0, can run the image only from its PTX.
pub fn needs_compiling(image: &[u8], sm: u32) -> bool {
    match Kind::of(image) {
        Kind::Fatbin => fatbin::needs_compiling(image, sm),
        Kind::Cubin => false,
        Kind::Text => has_version(image),
    }
}

/// Whether such a GPU would take an image's machine code or its PTX.
pub fn runs_on(image: &[u8], sm: u32) -> bool {
    match Kind::of(image) {
        Kind::Fatbin => !fatbin::has_nothing_for(image, sm),
        Kind::Cubin => Target::of_cubin(image).runs_on(sm),
        Kind::Text => Target::of_text(image).runs_on(sm),
    }
}

/// The images in a file, if it has some and all of them are for GPUs after `sm`.
pub fn newer_than(file: &[u8], sm: u32) -> Option<Vec<&[u8]>> {
    let mut images = vec![file];
    if Kind::of(file) == Kind::Cubin && !elf::is_cubin(file) {
        let sections = [".nv_fatbin\0", "__nv_relfatbin\0"].map(|it| elf::sections(file, it));
        let sections = sections.into_iter().flatten().flatten();
        images = sections.flat_map(fatbin::split).flatten().collect();
    }
    // Only a small one is worth unpacking to see whether it is the linker's empty one.
    let budget = &mut Budget::new(file.len());
    images.retain(|image| image.len() > 1 << 16 || !fatbin::is_stub(image, budget));
    let is_newer = |image: &&[u8]| !(50..=sm).any(|older| runs_on(image, older));
    (!images.is_empty() && images.iter().all(is_newer)).then_some(images)
}

/// As [`needs_compiling`], for a `-rdc=true` program: what its device linker made, and the objects
/// that went in.
pub fn objects_need_compiling(linked: &[u8], objects: &[&[u8]], sm: u32) -> bool {
    fatbin::has_nothing_for(linked, sm) && objects.iter().any(|it| needs_compiling(it, sm))
}

/// Whether an image is a fatbin in which a GPU would find no PTX to compile.
pub fn is_fatbin_without_ptx(image: &[u8]) -> bool {
    Kind::of(image) == Kind::Fatbin && !fatbin::has_ptx(image)
}

/// Whether an object is NVIDIA's library for device-side launches, which linking leaves out.
pub fn is_device_runtime(object: &[u8]) -> bool {
    load(object, u32::MAX).is_ok_and(|module| link::is_device_runtime(&module))
}

/// Whether some bytes have the directive that every PTX text has.
pub fn has_version(bytes: &[u8]) -> bool {
    memchr::memmem::find(bytes, b".version").is_some()
}

/// Whether a file is neither an image of machine code nor an archive.
pub fn is_text(file: &[u8]) -> bool {
    Kind::of(file) == Kind::Text && !is_archive(file)
}

/// Whether a file is an `ar` archive.
pub fn is_archive(file: &[u8]) -> bool {
    file.starts_with(&archive::MAGIC)
}

/// Reads a file for [`load`] or [`load_file`]. Of a text, which a pipe or a device may never end,
/// it reads only enough to refuse it.
pub fn read(mut file: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.by_ref().take(archive::MAGIC.len() as u64).read_to_end(&mut bytes)?;
    if is_text(&bytes) {
        file.take((limits::TEXT_BYTES + 1 - bytes.len()) as u64).read_to_end(&mut bytes)?;
    } else {
        file.read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}

/// The PTX of an image: one text, or one for each input of a linked cubin.
pub fn extract(image: &[u8], sm: u32) -> Result<Vec<String>> {
    texts(image, sm, &mut Budget::new(image.len()))
}

/// The module in an image.
pub fn load(image: &[u8], sm: u32) -> Result<Module> {
    whole_program(image, sm, &mut Budget::new(image.len()))
}

/// The module that the objects of a `-rdc=true` program make. Those with no PTX are left out.
pub fn load_objects<'a>(objects: impl IntoIterator<Item = &'a [u8]>, sm: u32) -> Result<Module> {
    let objects = Vec::from_iter(objects);
    join(&objects, sm, &mut Budget::new(objects.iter().map(|object| object.len()).sum()))
}

/// Every module in a file: a program, a library, an object file or an archive, or else a single
/// image.
pub fn load_file(file: &[u8], sm: u32) -> Result<Vec<Result<Module>>> {
    let budget = &mut Budget::new(file.len());
    if !is_archive(file) {
        return modules(file, sm, budget);
    }
    let mut found = Vec::new();
    for member in ArchiveFile::parse(file).map_err(corrupt)?.members() {
        let member = member.map_err(corrupt)?;
        // Any number of members can share one long name, which is scanned for each.
        budget.expand(member.name().len())?;
        let member = member.data(file).map_err(corrupt)?;
        if Kind::of(member) == Kind::Text && !has_version(member) {
            continue;
        }
        match modules(member, sm, budget) {
            Err(LoadError::Unrecognized) => {}
            Err(LoadError::NoPtx) => found.push(Err(LoadError::NoPtx)),
            modules => found.extend(modules?),
        }
    }
    Ok(found)
}

fn modules(file: &[u8], sm: u32, budget: &mut Budget) -> Result<Vec<Result<Module>>> {
    if !file.starts_with(&elf::MAGIC) || elf::is_cubin(file) {
        return Ok(vec![Ok(whole_program(file, sm, budget)?)]);
    }
    let (whole, relocatable) =
        (elf::section(file, ".nv_fatbin")?, elf::section(file, "__nv_relfatbin")?);
    let mut modules = Vec::new();
    for image in fatbin::split(&whole)? {
        match whole_program(image, sm, budget) {
            // The device linker's output has no PTX of its own.
            Err(LoadError::NoPtx) if !relocatable.is_empty() || fatbin::is_stub(image, budget) => {}
            Err(error @ LoadError::TooLarge(_)) => return Err(error),
            module => modules.push(module),
        }
    }
    if !relocatable.is_empty() {
        modules.push(join(&fatbin::split(&relocatable)?, sm, budget));
    }
    Ok(modules)
}

fn texts(image: &[u8], sm: u32, budget: &mut Budget) -> Result<Vec<String>> {
    match Kind::of(image) {
        Kind::Fatbin => fatbin::ptx(image, sm, budget),
        Kind::Cubin => lines::restore(image, elf::ptx(image, budget)?, budget),
        Kind::Text if matches!(image, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) => Err(LoadError::Utf16),
        Kind::Text => {
            let text = budget.text(image)?;
            let is_binary = |byte: u8| byte.is_ascii_control() && !byte.is_ascii_whitespace();
            let is_junk = text.is_empty() || text.bytes().take(256).any(is_binary);
            if is_junk && !has_version(text.as_bytes()) {
                return Err(LoadError::Unrecognized);
            }
            Ok(vec![text])
        }
    }
}

/// A linked cubin is not taken for whole: an input with no PTX may have defined what it lacks.
fn whole_program(image: &[u8], sm: u32, budget: &mut Budget) -> Result<Module> {
    let texts = texts(image, sm, budget)?;
    let is_whole = texts.len() == 1 && Kind::of(image) != Kind::Cubin;
    parse(&texts, budget).map(|module| if is_whole { module.into_whole_program() } else { module })
}

fn join(objects: &[&[u8]], sm: u32, budget: &mut Budget) -> Result<Module> {
    let mut all = Vec::new();
    for object in objects {
        match texts(object, sm, budget) {
            Err(LoadError::NoPtx) => {}
            texts => all.extend(texts?),
        }
    }
    parse(&all, budget)
}

/// Parses texts, and links them if there are several.
fn parse(texts: &[String], budget: &mut Budget) -> Result<Module> {
    let mut modules = Vec::new();
    for text in texts {
        let module = Module::parse(text)?;
        let values = module.variables.iter().filter_map(|variable| variable.initializer.as_ref());
        budget.expand(values.map(|value| value.bytes.len()).sum())?;
        modules.push(module);
    }
    match modules.len() {
        0 | 1 => modules.pop().ok_or(LoadError::NoPtx),
        _ => Ok(link_partial(&modules)?),
    }
}
