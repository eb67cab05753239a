//! The ways to run a kernel.

use std::fmt::{self, Display};
use std::io::{Write, stderr};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs};

use rouge_llvm::Library;
use rouge_translator::backend::{self, Options};
use rouge_translator::front::Kernel;
use rouge_translator::pipeline;
use rouge_translator::runtime::Code;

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

/// The machine's libLLVM. The notice goes round the harness, which would hide `eprintln!`.
static LLVM: LazyLock<Option<Library>> = LazyLock::new(|| {
    Library::find().inspect_err(|why| _ = writeln!(stderr(), "skipped on LLVM: {why}")).ok()
});

impl Backend {
    /// It at every width, for the block's own shape and for any, or nothing if it is missing.
    pub fn engines(self) -> Vec<Engine> {
        let widths = match env::var("ROUGE_TEST_WIDTH") {
            _ if self == Backend::Llvm && LLVM.is_none() => Vec::new(),
            Ok(width) => vec![Some(width.parse().expect("ROUGE_TEST_WIDTH is a number"))],
            Err(_) => vec![Some(1), Some(4), Some(8), Some(16), Some(32), Some(64), None],
        };
        let both = |width| {
            [true, false].map(|specialised| Engine::Compiler { backend: self, width, specialised })
        };
        widths.into_iter().flat_map(both).collect()
    }
}

impl Engine {
    /// Makes code for blocks of this shape. A panic is an error, so that other cases still run.
    pub fn build(self, kernel: &Kernel, block: [u32; 3]) -> Result<Code, String> {
        let built = catch_unwind(AssertUnwindSafe(|| self.try_build(kernel, block)));
        built.map_err(|_| "it panicked".to_owned())?.map_err(|error| error.to_string())
    }

    fn try_build(
        self,
        kernel: &Kernel,
        block: [u32; 3],
    ) -> Result<Code, Box<dyn std::error::Error>> {
        match self {
            Engine::Interpreter => {
                let mut func = kernel.func.clone();
                pipeline::prepare(&mut func);
                dump("interpreted", &func);
                Ok(Code::interpreted(func)?)
            }
            Engine::Compiler { backend, width, specialised } => {
                let options = Options { block: specialised.then_some(block), width };
                let artefact = match backend {
                    Backend::Cranelift => backend::compile(kernel, options, &mut dump)?,
                    Backend::Llvm => {
                        let llvm = LLVM.as_ref().ok_or("there is no libLLVM")?;
                        backend::compile_with_llvm(
                            kernel,
                            options,
                            &|job| llvm.compile(job),
                            &mut dump,
                        )?
                    }
                };
                // SAFETY: it was compiled just now, for this machine.
                Ok(unsafe { artefact.load() }?.code)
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
