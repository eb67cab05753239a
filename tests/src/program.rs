//! Builds with nvcc, and keeps each result under a hash of all that went into it.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::{Run, root, scratch};

fn nvcc() -> Command {
    Command::new(root().join("scripts/nvcc"))
}

static NVCC_VERSION: LazyLock<String> = LazyLock::new(|| nvcc().arg("--version").succeeds().stdout);

/// The folder that holds `cuda.h`.
pub fn cuda_include() -> PathBuf {
    let source = Program::text("#include <cuda.h>\n").flags(["-M"]).build();
    let dependencies = fs::read_to_string(source).expect("nvcc's list of headers");
    let header = dependencies.split_whitespace().find(|path| path.ends_with("/cuda.h"));
    Path::new(header.expect("cuda.h is among them")).with_file_name("")
}

/// One run of nvcc. Its flags decide what comes out: a program, a library, PTX or a cubin.
#[derive(Clone, Debug)]
pub struct Program {
    sources: Vec<PathBuf>,
    flags: Vec<String>,
}

impl Program {
    /// A source file, from the top of the tree. It may include the headers that lie beside it.
    pub fn at(path: impl AsRef<Path>) -> Program {
        Program { sources: vec![root().join(path)], flags: Vec::new() }
    }

    /// CUDA source, given in place.
    pub fn text(source: &str) -> Program {
        let path = scratch("sources").join(format!("{}.cu", digest(source)));
        make_once(&path, |partial| fs::write(partial, source).expect("a file under target/"));
        Program::at(path)
    }

    /// Adds the sources and the flags of another.
    pub fn with(mut self, other: Program) -> Program {
        self.sources.extend(other.sources);
        self.flags(other.flags)
    }

    /// Adds flags for nvcc.
    pub fn flags(mut self, flags: impl IntoIterator<Item = impl Into<String>>) -> Program {
        self.flags.extend(flags.into_iter().map(Into::into));
        self
    }

    /// Links against the driver API, as `-lcuda` does where a driver is installed.
    pub fn driver_api(self) -> Program {
        self.flags([crate::library().display().to_string()])
    }

    /// The path of the result, which is built unless an earlier run left it.
    pub fn build(&self) -> PathBuf {
        let inputs = self.sources.iter().flat_map(|source| with_headers(source));
        let contents: Vec<_> = inputs.map(|path| read(&path)).collect();
        let stem = self.sources[0].file_stem().expect("a file's name").to_string_lossy();
        let hash = digest((&*NVCC_VERSION, &self.flags, contents));
        let output = scratch("programs").join(format!("{stem}-{hash}"));
        make_once(&output, |partial| {
            nvcc().args(&self.sources).args(&self.flags).arg("-o").arg(partial).succeeds();
        });
        output
    }
}

fn digest(value: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

fn read(path: &Path) -> Vec<u8> {
    fs::read(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// A source, and the headers in its folder.
fn with_headers(source: &Path) -> Vec<PathBuf> {
    let folder = fs::read_dir(source.with_file_name("")).expect("the source's folder");
    let mut files: Vec<_> = folder.flatten().map(|entry| entry.path()).collect();
    files.retain(|path| path.extension().is_some_and(|suffix| suffix == "h" || suffix == "cuh"));
    files.sort();
    files.push(source.to_owned());
    files
}

/// Unless `path` exists, has `make` write a file and moves it there. Other callers wait.
fn make_once(path: &Path, make: impl FnOnce(&Path)) {
    let lock = File::create(path.with_added_extension("lock")).expect("a file under target/");
    lock.lock().expect("a lock");
    if !path.exists() {
        let partial = path.with_added_extension("partial");
        make(&partial);
        fs::rename(partial, path).expect("a rename under target/");
    }
}
