//! A folder in which Rouge has the driver's file names, for clients that search for those. A folder
//! inside it has the names of NVIDIA's libraries and `nvidia-smi`, and another has a plugin for
//! JAX.
//!
//! Code is loaded through it, so it must be one that only this user can write.

use std::env;
use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};

use rouge_cache::Key;

use crate::error::{Result, with_path};

/// The name that programs are linked against.
pub const SONAME: &str = "libcuda.so.1";

/// The folder for this library, made if need be. It is the same on every run.
pub fn folder(library: &Path) -> Result<PathBuf> {
    // SAFETY: `geteuid` takes nothing and cannot fail.
    let user = unsafe { libc::geteuid() };
    let hash = Key::of([library.as_os_str().as_encoded_bytes()]).to_string();
    let folder = std::path::absolute(env::temp_dir().join(format!("rouge-{user}-{hash:.16}")))?;
    fill(&folder, library, user).map_err(with_path(&folder))?;
    Ok(folder)
}

fn fill(folder: &Path, library: &Path, user: u32) -> io::Result<()> {
    unless_present(DirBuilder::new().mode(0o700).create(folder))?;
    let metadata = fs::symlink_metadata(folder)?;
    if !metadata.is_dir() || metadata.uid() != user || metadata.mode() & 0o022 != 0 {
        return Err(io::Error::other("other users can write to it; remove it, or set TMPDIR"));
    }
    [SONAME, "libcuda.so"]
        .iter()
        .try_for_each(|name| unless_present(symlink(library, folder.join(name))))
}

/// Makes the inner folder. With no stand-ins beside the library, it has only `nvidia-smi`.
pub fn stand_ins(folder: &Path, library: &Path) -> Result<PathBuf> {
    let (inner, file) = (folder.join("stand-ins"), library.with_file_name(rouge_host::FILE));
    let fill = || {
        unless_present(DirBuilder::new().mode(0o700).create(&inner))?;
        for soname in rouge_host::SONAMES.into_iter().filter(|_| file.exists()) {
            let unversioned = Path::new(soname).with_extension("");
            unless_present(symlink(&file, inner.join(soname)))?;
            unless_present(symlink(&file, inner.join(unversioned)))?;
        }
        unless_present(symlink(env::current_exe()?, inner.join(crate::smi::NAME)))
    };
    fill().map_err(with_path(&inner))?;
    Ok(inner)
}

/// Makes a folder for `PYTHONPATH`, which has only a plugin for JAX.
pub fn python_path(folder: &Path) -> Result<PathBuf> {
    const PLUGIN: &str = include_str!("jax_plugin.py");
    let path = folder.join(format!("python-{:.8}", Key::of([PLUGIN.as_bytes()]).to_string()));
    let (package, plugin) = (path.join("jax_plugins"), path.join("jax_plugins/rouge.py"));
    let fill = || {
        DirBuilder::new().mode(0o700).recursive(true).create(&package)?;
        let mut file = tempfile::NamedTempFile::new_in(&package)?;
        file.write_all(PLUGIN.as_bytes())?;
        file.persist(&plugin).map(drop).map_err(io::Error::from)
    };
    if !plugin.exists() {
        fill().map_err(with_path(&package))?;
    }
    Ok(path)
}

fn unless_present(creation: io::Result<()>) -> io::Result<()> {
    match creation {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        result => result,
    }
}
