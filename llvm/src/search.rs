//! Looks for libLLVM: where `ROUGE_LLVM` says, or else for the newest that the system, a Rust
//! toolchain, or a conda or Python environment has.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::{env, io};

use libc::{EMFILE, ENFILE, ENOMEM};

use crate::{Error, Library, OLDEST_VERSION};

/// Fails if `ROUGE_LLVM` turns LLVM off.
pub(crate) fn check_enabled() -> Result<(), Error> {
    let is_off = env::var_os("ROUGE_LLVM").is_some_and(|value| value.eq_ignore_ascii_case("off"));
    if is_off { Err(Error::Unavailable("ROUGE_LLVM is off".into())) } else { Ok(()) }
}

impl Library {
    /// Loads the library that `ROUGE_LLVM` names, or else the newest that can be found.
    pub fn find() -> Result<Library, Error> {
        check_enabled()?;
        if let Some(path) = env::var_os("ROUGE_LLVM").filter(|path| !path.is_empty()) {
            return Library::open(path.into());
        }
        let mut found = Vec::new();
        for folder in folders() {
            found.extend(libraries_in(&folder).map_err(|error| {
                Error::Unavailable(format!("cannot search {}: {error}", folder.display()))
            })?);
        }
        found.sort_by_key(|&(version, _)| Reverse(version));
        let mut first_error = None;
        let mut open =
            |path| Library::open(path).map_err(|error| _ = first_error.get_or_insert(error));
        let versioned = found.into_iter().find_map(|(_, path)| open(path).ok());
        // Some systems name theirs without its version.
        versioned.or_else(|| Library::open("libLLVM.so".into()).ok()).ok_or_else(|| {
            first_error.unwrap_or(Error::Unavailable(format!(
                "no libLLVM of version {OLDEST_VERSION} or later was found; for top speed, install one with \
                 `apt install llvm`, `dnf install llvm-libs` or `conda install -c conda-forge libllvm20`, \
                 or give its path in ROUGE_LLVM"
            )))
        })
    }
}

/// The system's library folders, and then those of Rust toolchains and of environments.
fn folders() -> impl Iterator<Item = PathBuf> {
    let listed =
        |name| env::split_paths(&env::var_os(name).unwrap_or_default()).collect::<Vec<_>>();
    let multiarch = format!("/usr/lib/{}-linux-gnu", env::consts::ARCH);
    let system = [&multiarch, "/usr/lib64", "/usr/lib", "/usr/local/lib"].map(PathBuf::from);

    let rustup = env::var_os("RUSTUP_HOME").map(PathBuf::from);
    let rustup = rustup.or_else(|| Some(env::home_dir()?.join(".rustup")));
    let toolchains =
        rustup.into_iter().flat_map(|home| entries(&home.join("toolchains"))).flatten();
    let programs =
        listed("PATH").into_iter().flat_map(|it| ["rustc", "python3"].map(|name| it.join(name)));
    let programs = programs.chain(env::current_exe());
    let around =
        programs.filter_map(|it| Some(it.canonicalize().ok()?.ancestors().nth(2)?.to_owned()));
    let active = ["CONDA_PREFIX", "VIRTUAL_ENV"].into_iter().flat_map(listed);
    let prefixes = toolchains.chain(active).chain(around).map(|prefix| prefix.join("lib"));
    listed("LD_LIBRARY_PATH")
        .into_iter()
        .chain(system)
        .chain(prefixes)
        .filter(|path| path.is_absolute())
}

/// A folder that cannot be read counts as empty, unless the process is what is at fault.
fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    match folder.read_dir() {
        Err(error) if matches!(error.raw_os_error(), Some(EMFILE | ENFILE | ENOMEM)) => Err(error),
        listing => Ok(listing.into_iter().flatten().flatten().map(|entry| entry.path()).collect()),
    }
}

fn libraries_in(folder: &Path) -> io::Result<impl Iterator<Item = (u32, PathBuf)>> {
    let versioned = |path: PathBuf| Some((major_version(path.file_name()?.to_str()?)?, path));
    let libraries = entries(folder)?.into_iter().filter_map(versioned);
    Ok(libraries.filter(|&(version, _)| version >= OLDEST_VERSION))
}

/// Reads the version from a library's name.
fn major_version(name: &str) -> Option<u32> {
    let rest = name.strip_prefix("libLLVM-").or_else(|| name.strip_prefix("libLLVM.so."))?;
    rest.split(['.', '-']).next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::major_version;

    #[test]
    fn names_give_versions() {
        assert_eq!(major_version("libLLVM-16.so.1"), Some(16));
        assert_eq!(major_version("libLLVM-17.0.6.so"), Some(17));
        assert_eq!(major_version("libLLVM.so.22.1-rust-1.95.0-stable"), Some(22));
        assert_eq!(major_version("libLLVMSPIRVLib.so.15"), None);
        assert_eq!(major_version("libLLVM-C.so"), None);
    }
}
