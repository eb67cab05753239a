//! The FILE that a command is given: a program, a library, a fatbin, a cubin or PTX.

use std::path::Path;

use rouge_ptx::{LoadError, Module, image};

use crate::Result;

/// Each module in a file, or why it cannot be loaded. A file with none is an error.
pub fn modules(path: &Path) -> Result<Vec<std::result::Result<Module, LoadError>>> {
    let load = || -> Result<_> {
        let modules = image::load_file(&std::fs::read(path)?)?;
        if modules.is_empty() { Err("it holds no CUDA code".into()) } else { Ok(modules) }
    };
    Ok(load().map_err(|error| format!("{}: {error}", path.display()))?)
}

/// A kernel's name as its source has it.
pub fn demangle(name: &str) -> String {
    // Without its prefix, a short plain name such as `f` would be read as a mangled type.
    let symbol = cpp_demangle::Symbol::new(name).ok().filter(|_| name.starts_with("_Z"));
    let demangled = symbol.and_then(|symbol| symbol.demangle(&Default::default()).ok());
    demangled.unwrap_or_else(|| name.to_owned())
}
