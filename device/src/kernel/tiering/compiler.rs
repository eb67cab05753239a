//! The back ends, and the cache in front of them.

use std::sync::OnceLock;
use std::time::{Duration, UNIX_EPOCH};

use rouge_cache::{Cache, Key};
use rouge_llvm::{CacheEntry, Helper};
use rouge_translator::{Artefact, Executable, Options, Tool, Translation};

use super::dump::Dumps;
use super::helper;
use crate::check::checks;
use crate::config::{Config, Tier};
use crate::kernel::library::Kernel;
use crate::kernel::variant::{Backend, CodeSpec};
use crate::model::model;
use crate::profile::{self, Note};
use crate::{Error, Result, Status};

/// How long earlier runs do not count, after a kernel was handed to LLVM.
const RETRY_AFTER: Duration = Duration::from_secs(3600);

static COMPILER: OnceLock<Compiler> = OnceLock::new();

/// The compilers, and the cache in front of them.
pub struct Compiler {
    pub(super) tier: Tier,
    pub(super) cache: Cache,
    pub(super) llvm: Helper,
    pub(super) dumps: Dumps,
    is_math_exact: bool,
}

/// The compiler that launches use.
pub(in crate::kernel) fn compiler() -> &'static Compiler {
    COMPILER.get().expect("a device exists only once the compiler is installed")
}

impl Compiler {
    /// It starts no thread and no process until it needs one.
    pub fn new(config: &Config) -> Compiler {
        Compiler {
            // The sanitizer and the counters need compiled code.
            tier: match config.tier {
                Tier::Interp if tool().is_some() => Tier::Cranelift,
                tier => tier,
            },
            cache: Cache::from_env(),
            llvm: Helper::new(helper::program()),
            dumps: Dumps::new(config),
            is_math_exact: config.exact_math,
        }
    }

    /// The version and the path of the LLVM that it would use.
    pub fn describe_llvm(&self) -> Result<String, rouge_llvm::Error> {
        self.llvm.describe()
    }

    pub(super) fn load(
        &self,
        kernel: &Kernel,
        spec: &CodeSpec,
        artefact: &Artefact,
    ) -> Result<Executable> {
        let name = self.dumps.perf_name(format_args!("{kernel} [{}]", spec.label()));
        // SAFETY: this build compiled the artefact for this CPU, either just now or in a process
        // that stored it under the same `cache_key`.
        let code = unsafe { artefact.load(&name) }?;
        self.dumps.name_code(code.addresses.clone(), &name);
        Ok(code)
    }

    /// Makes it the one that launches use.
    pub(crate) fn install(self) {
        COMPILER.get_or_init(|| self);
    }

    /// Looks in the cache.
    pub(super) fn fetch(&self, kernel: &Kernel, spec: &CodeSpec) -> Option<Artefact> {
        // A dump shows stages that a hit would skip.
        if self.dumps.wants_stages() {
            return None;
        }
        let start = profile::now();
        let artefact = Artefact::from_bytes(&self.cache.get(&self.cache_key(spec, kernel))?)?;
        let (shape, backend) = (spec.shape(), spec.backend.name());
        tracing::info!("{backend}'s code for `{kernel}` ({shape}) came from the cache");
        note_code(spec, kernel, &artefact, start, true);
        Some(artefact)
    }

    /// The nanoseconds that earlier processes ran a kernel for, on their way to `goal`. Gives
    /// nothing if one lately tried to get there: that is under way, or LLVM is missing or fails.
    pub(super) fn heat(&self, kernel: &Kernel, goal: &CodeSpec) -> Option<u64> {
        let read = |what| {
            let bytes = self.cache.get(&self.note_key(goal, kernel, what));
            bytes.and_then(|bytes| bytes.try_into().ok()).map_or(0, u64::from_le_bytes)
        };
        (unix_time().abs_diff(read("tried")) > RETRY_AFTER.as_secs()).then(|| read("heat"))
    }

    pub(super) fn save_heat(&self, kernel: &Kernel, goal: &CodeSpec, heat: u64) {
        self.cache.put(&self.note_key(goal, kernel, "heat"), &heat.to_le_bytes());
    }

