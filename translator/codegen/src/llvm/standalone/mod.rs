//! Kernels as an object for a plain C program, and the header that launches them.
//!
//! The object holds each kernel's [`Entry`](rouge_ir::abi::Entry) and the module's variables. The
//! header holds a small runtime in C, which runs a grid's blocks one after another. That is all a
//! kernel can count on, so one that would call into Rouge is refused.

mod runtime;

use std::fmt::Write;

use cranelift_entity::EntityRef;
use rouge_compiler::Options;
use rouge_compiler::front::{Program, Resources, Storage};
use rouge_compiler::pipeline::vectorise;
use rouge_ir::abi::{self, Layout, WaitKind};
use rouge_ir::{Collective, DeviceModel, Function, Op, Routine};
use rouge_llvm::{Job, Output};
use rouge_ptx::{FunctionId, Module, VariableId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::cpu::Cpu;
use super::syntax::{Operand, Ty, list};
use super::variables::{self, Initializer};
use crate::Error;

/// The stack of each thread of a kernel that recurses.
const STACK_SIZE: u32 = 32 << 10;

/// Some of a module's kernels, vectorised for a kind of CPU.
pub struct Standalone<'a> {
    program: &'a Program,
    cpu: Cpu,
    options: Options<'static>,
    kernels: Vec<Entry>,
    /// Starts the names of the module's own symbols, so that several objects can be linked.
    prefix: String,
    identifiers: FxHashMap<&'a str, String>,
}

struct Entry {
    id: FunctionId,
    func: Function,
    layout: Layout,
    resources: Resources,
}

impl<'a> Standalone<'a> {
    pub fn new(
        program: &'a Program,
        kernels: &[FunctionId],
        cpu: Cpu,
        options: Options<'static>,
    ) -> Result<Standalone<'a>, Error> {
        let target = cpu.target(options.width);
        let entry = |&id| {
            let kernel = program.translate(id, &DeviceModel::DEFAULT).map_err(Error::refused)?;
            let lanes = vectorise(kernel.func, options, &target, None, None, &mut |_, _| {});
            Ok(Entry {
                id,
                func: lanes.function,
                layout: lanes.layout,
                resources: kernel.resources,
            })
        };
        let kernels = kernels.iter().map(entry).collect::<Result<Vec<_>, Error>>()?;
        let identifiers = identifiers(program.module());
        let first = kernels.first().map_or("", |entry| &identifiers[&*entry.func.name]);
        let prefix = format!("rouge_module_{first}");
        Ok(Standalone { program, cpu, options, kernels, prefix, identifiers })
    }

    /// Each kernel's lane IR.
    pub fn functions(&self) -> impl Iterator<Item = &Function> {
        self.kernels.iter().map(|entry| &entry.func)
    }

    /// The job of compiling the kernels and the variables.
    pub fn job(&self, output: Output) -> Result<Job, Error> {
        let named = |func: &Function| {
            (format!("rouge_entry_{}", self.identifiers[&*func.name]), func.clone())
        };
        let mut job = self.cpu.job(self.functions().map(named), output)?;
        job.ir += &self.variables()?;
        Ok(job)
    }

    /// The global variables, the constant bank, and the table of their addresses.
    fn variables(&self) -> Result<String, Error> {
        let (module, prefix) = (self.program.module(), &self.prefix);
        let (mut text, mut bank) = (String::from("\n"), Initializer::default());
        for (id, storage) in variables::defined(self.program) {
            if let Storage::Const(offset) = storage {
                bank.pad_to(offset.into());
                bank.append(self.program, id, |id| self.address(id))?;
            } else {
                let (mut value, name) = (Initializer::default(), self.address(id).name);
                value.append(self.program, id, |id| self.address(id))?;
                _ = writeln!(text, "{name} = internal global {value}, align {}", module[id].align);
            }
        }
        bank.pad_to(abi::CONST_WINDOW.into());
        _ = writeln!(text, "@{prefix}_constants = global {bank}, align 256");
        let count = module.variables.len();
        let addresses = list((0..count).map(|index| self.address(VariableId::new(index))));
        _ = writeln!(text, "@{prefix}_symbols = constant [{count} x ptr] [{addresses}], align 8");
        Ok(text)
    }

    fn address(&self, id: VariableId) -> Operand {
        Ty::POINTER.named(match self.program.storage(id) {
            Storage::Global => format!("@rouge_variable_{}", id.index()),
            Storage::Const(at) => {
                format!("getelementptr (i8, ptr @{}_constants, i64 {at})", self.prefix)
            }
            Storage::Elsewhere => "null".into(),
        })
    }

    /// The C header. It fails if a kernel needs more than the header's runtime.
    pub fn header(&self) -> Result<String, Error> {
        let (module, prefix) = (self.program.module(), &self.prefix);
        let mut text = format!(
            "{INTRODUCTION}#ifndef {prefix}_h\n#define {prefix}_h\n\n{}\n",
            runtime::source()
        );
        text += "#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n";
        _ = writeln!(
            text,
            "extern char {prefix}_constants[];\nextern void *const {prefix}_symbols[];"
        );
        for (id, _) in variables::defined(self.program) {
            let name = &self.identifiers[&*module[id].name];
            _ = writeln!(text, "#define rouge_variable_{name} ({prefix}_symbols[{}])", id.index());
        }
        for entry in &self.kernels {
            check_standalone(entry)?;
            text += &self.launcher(entry);
        }
        Ok(text + "\n#ifdef __cplusplus\n}\n#endif\n#endif\n")
    }

    fn launcher(&self, Entry { id, func, layout, resources }: &Entry) -> String {
        let (name, prefix, signature) =
            (&self.identifiers[&*func.name], &self.prefix, self.program.signature(*id));
        // A last pair keeps the array from being empty.
        let params = signature.params.iter().cloned().chain([0..0; 1]);
        let params = list(params.map(|bytes| format!("{{{}, {}}}", bytes.start, bytes.len())));
        let block = list(self.options.block.or(signature.required_block).unwrap_or_default());
        let fma = if self.cpu.native().fma { "NULL" } else { "rouge_fma" };
        let stride = layout.local_size + if layout.stack { STACK_SIZE } else { 0 };
        let sizes = list([
            signature.max_threads,
            resources.shared_size,
            stride,
            layout.capacity,
            layout.state_size,
        ]);
        let count = signature.params.len();
        format!(
            "
uint32_t rouge_entry_{name}(struct rouge_context *);

static inline enum rouge_status rouge_launch_{name}(
    rouge_dim3 grid, rouge_dim3 block, uint32_t shared_size, void **args) {{
    static const uint32_t params[][2] = {{{params}}};
    static const struct rouge_kernel kernel = {{
        rouge_entry_{name}, {prefix}_constants, {prefix}_symbols, {fma},
        {sizes}, {{{block}}}, {count}, params}};
    return rouge_launch(&kernel, grid, block, shared_size, args);
}}
"
        )
    }
}

