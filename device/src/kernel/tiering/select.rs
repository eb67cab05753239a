//! Gets code for a kernel: from memory, else from the cache, else from the tier's compiler.
//!
//! Code is made for one shape of block. A kernel that is launched in many shapes gets one more
//! [`Variant`], for any shape, and no others after that. A hit in the cache translates nothing.
//!
//! Under the tier `auto`, a launch never waits for LLVM. A variant starts with the best code that
//! is at hand, and [`promotion`](super::promotion) replaces that once it has run for long enough.

use std::sync::Arc;

use rouge_translator::Resources;

use super::compiler::{Compiler, cache_key, translate};
use crate::config::Tier;
use crate::kernel::library::Kernel;
use crate::kernel::variant::{Backend, CodeSpec, Hotness, Variant, Variants};
use crate::profile::Executor;
use crate::workers::isolate;
use crate::{Result, Status};

/// How many shapes of block get code of their own.
const SPECIALISED_SHAPES: usize = 4;

impl Compiler {
    /// Ensures that the cache has code for any shape of block, from LLVM or else from Cranelift.
    /// Returns whether it had to be compiled.
    pub fn warm(&self, kernel: &Kernel, with_llvm: bool) -> Result<bool> {
        let backend = if with_llvm { Backend::Llvm } else { Backend::Cranelift };
        let spec = CodeSpec { backend, block: None, translates: false };
        let is_stored = || self.cache.has_file(&cache_key(spec, kernel));
        let is_missing = !is_stored() || self.fetch(kernel, spec).is_none();
        if is_missing {
            isolate(|| self.build(kernel, spec, &|| ()))?;
            Status::OperatingSystem
                .ensure(is_stored(), "the cache is off, too small or read-only")?;
        }
        Ok(is_missing)
    }

    /// The sizes that translation finds. They are zero for a kernel whose launch will fail.
    pub(in crate::kernel) fn resources(&self, kernel: &Kernel) -> Resources {
        let known = &kernel.variants.resources;
        let find = || match isolate(|| translate(kernel)) {
            Err(error) if error.is_transient() => Resources::default(),
            found => *known.get_or_init(|| found.map(|it| it.resources).unwrap_or_default()),
        };
        known.get().copied().unwrap_or_else(find)
    }

    /// Code that can run blocks of this shape, and that looks up each address if it `translates`.
    pub(in crate::kernel) fn variant(
        &self,
        kernel: &Kernel,
        block: [u32; 3],
        translates: bool,
    ) -> Result<Arc<Variant>> {
        let Variants { made, failure, resources } = &kernel.variants;
        let made = &mut made.lock()[usize::from(translates && !self.interprets(kernel))];
        if let Some(variant) = made.iter().find(|it| it.block.is_none_or(|shape| shape == block)) {
            return Ok(variant.clone());
        }
        if let Some(error) = failure.get() {
            return Err(error.clone());
        }
        let block = (!self.interprets(kernel) && made.len() < SPECIALISED_SHAPES).then_some(block);
        let (variant, found) =
            isolate(|| self.make(kernel, block, translates)).map_err(|error| {
                let error = error.status.because(format!("cannot run kernel `{kernel}`: {error}"));
                if error.is_transient() { error } else { failure.get_or_init(|| error).clone() }
            })?;
        resources.get_or_init(|| found);
        made.push(variant.clone());
        Ok(variant)
    }

    fn make(
        &self,
        kernel: &Kernel,
        block: Option<[u32; 3]>,
        translates: bool,
    ) -> Result<(Arc<Variant>, Resources)> {
        // The cache is searched in this order. On a miss, the last one compiles.
        let backends: &[Backend] = match self.tier {
            _ if self.interprets(kernel) => return self.interpret(kernel),
            Tier::Auto if !self.llvm.is_off() => &[Backend::Llvm, Backend::Cranelift],
            Tier::Llvm => &[Backend::Llvm],
            _ => &[Backend::Cranelift],
        };
        let [best, quickest] =
            [0, backends.len() - 1].map(|at| CodeSpec { backend: backends[at], block, translates });
        let shapes = || [block].into_iter().chain(block.map(|_| None));
        let specs = backends.iter().flat_map(|&backend| {
            shapes().map(move |block| CodeSpec { backend, block, translates })
        });
        let cached = specs.filter_map(|spec| Some((spec, self.fetch(kernel, spec)?))).next();
        let has_run_before = cached.is_some();
        let (spec, artefact) = match cached {
            Some(found) => found,
            None => (quickest, self.build(kernel, quickest, &|| ())?),
        };
        let can_improve = self.tier == Tier::Auto && spec != best;
        let heat = || has_run_before.then(|| self.heat(kernel, best)).flatten();
        let hotness = can_improve.then(|| Hotness::towards(best, &artefact, heat()));
        let code = self.load(kernel, spec, &artefact)?;
        Ok((Variant::new(block, code, spec.executor(), hotness), artefact.resources))
    }

    fn interprets(&self, kernel: &Kernel) -> bool {
        self.tier == Tier::Interp || kernel.source.cast.is_some()
    }

    fn interpret(&self, kernel: &Kernel) -> Result<(Arc<Variant>, Resources)> {
        let (translation, mut files) = (translate(kernel)?, self.dumps.of(kernel, "interp"));
        tracing::info!("interpreting `{kernel}`");
        let code = translation.interpret(&mut |stage, text| files.stage(stage, text))?;
        Ok((Variant::new(None, code, Executor::Interpreter, None), translation.resources))
    }
}
