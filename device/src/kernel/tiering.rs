//! Gets code for a kernel: from memory, else from the cache, else from the tier's compiler.
//!
//! Code is made for one shape of block. A kernel that is launched in many shapes gets one more
//! [`Variant`], for any shape, and no others after that. A hit in the cache translates nothing.

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use parking_lot::{Mutex, RwLock};
use rouge_cache::{Cache, Key};
use rouge_translator::backend::{self, Artefact, Options};
use rouge_translator::front::{self, Facts};
use rouge_translator::pipeline;
use rouge_translator::runtime::Code;

use crate::config::{Config, Tier};
use crate::engine::enclose;
use crate::{Error, Kernel, Result, Status};

/// How many shapes of block get code of their own.
const SPECIALISED_SHAPES: usize = 4;

/// A kernel's code for one shape of block, or for any.
pub(super) struct Variant {
    block: Option<[u32; 3]>,
    code: RwLock<Arc<Code>>,
}

impl Variant {
    /// The code that blocks should start with now.
    pub fn code(&self) -> Arc<Code> {
        self.code.read().clone()
    }
}

/// All that has been found out about one kernel.
#[derive(Default)]
pub(super) struct Variants {
    /// Locked while one is made, so that none is made twice.
    made: Mutex<Vec<Arc<Variant>>>,
    /// Why none can be made.
    failure: OnceLock<Error>,
    facts: OnceLock<Facts>,
}

pub(crate) struct Compiler {
    tier: Tier,
    cache: Cache,
    dump_dir: Option<PathBuf>,
}

impl Compiler {
    pub fn new(config: &Config) -> Compiler {
        Compiler { tier: config.tier, cache: Cache::from_env(), dump_dir: config.dump_dir.clone() }
    }

    /// The sizes that translation finds. They are zero for a kernel whose launch will fail.
    pub(super) fn facts(&self, kernel: &Kernel) -> Facts {
        let find = || enclose(|| translate(kernel)).map(|it| it.facts).unwrap_or_default();
        *kernel.variants.facts.get_or_init(find)
    }

    /// Code that can run blocks of this shape.
    pub(super) fn variant(&self, kernel: &Kernel, block: [u32; 3]) -> Result<Arc<Variant>> {
        let Variants { made, failure, facts } = &kernel.variants;
        let mut made = made.lock();
        if let Some(variant) = made.iter().find(|it| it.block.is_none_or(|shape| shape == block)) {
            return Ok(variant.clone());
        }
        if let Some(error) = failure.get() {
            return Err(error.clone());
        }
        let block = (self.tier != Tier::Interp && made.len() < SPECIALISED_SHAPES).then_some(block);
        let (code, found) = enclose(|| self.code(kernel, block)).map_err(|error| {
            let error = error.status.because(format!("cannot run kernel `{kernel}`: {error}"));
            failure.get_or_init(|| error).clone()
        })?;
        facts.get_or_init(|| found);
        let variant = Arc::new(Variant { block, code: RwLock::new(Arc::new(code)) });
        made.push(variant.clone());
        Ok(variant)
    }

    fn code(&self, kernel: &Kernel, block: Option<[u32; 3]>) -> Result<(Code, Facts)> {
        let artefact = match self.tier {
            Tier::Interp => return self.interpret(kernel),
            Tier::Auto | Tier::Cranelift => {
                self.artefact(kernel, Options { block, width: None })?
            }
            Tier::Llvm => return Err(Status::JitCompilerNotFound.because("there is no LLVM tier")),
        };
        // SAFETY: this build made it for this CPU, now or under a key that says so.
        Ok((unsafe { artefact.load() }?.code, artefact.facts))
    }

    fn interpret(&self, kernel: &Kernel) -> Result<(Code, Facts)> {
        let front::Kernel { mut func, facts } = translate(kernel)?;
        pipeline::prepare(&mut func);
        self.dumper(kernel, None)("prepared", &func);
        tracing::info!("interpreting `{kernel}`");
        Ok((Code::interpreted(func)?, facts))
    }

    fn artefact(&self, kernel: &Kernel, options: Options) -> Result<Artefact> {
        let (key, shape) = (key(kernel, options), shape_name(options.block));
        // A dump shows stages that a hit would skip.
        let stored = self.dump_dir.is_none().then(|| self.cache.get(&key)).flatten();
        if let Some(artefact) = stored.and_then(|bytes| Artefact::from_bytes(&bytes)) {
            tracing::info!("`{kernel}` ({shape}) came from the cache");
            return Ok(artefact);
        }
        let began = Instant::now();
        let mut dump = self.dumper(kernel, options.block);
        let artefact = backend::compile(&translate(kernel)?, options, &mut dump);
        let artefact = artefact.map_err(|error| Status::InvalidPtx.because(error))?;
        tracing::info!("compiled `{kernel}` ({shape}) with Cranelift in {:.1?}", began.elapsed());
        self.cache.put(&key, &artefact.to_bytes());
        Ok(artefact)
    }

    /// Writes the kernel's PTX to `ROUGE_DUMP`, and returns what writes each stage beside it.
    fn dumper(&self, kernel: &Kernel, block: Option<[u32; 3]>) -> impl FnMut(&str, &dyn Display) {
        let folder =
            self.dump_dir.as_ref().map(|root| root.join(&kernel.source.digest().to_hex()[..8]));
        let is_dumping = folder.is_some();
        let write = move |name: &str, text: &dyn Display| {
            let Some(folder) = &folder else { return };
            let write = |()| std::fs::write(folder.join(name), text.to_string());
            if let Err(error) = std::fs::create_dir_all(folder).and_then(write) {
                tracing::error!("cannot write {name} to {}: {error}", folder.display());
            }
        };
        if is_dumping {
            write("module.ptx", &kernel.source.program.module().sources().collect::<String>());
        }
        let stem = format!(
            "{}-{:.128}.{}",
            kernel.index,
            kernel.name().to_string_lossy(),
            shape_name(block)
        );
        let mut count = 0;
        move |stage, text| {
            count += 1;
            write(&format!("{stem}.{count:02}.{stage}"), text);
        }
    }
}

fn translate(kernel: &Kernel) -> Result<front::Kernel> {
    kernel.source.program.translate(kernel.id).map_err(|error| Status::InvalidPtx.because(error))
}

/// Covers everything that decides the code.
fn key(kernel: &Kernel, options: Options) -> Key {
    let recipe = format!("{} {} {options:?}", env!("ROUGE_BUILD_ID"), backend::fingerprint());
    Key::of([kernel.source.digest().as_bytes(), kernel.name().to_bytes(), recipe.as_bytes()])
}

fn shape_name(block: Option<[u32; 3]>) -> String {
    block.map_or("any-block".into(), |[x, y, z]| format!("{x}x{y}x{z}"))
}
