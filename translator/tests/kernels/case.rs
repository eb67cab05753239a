//! A kernel with a launch, and a device just large enough to run it.
//!
//! The kernel is `test(.param .u64 out, .param .u64 in)`, and may leave out `in`. `out` starts as
//! zeros, and `in` holds [`INPUT_WORDS`] fixed pseudo-random words. Comments describe the launch:
//!
//! - `// grid: 2 3` and `// block: 33`, where a missing number is 1;
//! - `// shared: 64`, the bytes of dynamic shared memory;
//! - `// host sets: 5`, a word of `out` that becomes 1 once every block has yielded.
//!
//! One thread runs all the blocks, in turn, so a kernel that does not yield when it must hangs.

use std::collections::VecDeque;

use rouge_ptx::{Module, VariableId};
use rouge_translator::abi::{CONST_WINDOW, SHARED_WINDOW};
use rouge_translator::runtime::{Code, Fault, Launch, Outcome, Params, Worker};
use rouge_translator::sanitizer::{Checks, Finding};
use rouge_translator::{DeviceModel, Executable, Program, Storage, Translation};

use crate::checked::{Findings, checker_for};
use crate::engine::{Engine, dump};
use crate::host::{BIAS, TestHost};

pub const INPUT_WORDS: usize = 4096;
/// The limit on a thread's stack, which is CUDA's default.
const STACK_SIZE: u32 = 1024;

pub struct Case {
    text: String,
    program: Program,
    kernel: Translation,
    pub input: Vec<u32>,
}

/// All that a run did.
#[derive(Debug, PartialEq)]
pub struct Run {
    pub out: Vec<u32>,
    pub printed: String,
    pub fault: Option<Fault>,
    pub findings: Vec<Finding>,
}

/// Zeroed memory, aligned as `cudaMalloc` aligns it.
struct Buffer(Vec<u8>);

impl Buffer {
    const ALIGN: usize = 256;

    fn new(size: usize, start: &[u8]) -> Buffer {
        let mut buffer = Buffer(vec![0; size + Buffer::ALIGN]);
        buffer.write(0, start);
        buffer
    }

    fn bytes(&mut self) -> &mut [u8] {
        let skip = self.0.as_ptr().align_offset(Buffer::ALIGN);
        &mut self.0[skip..]
    }

    fn write(&mut self, offset: usize, bytes: &[u8]) {
        self.bytes()[offset..][..bytes.len()].copy_from_slice(bytes);
    }

    fn address(&mut self) -> u64 {
        (self.bytes().as_mut_ptr() as u64).wrapping_sub(BIAS)
    }
}

impl Case {
    /// The error is the message that a user would see.
    pub fn new(text: &str) -> Result<Case, String> {
        Case::translate(text, None)
    }

    /// The same, with every check.
    pub fn checked(text: &str) -> Result<Case, String> {
        Case::translate(text, Some(Checks::ALL))
    }

    fn translate(text: &str, checks: Option<Checks>) -> Result<Case, String> {
        dump("ptx", &text);
        let module = Module::parse(text).map_err(|error| error.to_string())?;
        let id = module.function("test").ok_or("there is no kernel `test`")?;
        let program = Program::new(module).map_err(|error| error.to_string())?;
        let kernel = Translation::new(
            &program,
            id,
            &DeviceModel::DEFAULT,
            checks.map(rouge_translator::Tool::Sanitizer),
        )
        .map_err(|error| error.to_string())?;
        let input = (1..=INPUT_WORDS as u32).map(scramble).collect();
        Ok(Case { text: text.into(), program, kernel, input })
    }

    /// What follows each `// name:`.
    pub fn directives(&self, name: &str) -> impl Iterator<Item = &str> {
        let comments = self.text.lines().filter_map(|line| line.strip_prefix("// "));
        comments.filter_map(move |comment| comment.strip_prefix(name)?.strip_prefix(": "))
    }

    fn numbers(&self, name: &str) -> impl Iterator<Item = u32> {
        self.directives(name).flat_map(str::split_whitespace).map(|word| word.parse().unwrap())
    }

    fn shape(&self, name: &str) -> [u32; 3] {
        let mut numbers = self.numbers(name);
        [(); 3].map(|()| numbers.next().unwrap_or(1))
    }

    pub fn build(&self, engine: Engine) -> Result<Executable, String> {
        engine.build(&self.kernel, self.shape("block"))
    }

