//! Finds the PTX in whatever a program hands to the driver: text, a fatbin or a cubin.
//!
//! Machine code is never read. An image is of use only for the PTX that travels with it.

mod elf;
mod fatbin;

use crate::{Error, LinkError, Module, link_partial};

/// Why an image yields no module.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LoadError {
    /// It is a sound fatbin or cubin, with nothing but machine code.
    #[error(
        "the image holds GPU machine code but no PTX; build it with `-arch=sm_80` or \
         `-gencode arch=compute_80,code=compute_80`, or a cubin with `-lineinfo`"
    )]
    NoPtx,
    /// It is not any kind of image.
    #[error("the image is not PTX, a fatbin or a cubin")]
    Unrecognized,
    /// It starts as a fatbin or an ELF file does, and is not one.
    #[error("the image is damaged: {0}")]
    Corrupt(String),
    /// Its PTX is malformed.
    #[error(transparent)]
    Syntax(#[from] Error),
    /// It holds several texts that do not link.
    #[error(transparent)]
    Link(#[from] LinkError),
}

type Result<T> = std::result::Result<T, LoadError>;

fn corrupt(reason: impl ToString) -> LoadError {
    LoadError::Corrupt(reason.to_string())
}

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
        Kind::Fatbin => fatbin::needs_compiling(image, sm as usize),
        Kind::Cubin => false,
        Kind::Text => memchr::memmem::find(image, b".version").is_some(),
    }
}

/// The PTX of an image: one text, or one for each input of a linked cubin.
pub fn extract(image: &[u8]) -> Result<Vec<String>> {
    match Kind::of(image) {
        Kind::Fatbin => return fatbin::ptx(image),
        Kind::Cubin => return elf::ptx(image),
        Kind::Text => {}
    }
    let text = text(image);
    let is_binary = |byte: u8| byte.is_ascii_control() && !byte.is_ascii_whitespace();
    if text.is_empty() || (text.bytes().take(256).any(is_binary) && !text.contains(".version")) {
        return Err(LoadError::Unrecognized);
    }
    Ok(vec![text])
}

/// The module in an image.
pub fn load(image: &[u8]) -> Result<Module> {
    load_texts(&extract(image)?)
}

/// The module that the objects of a `-rdc=true` program make. Those with no PTX are left out.
pub fn load_objects<'a>(objects: impl IntoIterator<Item = &'a [u8]>) -> Result<Module> {
    let mut texts = Vec::new();
    for object in objects {
        match extract(object) {
            Err(LoadError::NoPtx) => {}
            extracted => texts.extend(extracted?),
        }
    }
    load_texts(&texts)
}

/// Every module in a file: a program, a library or an object file, or else a single image.
pub fn load_file(file: &[u8]) -> Result<Vec<Result<Module>>> {
    if !file.starts_with(&elf::MAGIC) || elf::is_cubin(file) {
        return Ok(vec![Ok(load(file)?)]);
    }
    let whole = elf::section(file, ".nv_fatbin")?;
    let fatbins = fatbin::split(&whole)?.into_iter();
    let mut modules: Vec<_> = fatbins.filter(|&image| !fatbin::is_stub(image)).map(load).collect();
    let relocatable = elf::section(file, "__nv_relfatbin")?;
    if !relocatable.is_empty() {
        // The device linker's output is among the former, and has no PTX of its own.
        modules.retain(|module| !matches!(module, Err(LoadError::NoPtx)));
        modules.push(load_objects(fatbin::split(&relocatable)?));
    }
    Ok(modules)
}

fn load_texts(texts: &[String]) -> Result<Module> {
    match texts {
        [] => Err(LoadError::NoPtx),
        [text] => Ok(Module::parse(text)?),
        _ => {
            let modules: Result<Vec<_>> = texts.iter().map(|t| Ok(Module::parse(t)?)).collect();
            Ok(link_partial(&modules?)?)
        }
    }
}

/// The text up to the first NUL. Only comments and paths can hold anything but ASCII.
fn text(bytes: &[u8]) -> String {
    let end = memchr::memchr(0, bytes).unwrap_or(bytes.len());
    String::from_utf8_lossy(&bytes[..end]).into_owned()
}
