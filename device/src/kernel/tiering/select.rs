//! Gets code for a kernel: from memory, else from the cache, else from the tier's compiler.
//!
//! Code is made for one shape of block. A kernel that is launched in many shapes gets one more
//! [`Variant`], for any shape, and no others after that. A hit in the cache translates nothing.
//! LLVM's code is also made for the [arguments](crate::kernel::family) that a hot kernel runs with.
//!
//! Under the tier `auto`, a launch never waits for LLVM. A variant starts with the best code that
//! is at hand, and [`promotion`](super::promotion) replaces that once it has run for long enough.

use std::sync::Arc;

use rouge_translator::Resources;

use super::compiler::Compiler;
use crate::config::Tier;
use crate::kernel::family::{Family, Variants};
use crate::kernel::library::Kernel;
use crate::kernel::variant::{Backend, CodeSpec, FirstCode, Hotness, Variant};
use crate::profile::Executor;
use crate::workers::isolate;
use crate::{Result, Status};
use rouge_translator::abi::Argument;

/// How many shapes of block get code of their own.
const SPECIALISED_SHAPES: usize = 4;

impl Compiler {
    /// Ensures that the cache has code for any shape of block, from LLVM or else from Cranelift.
    /// Returns whether it had to be compiled.
    pub fn warm(&self, kernel: &Kernel, with_llvm: bool) -> Result<bool> {
        let backend = if with_llvm { Backend::Llvm } else { Backend::Cranelift };
        let spec = &CodeSpec::new(backend, None, false);
        let is_stored = || self.cache.has_file(&self.cache_key(spec, kernel));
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
        let find = || match isolate(|| self.translate(kernel)) {
            Err(error) if error.is_transient() => Resources::default(),
            found => *known.get_or_init(|| found.map(|it| it.resources).unwrap_or_default()),
        };
        known.get().copied().unwrap_or_else(find)
    }

    /// Code that can run blocks of this shape with these arguments, and that looks up each address
    /// if it `translates`.
    pub(in crate::kernel) fn variant(
        &self,
        kernel: &Kernel,
        (block, arguments): ([u32; 3], &[u8]),
        translates: bool,
    ) -> Result<Arc<Variant>> {
        let Variants { made, failure, resources } = &kernel.variants;
        let specialise = |general: &_, known| self.specialise(kernel, general, known);
        let made = &mut made.lock()[usize::from(translates && !self.interprets(kernel))];
        if let Some(family) =
            made.iter_mut().find(|it| it.general.block.is_none_or(|it| it == block))
        {
            return Ok(family.variant(arguments, specialise));
        }
        if let Some(error) = failure.get() {
            return Err(error.clone());
        }
        let block = (!self.interprets(kernel) && made.len() < SPECIALISED_SHAPES).then_some(block);
        let (general, found) =
            isolate(|| self.make(kernel, block, translates)).map_err(|error| {
                let error = error.status.because(format!("cannot run kernel `{kernel}`: {error}"));
                if error.is_transient() { error } else { failure.get_or_init(|| error).clone() }
            })?;
        resources.get_or_init(|| found);
        let specialises =
            matches!(self.tier, Tier::Auto | Tier::Llvm) && !self.llvm.is_off() && !translates;
        let worth_knowing =
            specialises.then(|| general.executable().code.layout().worth_knowing.clone());
        let family = made.push_mut(Family::new(general, worth_knowing.unwrap_or_default()));
        Ok(family.variant(arguments, specialise))
    }

    /// A variant for some `arguments`. Unless the cache has its code, it borrows the `general`
    /// one's.
    fn specialise(
        &self,
        kernel: &Kernel,
        general: &Arc<Variant>,
        arguments: Vec<(Argument, u64)>,
    ) -> Arc<Variant> {
        let goal = CodeSpec { arguments, ..CodeSpec::new(Backend::Llvm, general.block, false) };
        if let Some(Ok(code)) = self.fetch(kernel, &goal).map(|it| self.load(kernel, &goal, &it)) {
            return Variant::new(general.block, FirstCode::Own(code, Executor::Llvm), None);
        }
        let hotness = if self.tier == Tier::Llvm {
            Hotness::soon(goal)
        } else {
            let heat = self.heat(kernel, &goal).filter(|&heat| heat > 0);
            Hotness::towards(goal, general.executable().addresses.len(), heat)
        };
        Variant::new(general.block, FirstCode::Borrowed(general.clone()), Some(hotness))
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
            [0, backends.len() - 1].map(|at| CodeSpec::new(backends[at], block, translates));
        let shapes = || [block].into_iter().chain(block.map(|_| None));
        let specs = backends.iter().flat_map(|&backend| {
            shapes().map(move |block| CodeSpec::new(backend, block, translates))
        });
        let cached = specs.filter_map(|spec| Some((self.fetch(kernel, &spec)?, spec))).next();
        let has_run_before = cached.is_some();
        let (artefact, spec) = match cached {
            Some(found) => found,
            None => (self.build(kernel, &quickest, &|| ())?, quickest),
        };
        let can_improve = self.tier == Tier::Auto && spec != best;
        let heat = (can_improve && has_run_before).then(|| self.heat(kernel, &best)).flatten();
        let hotness = can_improve.then(|| Hotness::towards(best, artefact.code.len(), heat));
        let code = FirstCode::Own(self.load(kernel, &spec, &artefact)?, spec.executor());
        Ok((Variant::new(block, code, hotness), artefact.resources))
    }

    fn interprets(&self, kernel: &Kernel) -> bool {
        self.tier == Tier::Interp || kernel.source.cast.is_some()
    }

    fn interpret(&self, kernel: &Kernel) -> Result<(Arc<Variant>, Resources)> {
        let (translation, mut files) = (self.translate(kernel)?, self.dumps.of(kernel, "interp"));
        tracing::info!("interpreting `{kernel}`");
        let code = translation.interpret(&mut |stage, text| files.stage(stage, text))?;
        Ok((
            Variant::new(None, FirstCode::Own(code, Executor::Interpreter), None),
            translation.resources,
        ))
    }
}
