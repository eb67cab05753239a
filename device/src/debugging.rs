//! The device's half of `rouge debug`.

use rouge_debugger::Cast;
pub use rouge_debugger::is_on;
use rouge_ptx::Module;

use crate::{Result, Status};

/// The modules of a larger file, such as PyTorch's, take too long to show to gdb before they are
/// used.
pub const LARGEST_EAGER: u64 = 100 << 20;

/// Has gdb stop at a fault of the host's own.
pub fn start() {
    if is_on() {
        rouge_engine::on_first_fault(rouge_debugger::rouge_debug_host_fault);
    }
}

/// Tells gdb of a module, if there is a gdb and the module has lines of source.
pub(crate) fn announce(module: &Module) -> Result<Option<&'static Cast>> {
    let cast = if is_on() { rouge_debugger::announce(module) } else { Ok(None) };
    cast.map_err(|error| {
        Status::OperatingSystem.because(format!("cannot describe a module to gdb: {error}"))
    })
}
