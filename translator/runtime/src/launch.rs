//! What all the blocks of a launch share.

use std::mem::MaybeUninit;
use std::time::Instant;

use rouge_ir::abi::PARAM_WINDOW;

use crate::Host;

/// One launch of a kernel.
#[derive(Clone, Copy)]
pub struct Launch<'a> {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// The blocks of a cluster, along each axis. Each divides the grid's.
    pub cluster: [u32; 3],
    /// As [`Context::part`](rouge_ir::abi::Context::part).
    pub part: [u32; 2],
    pub dynamic_shared_size: u32,
    /// Where a block's shared memory ends.
    pub shared_limit: u32,
    /// What turns a device address into the host address of its bytes.
    pub bias: u64,
    /// Whether every address has that bias. If not, [`Host::translate`] gives each its own.
    pub is_linear: bool,
    /// As [`Context::large_output`](rouge_ir::abi::Context::large_output).
    pub large_output: u64,
    /// When the interpreter gives up, and yields.
    pub deadline: Option<Instant>,
    /// The limit on each thread's stack, as CUDA counts it.
    pub stack_size: u32,
    pub params: &'a Params,
    /// The device address of the constant bank: [`CONST_WINDOW`](rouge_ir::abi::CONST_WINDOW)
    /// bytes, all of them readable, of which no other variable takes any.
    pub constants: u64,
    /// The address of each of the module's variables.
    pub symbols: &'a [u64],
    pub host: &'a dyn Host,
}

impl Launch<'_> {
    /// How many threads a block has.
    pub fn threads(&self) -> u32 {
        self.block.iter().product()
    }

    /// Whether a cluster is more than one block.
    pub fn has_clusters(&self) -> bool {
        self.cluster != [1; 3]
    }

    /// How many clusters there are along each axis.
    pub fn clusters(&self) -> [u32; 3] {
        if self.has_clusters() {
            [0, 1, 2].map(|it| self.grid[it] / self.cluster[it])
        } else {
            self.grid
        }
    }

    /// The `%tid` of a block's thread with this index.
    pub fn tid(&self, thread: u32) -> [u32; 3] {
        let [x, y, _] = self.block;
        [thread % x, thread / x % y, thread / (x * y)]
    }
}

/// A kernel's arguments, at the start of a window that holds nothing else.
pub struct Params(Box<MaybeUninit<Window>>);

#[repr(align(128))]
struct Window {
    _bytes: [u8; PARAM_WINDOW as usize],
}

impl Default for Params {
    fn default() -> Params {
        Params(Box::new_uninit())
    }
}

impl Params {
    /// Copies an argument buffer, or as much of it as a kernel can have.
    pub fn set(&mut self, bytes: &[u8]) {
        let (window, size) = (self.0.as_mut_ptr(), bytes.len().min(size_of::<Window>()));
        // SAFETY: `size` is no more than either holds, and the box cannot overlap `bytes`.
        unsafe { window.cast::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), size) };
    }

    pub(crate) fn as_ptr(&self) -> *const u8 {
        self.0.as_ptr().cast()
    }
}
