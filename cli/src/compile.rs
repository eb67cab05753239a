//! `rouge compile`: a file's kernels at any stage of translation, for any target.

use std::fs;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use rouge_llvm::{Job, Library, Output};
use rouge_ptx::{FunctionId, Module, display};
use rouge_translator::abi::MAX_THREADS;
use rouge_translator::backend::llvm::{Cpu, Gpu, Standalone, restore_header};
use rouge_translator::backend::{self, Options};
use rouge_translator::front::Program;

use crate::text::printable;
use crate::{Result, input};

/// Compile the kernels in a file, for this machine or another
#[derive(clap::Args)]
pub struct Compile {
    /// A program, a shared library, an object file, a fatbin, a cubin or PTX
    file: PathBuf,
    /// What to write
    #[arg(long, value_enum, default_value = "asm")]
    emit: Emit,
    /// A target triple, or its first word: x86_64 (or a level, up to x86-64-v4), aarch64, riscv64,
    /// mips64el, nvptx64 or amdgcn
    #[arg(long, value_name = "TRIPLE", default_value = "host", value_parser = Target::parse)]
    target: Target,
    /// Only the kernels with this name, mangled or not
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,
    /// Make CPU code that is faster, but runs blocks of this shape only
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = parse_block)]
    block: Option<[u32; 3]>,
    /// Where to write, in place of standard output. A CPU object's header goes beside it
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Emit {
    /// The PTX in the file, or for nvptx64 what Rouge makes of it
    Ptx,
    /// Rouge's IR: vectorised for a CPU, and for one thread of a GPU
    Ir,
    /// Cranelift's IR, for the host
    Clif,
    /// LLVM IR
    Llvm,
    /// Assembly, from LLVM
    Asm,
    /// An ELF object, from LLVM
    Obj,
    /// The C header that launches the kernels in a CPU object
    Header,
}

#[derive(Clone, Copy, PartialEq)]
enum Target {
    Cpu(Cpu),
    Gpu(Gpu),
}

impl Target {
    fn parse(triple: &str) -> std::result::Result<Target, &'static str> {
        let named = |name| Cpu::named(name).map(Target::Cpu).or(Gpu::named(name).map(Target::Gpu));
        let architecture = triple.split('-').next().unwrap_or_default();
        let target = match triple {
            "host" => Cpu::host().map(Target::Cpu),
            _ => named(triple).or_else(|| named(architecture)),
        };
        target.ok_or(
            "the targets are host, x86_64, x86-64-v2 to -v4, aarch64, riscv64, mips64el, nvptx64 \
             and amdgcn",
        )
    }
}

fn parse_block(text: &str) -> std::result::Result<[u32; 3], String> {
    let mut sizes = text.split([',', 'x']).map(|size| size.parse().unwrap_or(0));
    let block = [(); 3].map(|()| sizes.next().unwrap_or(1));
    let threads = block.into_iter().fold(1, u32::saturating_mul);
    let is_valid = sizes.next().is_none() && (1..=MAX_THREADS).contains(&threads);
    is_valid
        .then_some(block)
        .ok_or(format!("a block has 1 to {MAX_THREADS} threads, on up to 3 axes"))
}

impl Compile {
    pub fn run(self, out: &mut impl Write) -> Result<ExitCode> {
        if self.emit == Emit::Obj && self.output.is_none() && io::stdout().is_terminal() {
            return Err("an object is not for a terminal: name a file with -o".into());
        }
        let program = Program::new(self.module()?)?;
        let kernels = self.kernels_of(program.module());
        let bytes = match (self.emit, self.target) {
            (Emit::Ptx, target) if target != Target::Gpu(Gpu::Nvptx) => {
                program.module().sources().collect::<String>().into()
            }
            (Emit::Clif, _) => self.clif(&program, &kernels)?.into(),
            (_, Target::Cpu(cpu)) => self.for_cpu(cpu, &program, &kernels)?,
            (_, Target::Gpu(gpu)) => self.for_gpu(gpu, &program, &kernels)?,
        };
        match &self.output {
            Some(path) => write(path, &bytes)?,
            None => out.write_all(&bytes)?,
        }
        Ok(ExitCode::SUCCESS)
    }

