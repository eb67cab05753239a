//! The FILE that a command is given: a program, a library, a fatbin, a cubin or PTX.

use std::fs::File;
use std::path::Path;

use rouge_ptx::{LoadError, Module, image};

use crate::Result;
use crate::text::printable;

/// Each module in a file, or why it cannot be loaded. A file with none is an error.
pub fn modules(path: &Path) -> Result<Vec<std::result::Result<Module, LoadError>>> {
    let load = || -> Result<_> {
        let modules = image::load_file(&image::read(File::open(path)?)?)?;
        if modules.is_empty() { Err("it holds no CUDA code".into()) } else { Ok(modules) }
    };
    Ok(load().map_err(|error| format!("{}: {error}", printable(path.display())))?)
}
