//! The ways to run a kernel.

use std::fmt::{self, Display};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs};

use rouge_llvm::Library;
use rouge_translator::{Executable, Options, Translation};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Engine {
    Interpreter,
    Compiler { backend: Backend, width: Option<u32>, specialised: bool },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Backend {
    Cranelift,
    Llvm,
}

/// The machine's libLLVM.
static LLVM: LazyLock<Option<Library>> =
    LazyLock::new(|| rouge_test_support::or_skip(Library::find()));

impl Backend {
    /// It at every width, for the block's own shape and for any, or nothing if it is missing.
    pub fn engines(self) -> Vec<Engine> {
        let widths = match env::var("ROUGE_TEST_WIDTH") {
            _ if self == Backend::Llvm && LLVM.is_none() => Vec::new(),
            Ok(width) => vec![Some(width.parse().expect("ROUGE_TEST_WIDTH is a number"))],
            Err(_) => {
                let widest = if self == Backend::Llvm { 128 } else { 64 };
                let widths = [1, 4, 8, 16, 32, 64, 128].into_iter().filter(|&it| it <= widest);
                widths.map(Some).chain([None]).collect()
            }
        };
        let both = |width| {
            [true, false].map(|specialised| Engine::Compiler { backend: self, width, specialised })
        };
        widths.into_iter().flat_map(both).collect()
    }
}

impl Engine {
    /// Makes code for blocks of this shape. A panic is an error, so that other cases still run.
    pub fn build(self, kernel: &Translation, block: [u32; 3]) -> Result<Executable, String> {
        let built = catch_unwind(AssertUnwindSafe(|| self.try_build(kernel, block)));
        built.map_err(|_| "it panicked".to_owned())?.map_err(|error| error.to_string())
    }

    fn try_build(
        self,
        kernel: &Translation,
        block: [u32; 3],
    ) -> Result<Executable, Box<dyn std::error::Error>> {
        match self {
            Engine::Interpreter => Ok(kernel.interpret(&mut dump)?),
            Engine::Compiler { backend, width, specialised } => {
                let options = Options {
                    block: specialised.then_some(block),
                    width,
                    arguments: &[],
                    translates: width == Some(8) && !specialised,
                };
                let llvm = |job: &_, _| LLVM.as_ref().expect("a libLLVM").compile(job);
                let backend = match backend {
                    Backend::Cranelift => rouge_translator::Backend::Cranelift,
                    Backend::Llvm => rouge_translator::Backend::Llvm(&llvm),
                };
                let artefact = kernel.compile(backend, options, &mut dump)?;
                // SAFETY: it was compiled just now, for this machine.
                Ok(unsafe { artefact.load("kernel") }?)
            }
        }
    }
}

impl Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Engine::Compiler { backend, width, specialised } = self else {
            return write!(f, "interpreter");
        };
        let width = width.map_or("unset".into(), |width| width.to_string());
        write!(f, "{backend:?}, width {width}, {} shape", if *specialised { "one" } else { "any" })
    }
}

/// Writes a stage to the folder that `ROUGE_TEST_DUMP` names, if it names one.
pub fn dump(stage: &str, text: &dyn Display) {
    if let Some(folder) = env::var_os("ROUGE_TEST_DUMP").map(PathBuf::from) {
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join(stage), text.to_string()).unwrap();
    }
}
