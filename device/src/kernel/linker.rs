//! Linking at run time.
//!
//! A driver's linker returns a cubin, which programs keep and load later. Rouge's returns the PTX
//! of its inputs, one after another with a comment between them, and links them at each load.

use rouge_ptx::{LoadError, Module, image};

use crate::engine::enclose;
use crate::{Result, Status};

const SEPARATOR: &str = "\n//// Rouge: the next object\n";

/// The inputs of a link.
#[derive(Default)]
pub struct Linker {
    texts: Vec<String>,
    modules: Vec<Module>,
}

impl Linker {
    /// Adds PTX, a fatbin, a cubin with its PTX, an object file or an archive of those.
    pub fn add(&mut self, input: &[u8]) -> Result {
        enclose(|| {
            for text in texts(input)? {
                let module = Module::parse(&text).map_err(LoadError::from)?;
                self.modules.push(module);
                self.texts.push(text);
            }
            Ok(())
        })
    }

    /// Links the inputs, and returns an image for [`Library::load`](super::Library::load) that
    /// ends with a NUL.
    pub fn finish(&self) -> Result<Vec<u8>> {
        enclose(|| {
            let linked =
                rouge_ptx::link(&self.modules).map_err(|it| Status::Unknown.because(it))?;
            linked.check().map_err(LoadError::from)?;
            Ok((self.texts.join(SEPARATOR) + "\0").into_bytes())
        })
    }
}

/// Every PTX text in an input.
fn texts(input: &[u8]) -> Result<Vec<String>> {
    if let Some(archive) = input.strip_prefix(b"!<arch>\n") {
        // An archive may hold host code too.
        return Ok(members(archive).filter_map(|member| texts(member).ok()).flatten().collect());
    }
    let mut texts = Vec::new();
    for module in image::load_file(input)? {
        texts.extend(module?.sources().map(str::to_owned));
    }
    Ok(texts)
}

/// The files of an `ar` archive. Each follows a header that gives its size in decimal.
fn members(mut rest: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (header, body) = rest.split_at_checked(60)?;
        let size: usize = std::str::from_utf8(&header[48..58]).ok()?.trim().parse().ok()?;
        rest = body.get(size.next_multiple_of(2)..).unwrap_or_default();
        body.get(..size)
    })
}

/// The module in any image, a linker's included.
pub(super) fn load(image: &[u8]) -> Result<Module, LoadError> {
    match std::str::from_utf8(image) {
        Ok(text) if text.contains(SEPARATOR) => {
            image::load_objects(text.split(SEPARATOR).map(str::as_bytes))
        }
        _ => image::load(image),
    }
}
