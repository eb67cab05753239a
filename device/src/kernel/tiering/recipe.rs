//! One way to compile a kernel, and its entry in the cache.

use std::time::Duration;

use rouge_cache::Key;
use rouge_translator::backend::{self, Artefact, Options};

use super::{Compiler, translate};
use crate::profile::{self, Executor, Note};
use crate::{Error, Kernel, Result, Status, check};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Backend {
    Cranelift,
    Llvm,
}

impl Backend {
    fn name(self) -> &'static str {
        match self {
            Backend::Cranelift => "Cranelift",
            Backend::Llvm => "LLVM",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Recipe {
    pub backend: Backend,
    /// The only shape of block that the code runs, or none for any.
    pub block: Option<[u32; 3]>,
}

impl Recipe {
    fn shape(self) -> String {
        self.block.map_or("any-block".into(), |[x, y, z]| format!("{x}x{y}x{z}"))
    }

    /// Tells its code apart from the kernel's other code, in names of files and of symbols.
    pub fn label(self) -> String {
        format!("{}.{}", self.shape(), self.backend.name().to_lowercase())
    }

    pub fn executor(self) -> Executor {
        match self.backend {
            Backend::Cranelift => Executor::Cranelift,
            Backend::Llvm => Executor::Llvm,
        }
    }

    /// Tells a profile of code that was looked for at `start`.
    fn note(self, kernel: &Kernel, artefact: &Artefact, start: Duration, is_cached: bool) {
        profile::note(|| {
            let (name, time) = (kernel.name().to_string_lossy().into(), profile::now() - start);
            let module = kernel.source.program.module();
            let remarks = artefact.remarks.iter().map(|it| (it.clone(), module.place(it.line)));
            let (executor, remarks) = (self.executor(), remarks.collect());
            Note::Code(profile::Code { name, executor, is_cached, start, time, remarks })
        });
    }

    /// Covers everything that decides what the code does. Every LLVM's code does the same.
    pub fn key(self, kernel: &Kernel) -> Key {
        let (build, machine) = (env!("ROUGE_BUILD_ID"), backend::fingerprint());
        let recipe = format!("{build} {machine} {} {:?}", self.label(), check::checks());
        Key::of([kernel.source.digest().as_bytes(), kernel.name().to_bytes(), recipe.as_bytes()])
    }
}

impl Compiler {
    /// Looks in the cache.
    pub(super) fn fetch(&self, kernel: &Kernel, recipe: Recipe) -> Option<Artefact> {
        // A dump shows stages that a hit would skip.
        if self.dumps.wants_stages() {
            return None;
        }
        let start = profile::now();
        let artefact = Artefact::from_bytes(&self.cache.get(&recipe.key(kernel))?)?;
        let (shape, backend) = (recipe.shape(), recipe.backend.name());
        tracing::info!("{backend}'s code for `{kernel}` ({shape}) came from the cache");
        recipe.note(kernel, &artefact, start, true);
        Some(artefact)
    }

    /// Compiles, and stores the result in the cache.
    pub(super) fn build(&self, kernel: &Kernel, recipe: Recipe) -> Result<Artefact> {
        let start = profile::now();
        let (translated, options) =
            (translate(kernel)?, Options { block: recipe.block, width: None });
        let mut files = self.dumps.of(kernel, &recipe.label());
        let dump: backend::Dump = &mut |stage, text| files.stage(stage, text);
        let artefact = match recipe.backend {
            Backend::Cranelift => backend::compile(&translated, options, dump),
            Backend::Llvm => backend::compile_with_llvm(
                &translated,
                options,
                &|job| self.llvm.compile(job),
                dump,
            ),
        }?;
        let (shape, backend) = (recipe.shape(), recipe.backend.name());
        let time = profile::now() - start;
        tracing::info!("compiled `{kernel}` ({shape}) with {backend} in {time:.1?}");
        recipe.note(kernel, &artefact, start, false);
        files.machine_code(&artefact.code);
        self.cache.put(&recipe.key(kernel), &artefact.to_bytes());
        Ok(artefact)
    }
}

impl From<backend::Error> for Error {
    fn from(error: backend::Error) -> Error {
        match error {
            backend::Error::Llvm(rouge_llvm::Error::Unavailable(_)) => Status::JitCompilerNotFound,
            _ => Status::InvalidPtx,
        }
        .because(error)
    }
}