    /// Runs the kernel with room for `words` in `out`.
    pub fn run(&self, executable: Executable, words: usize) -> Run {
        let input: Vec<u8> = self.input.iter().flat_map(|word| word.to_le_bytes()).collect();
        let (mut out, mut input) = (Buffer::new(4 * words, &[]), Buffer::new(input.len(), &input));
        let (mut constants, mut host) =
            (Buffer::new(CONST_WINDOW as usize, &[]), TestHost::default());
        let (symbols, mut globals) = self.load_variables(&mut constants);
        let findings = Findings::default();
        let arguments = [out.address(), input.address()].map(u64::to_le_bytes);
        let buffers = [&mut out, &mut input, &mut constants].into_iter().chain(&mut globals);
        let memory =
            buffers.map(|it| it.address()..it.address() + (it.0.len() - Buffer::ALIGN) as u64);
        host.checker =
            checker_for(&executable, (arguments.as_flattened(), &symbols), memory, &findings);
        let dynamic_shared_size: u32 = self.numbers("shared").sum();
        let shared_limit = match host.checker {
            Some(_) => SHARED_WINDOW,
            None => (self.kernel.resources.shared_size + dynamic_shared_size).next_multiple_of(128),
        };
        let mut params = Params::default();
        params.set(arguments.as_flattened());
        let launch = Launch {
            grid: self.shape("grid"),
            block: self.shape("block"),
            cluster: [1; 3],
            part: [0, self.shape("block").iter().product()],
            dynamic_shared_size,
            shared_limit,
            bias: BIAS,
            is_linear: false,
            large_output: 1,
            deadline: None,
            stack_size: STACK_SIZE,
            params: &params,
            constants: constants.address(),
            symbols: &symbols,
            host: &host,
        };
        let set_flags =
            || self.numbers("host sets").for_each(|word| out.write(4 * word as usize, &[1]));
        let fault = run_grid(&executable.code, &launch, set_flags).err();
        let out = out.bytes().as_chunks().0[..words].iter().map(|&word| u32::from_le_bytes(word));
        host.checker.iter().for_each(|checker| _ = checker.finish());
        let findings = findings.lock().unwrap().clone();
        Run { out: out.collect(), printed: host.printed.into_inner().unwrap(), fault, findings }
    }

    /// Gives the address of each variable, and the memory that holds the global ones.
    fn load_variables(&self, constants: &mut Buffer) -> (Vec<u64>, Vec<Buffer>) {
        let variables = &self.program.module().variables;
        let ids = (0..variables.len()).map(VariableId::new);
        let mut globals: Vec<_> =
            variables.iter().map(|v| Buffer::new(v.size as usize, &[])).collect();
        let address = |id: VariableId| match self.program.storage(id) {
            Storage::Global => globals[id.index()].address(),
            Storage::Const(offset) => constants.address() + u64::from(offset),
            Storage::Elsewhere => 0,
        };
        let symbols: Vec<u64> = ids.clone().map(address).collect();
        for id in ids {
            let value = self.program.initial_value(id, &symbols);
            match self.program.storage(id) {
                Storage::Const(offset) => constants.write(offset as usize, &value),
                _ => globals[id.index()].write(0, &value),
            }
        }
        (symbols, globals)
    }
}

/// Starts every block, and then resumes those that yielded until all are done.
fn run_grid(code: &Code, launch: &Launch, mut all_started: impl FnMut()) -> Result<(), Fault> {
    let [width, height, depth] = launch.grid;
    let (mut worker, mut yielded) = (Worker::default(), VecDeque::new());
    for index in 0..width * height * depth {
        let ctaid = [index % width, index / width % height, index / (width * height)];
        // SAFETY: the tests' kernels keep within their buffers.
        if unsafe { worker.run(code, launch, [ctaid].into_iter()) }? == Outcome::Yielded {
            assert!(code.polls(), "code yielded that says it never does");
            yielded.push_back(std::mem::take(&mut worker));
        }
    }
    all_started();
    while let Some(mut worker) = yielded.pop_front() {
        // SAFETY: as above.
        if unsafe { worker.resume(code, launch) }? == Outcome::Yielded {
            yielded.push_back(worker);
        }
    }
    Ok(())
}

/// A hash whose every bit depends on every bit of its argument.
fn scramble(x: u32) -> u32 {
    let mix = |x: u32| (x ^ x >> 16).wrapping_mul(0x9e37_79b1);
    let x = mix(mix(x));
    x ^ x >> 15
}

/// Says where two outputs first differ, if they do.
pub fn difference(expected: &[u32], actual: &[u32]) -> Option<String> {
    let mut wrong = (0..expected.len()).filter(|&at| expected[at] != actual[at]);
    let at = wrong.next()?;
    let others = wrong.count();
    Some(format!(
        "word {at} is {:#x} and not {:#x}; {others} more differ",
        actual[at], expected[at]
    ))
}
