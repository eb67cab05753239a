//! `rouge compile`: a file's kernels at any stage of translation, for any target.

mod selection;
mod target;

use std::fs;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use rouge_device::model;
use rouge_llvm::{Job, Library, Output};
use rouge_ptx::FunctionId;
use rouge_translator::llvm::{Cpu, Gpu, Standalone, restore_header};
use rouge_translator::{Backend, Options, Program, Translation};

use self::selection::Selection;
use self::target::{Target, parse_block};
use crate::error::{Result, with_path};

/// Compile the kernels in a file, for this machine or another
#[derive(clap::Args)]
pub struct Compile {
    #[command(flatten)]
    selection: Selection,
    /// What to write
    #[arg(long, value_enum, default_value = "asm")]
    emit: Emit,
    /// A target triple, or its first word: x86_64 (or a level, up to x86-64-v4), aarch64, riscv64,
    /// mips64el, nvptx64 or amdgcn
    #[arg(long, value_name = "TRIPLE", default_value = "host", value_parser = Target::parse)]
    target: Target,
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

impl Compile {
    pub fn run(self, out: &mut impl Write) -> Result<ExitCode> {
        if self.emit == Emit::Obj && self.output.is_none() && io::stdout().is_terminal() {
            return Err("an object is not for a terminal: name a file with -o".into());
        }
        let program = Program::new(self.selection.module()?)?;
        let kernels = self.selection.kernels_of(program.module());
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

    fn options(&self) -> Options<'static> {
        Options { block: self.block, ..Options::default() }
    }

    fn clif(&self, program: &Program, kernels: &[FunctionId]) -> Result<String> {
        if Some(self.target) != Cpu::host().map(Target::Cpu) {
            return Err("Cranelift compiles for the host only".into());
        }
        let mut text = String::new();
        for &kernel in kernels {
            let translation = Translation::new(program, kernel, model(), None)?;
            translation.compile(Backend::Cranelift, self.options(), &mut |stage, ir| {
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
                self.output.iter().try_for_each(|path| write_header(path, &header))?;
                object
            }
            _ => self.finish(standalone.job(Output::Assembly)?)?,
        })
    }

    fn for_gpu(&self, gpu: Gpu, program: &Program, kernels: &[FunctionId]) -> Result<Vec<u8>> {
        let output = match (self.emit, gpu) {
            (Emit::Ir, _) => {
                let lower = |&id| Ok(format!("{}\n", gpu.lower(&program.translate(id, model())?)));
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

fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    Ok(fs::write(path, bytes).map_err(with_path(path))?)
}

/// The user did not name this file, so it may replace only an earlier header of its kind.
fn write_header(object: &Path, header: &str) -> Result<()> {
    let path = object.with_extension("h");
    let opening = header.lines().next().unwrap_or_default().as_bytes();
    if path == object || fs::read(&path).is_ok_and(|old| !old.starts_with(opening)) {
        let cause = "the object's header would replace this file; give -o another name";
        return Err(with_path(&path)(cause).into());
    }
    write(&path, header.as_bytes())
}
