//! Takes one kernel through the front end, the passes, the sanitizer's pass and a back end.

use rouge_codegen::{Error, Machine, llvm};
use rouge_compiler::front::{Counted, Kernel, Program, Purpose, Resources};
use rouge_compiler::passes::access_checks::SharedMemory;
use rouge_compiler::pipeline::{self, Instrument, Vectorised};
use rouge_compiler::{Dump, Options, Target};
use rouge_ir::abi::WARP;
use rouge_ir::{DeviceModel, Function, Intrinsic};
use rouge_llvm::Job;
use rouge_ptx::FunctionId;
use rouge_runtime::{Code, Fault};
use rouge_sanitizer::{Checks, Metadata};

use crate::{Artefact, Executable};

#[derive(Clone, Copy)]
pub enum Backend<'a> {
    Cranelift,
    /// It gives a job's object. Those bytes after the second argument make one that
    /// [`Artefact::from_bytes`] reads.
    Llvm(&'a dyn Fn(&Job, Vec<u8>) -> rouge_llvm::Reply),
}

/// What probes are for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    Sanitizer(Checks),
    Counters,
    /// Its code is for the interpreter.
    Debugger,
}

/// A kernel as the front end leaves it, from which any tier can start.
pub struct Translation {
    func: Function,
    pub resources: Resources,
    /// As yet without sites.
    metadata: Option<Metadata>,
    counted: Vec<Counted>,
}

impl Translation {
    /// With a `tool`, compiled code has probes for it.
    pub fn new(
        program: &Program,
        kernel: FunctionId,
        model: &DeviceModel,
        tool: Option<Tool>,
    ) -> Result<Translation, rouge_ptx::Error> {
        let (purpose, checks) = match tool {
            None => (Purpose::Run, None),
            Some(Tool::Sanitizer(checks)) => (Purpose::Check, Some(checks)),
            Some(Tool::Debugger) => (Purpose::Debug, None),
            Some(Tool::Counters) => (Purpose::Count, None),
        };
        let Kernel { func, resources, debug_info, counted, .. } =
            program.translate_for(purpose, kernel, model)?;
        let metadata = checks.zip(debug_info).map(|(checks, info)| Metadata::new(checks, info));
        Ok(Translation { func, resources, metadata, counted })
    }

    /// Has its approximate instructions give a GPU's bits.
    pub fn make_exact(&mut self) {
        for routine in self.func.routines.values_mut() {
            if let Intrinsic::Compute(form) = &mut routine.intrinsic {
                form.is_exact = form.is_approximate();
            }
        }
    }

    /// Gets it ready for the interpreter, which has none of the sanitizer's probes.
    pub fn interpret(&self, dump: Dump) -> Result<Executable, Fault> {
        let mut func = self.func.clone();
        pipeline::prepare_for_cpu(&mut func);
        dump("prepared", &func);
        Ok(Executable {
            code: Code::interpreted(func)?.into(),
            metadata: None,
            counted: [].into(),
            addresses: 0..0,
        })
    }

    /// Compiles it for this machine.
    pub fn compile(
        &self,
        backend: Backend,
        options: Options,
        dump: Dump,
    ) -> Result<Artefact, Error> {
        match backend {
            Backend::Cranelift => {
                let machine = Machine::host()?;
                let target = machine.target(options.width);
                self.compile_for(target, options, dump, |func, _, dump| machine.compile(func, dump))
            }
            Backend::Llvm(llvm) => {
                let unknown =
                    || rouge_llvm::Error::Unavailable("this kind of CPU is not known".into());
                let cpu = llvm::Cpu::host().ok_or_else(unknown)?;
                let target =
                    Target { can_flush: cfg!(target_arch = "x86_64"), ..cpu.target(options.width) };
                self.compile_for(target, options, dump, |func, rest, dump| {
                    cpu.compile(func, &|job| llvm(job, rest.head(true)), dump)
                })
            }
        }
    }

    fn compile_for(
        &self,
        target: Target,
        options: Options,
        dump: Dump,
        emit: impl FnOnce(Function, &Artefact, Dump) -> Result<Vec<u8>, Error>,
    ) -> Result<Artefact, Error> {
        let (mut metadata, counted) = (self.metadata.clone(), self.counted.clone());
        let target =
            Target { width: (!counted.is_empty()).then_some(WARP).or(target.width), ..target };
        let mut pass =
            metadata.as_mut().map(|it| |func: &mut Function| rouge_sanitizer::pass::run(func, it));
        let instrument = pass.as_mut().map(|pass| pass as Instrument);
        let Resources { shared_size: static_size, uses_reserved_shared: uses_reserved, .. } =
            self.resources;
        let memory = Some(SharedMemory { static_size, uses_reserved });
        let Vectorised { function, layout, remarks } =
            pipeline::vectorise(self.func.clone(), options, &target, memory, instrument, dump);
        let rest = Artefact {
            resources: self.resources,
            layout,
            metadata,
            counted,
            remarks,
            code: vec![],
        };
        Ok(Artefact { code: emit(function, &rest, dump)?, ..rest })
    }
}
