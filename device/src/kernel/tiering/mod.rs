//! Gets code for a kernel: from memory, else from the cache, else from the tier's compiler.
//!
//! Code is made for one shape of block. A kernel that is launched in many shapes gets one more
//! [`Variant`], for any shape, and no others after that. A hit in the cache translates nothing.
//!
//! Under the tier `auto`, a launch never waits for LLVM. A variant starts with the best code that
//! is at hand, and [`promotion`] replaces that once it has run for long enough.

mod dump;
mod helper;
mod promotion;
mod recipe;
mod retarget;

use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, RwLock};
use rouge_cache::Cache;
use rouge_llvm::Helper;
use rouge_translator::backend::{Artefact, Loaded};
use rouge_translator::front::{self, Facts};
use rouge_translator::pipeline;
use rouge_translator::runtime::Code;

use self::dump::Dumps;
use self::promotion::{Heat, Promoter};
use self::recipe::{Backend, Recipe};
use crate::config::{Config, Tier};
use crate::engine::enclose;
use crate::profile::Executor;
use crate::{Error, Kernel, Result, Status, check};

/// How many shapes of block get code of their own.
const SPECIALISED_SHAPES: usize = 4;

/// A kernel's code for one shape of block, or for any.
pub(super) struct Variant {
    block: Option<[u32; 3]>,
    code: RwLock<(Arc<Code>, Executor)>,
    heat: Heat,
}

impl Variant {
    fn new(block: Option<[u32; 3]>, code: Code, executor: Executor, heat: Heat) -> Arc<Variant> {
        Arc::new(Variant { block, code: RwLock::new((Arc::new(code), executor)), heat })
    }

    /// The code that blocks should start with now.
    pub fn code(&self) -> Arc<Code> {
        self.code.read().0.clone()
    }

    pub fn executor(&self) -> Executor {
        self.code.read().1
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

/// The compilers, and the cache in front of them.
pub struct Compiler {
    tier: Tier,
    cache: Cache,
    llvm: Helper,
    dumps: Dumps,
    promoter: Promoter,
}

impl Compiler {
    /// It starts no thread and no process until it needs one.
    pub fn new(config: &Config) -> Compiler {
        Compiler {
            // The interpreter has no probes.
            tier: match config.tier {
                Tier::Interp if check::checks().is_some() => Tier::Cranelift,
                tier => tier,
            },
            cache: Cache::from_env(),
            llvm: Helper::new(helper::program()),
            dumps: Dumps::new(config),
            promoter: Promoter::default(),
        }
    }

    /// The version and the path of the LLVM that it would use.
    pub fn describe_llvm(&self) -> Result<String, rouge_llvm::Error> {
        self.llvm.describe()
    }

    /// Sees to it that the cache has code that runs any shape of block, from LLVM or else from
    /// Cranelift. Returns whether it had to be compiled.
    pub fn warm(&self, kernel: &Kernel, with_llvm: bool) -> Result<bool> {
        let backend = if with_llvm { Backend::Llvm } else { Backend::Cranelift };
        let recipe = Recipe { backend, block: None };
        let is_missing = self.fetch(kernel, recipe).is_none();
        if is_missing {
            enclose(|| self.build(kernel, recipe))?;
            let unstored =
                || Status::OperatingSystem.because("the cache is off, too small or read-only");
            self.cache.get(&recipe.key(kernel)).ok_or_else(unstored)?;
        }
        Ok(is_missing)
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
        let (variant, found) = enclose(|| self.make(kernel, block)).map_err(|error| {
            let error = error.status.because(format!("cannot run kernel `{kernel}`: {error}"));
            failure.get_or_init(|| error).clone()
        })?;
        facts.get_or_init(|| found);
        made.push(variant.clone());
        Ok(variant)
    }

    fn make(&self, kernel: &Kernel, block: Option<[u32; 3]>) -> Result<(Arc<Variant>, Facts)> {
        // The best that may be used comes first, and the one that is waited for last.
        let backends: &[Backend] = match self.tier {
            Tier::Interp => return self.interpret(kernel),
            Tier::Auto if !self.llvm.is_off() => &[Backend::Llvm, Backend::Cranelift],
            Tier::Auto | Tier::Cranelift => &[Backend::Cranelift],
            Tier::Llvm => &[Backend::Llvm],
        };
        let [best, quickest] =
            [0, backends.len() - 1].map(|at| Recipe { backend: backends[at], block });
        let shapes = || [block].into_iter().chain(block.map(|_| None));
        let recipes = backends
            .iter()
            .flat_map(|&backend| shapes().map(move |block| Recipe { backend, block }));
        let cached =
            recipes.filter_map(|recipe| Some((recipe, self.fetch(kernel, recipe)?))).next();
        let (recipe, artefact) = match cached {
            Some(found) => found,
            None => (quickest, self.build(kernel, quickest)?),
        };
        let can_improve = self.tier == Tier::Auto && recipe != best;
        let heat = if can_improve { Heat::towards(best, &artefact) } else { Heat::default() };
        let code = self.load(kernel, recipe, &artefact)?;
        Ok((Variant::new(block, code, recipe.executor(), heat), artefact.facts))
    }

    fn interpret(&self, kernel: &Kernel) -> Result<(Arc<Variant>, Facts)> {
        let front::Kernel { mut func, facts, .. } = translate(kernel)?;
        pipeline::prepare(&mut func);
        self.dumps.of(kernel, "interp").stage("prepared", &func);
        tracing::info!("interpreting `{kernel}`");
        let code = Code::interpreted(func)?;
        Ok((Variant::new(None, code, Executor::Interpreter, Heat::default()), facts))
    }

    fn load(&self, kernel: &Kernel, recipe: Recipe, artefact: &Artefact) -> Result<Code> {
        // SAFETY: this build made it for this CPU, now or under a key that says so.
        let Loaded { code, addresses } = unsafe { artefact.load() }?;
        self.dumps.name_code(addresses, format_args!("{kernel} [{}]", recipe.label()));
        Ok(code)
    }
}

fn translate(kernel: &Kernel) -> Result<front::Kernel> {
    let program = &kernel.source.program;
    let translated = match check::checks() {
        Some(checks) => program.translate_checked(kernel.id, checks),
        None => program.translate(kernel.id),
    };
    translated.map_err(|error| Status::InvalidPtx.because(error))
}