const INTRODUCTION: &str = "\
/* Launches the CUDA kernels in the object that `rouge compile` made along with this header.
 *
 * rouge_launch_KERNEL(grid, block, shared_size, args) runs a grid on the calling thread, and returns
 * when it is done. As for cudaLaunchKernel, args[i] points to parameter i. A kernel may use any of
 * the program's memory. rouge_variable_NAME is the address of a __device__ or __constant__ variable.
 */
";

/// Refuses a kernel that calls into Rouge's runtime, and names the instruction that does.
fn check_standalone(Entry { func, layout, .. }: &Entry) -> Result<(), Error> {
    let name = |routine: Routine| layout.routines[routine.index()].intrinsic.to_string();
    let waits = layout.waits.iter().map(|wait| match wait.kind {
        WaitKind::Warp(Collective::Sync) => "bar.warp.sync".into(),
        WaitKind::Warp(Collective::Shuffle) => "shfl.sync".into(),
        WaitKind::Warp(Collective::Ballot) => "vote.sync".into(),
        WaitKind::Warp(Collective::Routine(routine) | Collective::Aligned(routine))
        | WaitKind::Barrier(routine) => name(routine),
    });
    let insts = func.reverse_postorder().into_iter().flat_map(|block| &func[block].insts);
    let invoked = insts.filter_map(|&inst| match (func[inst].op, func[inst].args.as_slice()) {
        (Op::Call, &[_, _, routine, ..]) => Some(
            func.constant(routine)
                .map_or("call".into(), |number| name(Routine::new(number as usize))),
        ),
        _ => None,
    });
    invoked.chain(waits).next().map_or(Ok(()), |what| {
        Err(Error::Refused(format!(
            "kernel `{}` has `{what}`, which needs Rouge's library",
            func.name
        )))
    })
}

/// A C identifier for each name of a module. `$` and `%` become `_`, and more `_` are appended
/// until the identifier is unique.
fn identifiers(module: &Module) -> FxHashMap<&str, String> {
    let functions = module.functions.iter().map(|function| &*function.name);
    let names = functions.chain(module.variables.iter().map(|variable| &*variable.name));
    let mut taken: FxHashSet<String> = names.clone().map(String::from).collect();
    let mangle = |name: &str| {
        let mut identifier = name.replace(['$', '%'], "_");
        while identifier != name && !taken.insert(identifier.clone()) {
            identifier.push('_');
        }
        identifier
    };
    names.clone().zip(names.map(mangle)).collect()
}