    /// The modules that have a wanted kernel, as one.
    fn module(&self) -> Result<Module> {
        let (mut wanted, mut failure) = (Vec::<Module>::new(), None);
        for module in input::modules(&self.file)? {
            // A program may hold a kernel more than once.
            let is_known = |name| wanted.iter().any(|earlier| earlier.function(name).is_some());
            match module {
                Ok(module)
                    if self.kernels_of(&module).iter().all(|&id| is_known(&module[id].name)) => {}
                Ok(module) => wanted.push(module),
                Err(error) => failure = Some(error),
            }
        }
        let file = printable(self.file.display());
        match (failure, &self.kernel, wanted.len()) {
            (Some(error), None, _) | (Some(error), _, 0) => Err(format!("{file}: {error}").into()),
            (_, Some(name), 0) => {
                Err(format!("{file} has no kernel `{name}`; `rouge inspect` lists them").into())
            }
            (_, None, 0) => Err(format!("{file} has no kernels").into()),
            (_, _, 1) => Ok(wanted.remove(0)),
            _ => rouge_ptx::link_partial(&wanted).map_err(|error| {
                format!("{file}: its modules clash ({error}); pick one with --kernel").into()
            }),
        }
    }

    fn kernels_of(&self, module: &Module) -> Vec<FunctionId> {
        let is_wanted =
            |name: &str| self.kernel.as_ref().is_none_or(|wanted| goes_by(name, wanted));
        module.kernels().filter(|(_, kernel)| is_wanted(&kernel.name)).map(|(id, _)| id).collect()
    }

    fn options(&self) -> Options {
        Options { block: self.block, width: None }
    }

    fn clif(&self, program: &Program, kernels: &[FunctionId]) -> Result<String> {
        if Some(self.target) != Cpu::host().map(Target::Cpu) {
            return Err("Cranelift compiles for the host only".into());
        }
        let mut text = String::new();
        for &kernel in kernels {
            backend::compile(&program.translate(kernel)?, self.options(), &mut |stage, ir| {
                if stage == "clif" {
                    text += &format!("{ir}\n");
                }
            })?;
        }
        Ok(text)
    }

    fn for_cpu(&self, cpu: Cpu, program: &Program, kernels: &[FunctionId]) -> Result<Vec<u8>> {
        let standalone = Standalone::new(program, kernels, cpu, self.options())?;
        Ok(match self.emit {
            Emit::Ir => {
                standalone.functions().map(|func| format!("{func}\n")).collect::<String>().into()
            }
            Emit::Header => standalone.header()?.into(),
            Emit::Obj => {
                let header = standalone.header()?;
                let object = self.finish(standalone.job(Output::Object)?)?;
                if let Some(path) = &self.output {
                    write(&path.with_extension("h"), header.as_bytes())?;
                }
                object
            }
            _ => self.finish(standalone.job(Output::Assembly)?)?,
        })
    }

    fn for_gpu(&self, gpu: Gpu, program: &Program, kernels: &[FunctionId]) -> Result<Vec<u8>> {
        let output = match (self.emit, gpu) {
            (Emit::Ir, _) => {
                let lower = |&id| Ok(format!("{}\n", gpu.lower(&program.translate(id)?)));
                return Ok(kernels.iter().map(lower).collect::<Result<String>>()?.into());
            }
            (Emit::Header, _) => return Err("only a CPU object has a header".into()),
            (Emit::Obj, Gpu::Nvptx) => {
                return Err(
                    "only NVIDIA's ptxas makes objects for nvptx64: give it --emit ptx".into()
                );
            }
            (Emit::Obj, Gpu::Amdgpu) => Output::Object,
            _ => Output::Assembly,
        };
        let module = gpu.module(program, kernels, output)?;
        if let Some(refusal) = module.refusals.into_iter().next() {
            return Err(refusal.into());
        }
        let code = self.finish(module.job)?;
        if gpu == Gpu::Nvptx && self.emit != Emit::Llvm {
            return Ok(restore_header(&String::from_utf8(code)?, program.module()).into());
        }
        Ok(code)
    }

    /// Has LLVM do a job, unless its IR is all that is wanted.
    fn finish(&self, job: Job) -> Result<Vec<u8>> {
        if self.emit == Emit::Llvm {
            Ok(job.ir.into())
        } else {
            Ok(Library::find()?.compile(&job)?)
        }
    }
}

/// Whether `wanted` is a kernel's symbol, or its name in the source with or without the rest of its
/// declaration.
fn goes_by(symbol: &str, wanted: &str) -> bool {
    let declaration = display::declaration(symbol);
    let declaration = declaration.trim_start_matches("void ");
    let rest = declaration.strip_prefix(wanted.trim_start_matches("void "));
    symbol == wanted || rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['(', '<']))
}

fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    Ok(fs::write(path, bytes).map_err(|error| format!("{}: {error}", printable(path.display())))?)
}
