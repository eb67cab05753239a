//! What whoever runs the pipeline tells it.

use std::fmt::Display;

use rouge_ir::abi::Argument;

/// Is shown each stage's name and result.
pub type Dump<'a> = &'a mut dyn FnMut(&str, &dyn Display);

/// What a kernel is specialised for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Options<'a> {
    /// The only shape of block that the code can run, or none for any shape.
    pub block: Option<[u32; 3]>,
    /// The only values of these arguments that it can run with.
    pub arguments: &'a [(Argument, u64)],
    /// The lanes that run side by side, or none to let the pipeline choose.
    pub width: Option<u32>,
    /// Whether each address's bias is looked up, which is slow. Otherwise all have the launch's.
    pub translates: bool,
}

/// What the vectoriser needs to know of a machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    /// The size of a vector register.
    pub vector_bits: u32,
    /// How many vector registers there are.
    pub registers: u32,
    /// The lanes in a strand: 1, or a power of two from 4 to 128. By default each region gets what
    /// suits it. Either way, code that could tell runs a warp or more at a time.
    pub width: Option<u32>,
    /// Whether the runtime can have the processor flush subnormals as a GPU does.
    pub can_flush: bool,
    /// Whether the back end is LLVM, which alone folds floats, and can spell a prefetch and the
    /// call of a part.
    pub is_llvm: bool,
}

impl Target {
    /// Whether vector loads and stores can be masked, as they can with AVX2 and wider.
    pub fn masks_memory(self) -> bool {
        self.vector_bits > 128
    }

    /// Whether a mask has a bit for each lane, in a register of its own kind, as with AVX-512.
    pub fn has_mask_registers(self) -> bool {
        self.vector_bits == 512
    }
}