    pub(super) fn note_attempt(&self, kernel: &Kernel, goal: &CodeSpec) {
        self.cache.put(&self.note_key(goal, kernel, "tried"), &unix_time().to_le_bytes());
    }

    /// Compiles, and stores the result in the cache. Nobody waits for LLVM under the tier `auto`,
    /// so its helper does that if the program ends after the job was `sent`.
    pub(super) fn build(
        &self,
        kernel: &Kernel,
        spec: &CodeSpec,
        sent: rouge_llvm::Notice,
    ) -> Result<Artefact> {
        let start = profile::now();
        let (translation, options) = (
            self.translate(kernel)?,
            Options {
                block: spec.block,
                arguments: &spec.arguments,
                width: None,
                translates: spec.translates,
            },
        );
        let mut files = self.dumps.of(kernel, &spec.label());
        let key = self.cache_key(spec, kernel);
        let llvm = |job: &_, head| {
            let entry = CacheEntry { config: self.cache.config().clone(), key, head };
            self.llvm.compile_and_keep(job, (self.tier == Tier::Auto).then_some(entry), sent)
        };
        let backend = match spec.backend {
            Backend::Cranelift => rouge_translator::Backend::Cranelift,
            Backend::Llvm => rouge_translator::Backend::Llvm(&llvm),
        };
        let artefact =
            translation.compile(backend, options, &mut |stage, text| files.stage(stage, text))?;
        let (shape, backend) = (spec.shape(), spec.backend.name());
        let time = profile::now() - start;
        tracing::info!("compiled `{kernel}` ({shape}) with {backend} in {time:.1?}");
        note_code(spec, kernel, &artefact, start, false);
        files.machine_code(&artefact.code);
        self.cache.put(&key, &artefact.to_bytes());
        Ok(artefact)
    }

    /// Covers everything that decides what the code does. The version of LLVM does not.
    pub(super) fn cache_key(&self, spec: &CodeSpec, kernel: &Kernel) -> Key {
        let (build, machine) = (env!("ROUGE_BUILD_ID"), rouge_translator::fingerprint());
        let tools = (tool(), kernel.source.flags.is_some(), self.is_math_exact);
        let options = format!("{build} {machine} {:?} {spec:?} {tools:?}", model());
        Key::of([kernel.source.digest().as_bytes(), kernel.name().to_bytes(), options.as_bytes()])
    }

    /// The key of a number that is kept beside a variant's code.
    fn note_key(&self, goal: &CodeSpec, kernel: &Kernel, what: &str) -> Key {
        Key::of([&self.cache_key(goal, kernel).as_bytes()[..], what.as_bytes()])
    }

    pub(in crate::kernel) fn translate(&self, kernel: &Kernel) -> Result<Translation> {
        let tool = tool().or(kernel.source.cast.map(|_| Tool::Debugger));
        let mut translation = Translation::new(&kernel.source.program, kernel.id, model(), tool)
            .map_err(|error| Status::InvalidPtx.because(error))?;
        if self.is_math_exact {
            translation.make_exact();
        }
        Ok(translation)
    }
}

fn tool() -> Option<Tool> {
    checks().map(Tool::Sanitizer).or(profile::has_counters().then_some(Tool::Counters))
}

fn unix_time() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

/// Records a compilation or a cache hit that began at `start`, if there is a profile.
fn note_code(
    spec: &CodeSpec,
    kernel: &Kernel,
    artefact: &Artefact,
    start: Duration,
    is_cached: bool,
) {
    profile::note(|| {
        let (name, time) = (kernel.name().to_string_lossy().into(), profile::now() - start);
        let module = kernel.source.program.module();
        let remarks = artefact.remarks.iter().map(|it| (it.clone(), module.place(it.line)));
        let (executor, remarks) = (spec.executor(), remarks.collect());
        Note::Code(profile::Code { name, executor, is_cached, start, time, remarks })
    });
}

impl From<rouge_translator::Error> for Error {
    fn from(error: rouge_translator::Error) -> Error {
        match error {
            rouge_translator::Error::Llvm(rouge_llvm::Error::Unavailable(_)) => {
                Status::JitCompilerNotFound
            }
            _ => Status::InvalidPtx,
        }
        .because(error)
    }
}
