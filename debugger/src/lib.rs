//! Shows a kernel's threads to a stock gdb.
//!
//! The interpreter runs the kernel, and its probes keep a [`Session`] up to date with each thread's
//! frames. gdb never sees that. It sees [puppets](puppet): native functions that compute nothing,
//! with a few bytes for each step of the PTX, and with the source's [DWARF](dwarf). One thread of
//! the process, the [`stage`], walks through those to wherever a kernel's thread is. It does so
//! only where gdb has put a breakpoint, or is stepping.

mod dwarf;
mod elf;
mod jit;
mod puppet;
mod script;
mod session;
mod stage;
mod windows;

use std::io;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, LazyLock};

use memmap2::{Mmap, MmapMut};
use rouge_ptx::Module;
use rouge_translator::Watchlist;

use self::dwarf::Addresses;
pub use self::jit::rouge_debug_host_fault;
use self::script::Script;
pub use self::session::{Cast, Session};

/// `rouge debug` sets this.
pub const VARIABLE: &str = "ROUGE_DEBUG";

pub fn is_on() -> bool {
    static IS_ON: LazyLock<bool> = LazyLock::new(|| {
        cfg!(target_arch = "x86_64") && std::env::var_os(VARIABLE).is_some_and(|it| !it.is_empty())
    });
    *IS_ON
}

/// Tells gdb of a module, for good, unless that has no lines of source.
pub fn announce(module: &Module) -> io::Result<Option<&'static Cast>> {
    let Some(script) = Script::of(module) else { return Ok(None) };
    let bytes = puppet::assemble(&script, stage::cue as *const () as u64);
    let mut code = MmapMut::map_anon(bytes.len())?;
    code.copy_from_slice(&bytes);
    let code: &Mmap = Box::leak(Box::new(code.make_exec()?));
    let variables = Vec::from_iter(module.variables.iter().map(|_| AtomicU64::new(0))).leak();
    let [start, table] = [code.as_ptr() as u64, variables.as_ptr() as u64];
    let addresses = Addresses { code: start, variables: table, builtins: stage::builtins() };
    let (object, watchlist) = describe(module, &script, addresses)?;
    jit::register(object);
    let cast = Cast::new(start, &script, variables, Arc::new(watchlist));
    Ok(Some(Box::leak(Box::new(cast))))
}

/// An object file like the one that [`announce`] will give, so that gdb can check breakpoints and
/// their conditions before the program runs. Each module needs a `number` of its own.
pub fn preview(module: &Module, number: u32) -> io::Result<Option<Vec<u8>>> {
    let code = (u64::from(number) + 1) << 32;
    let addresses = Addresses { code, variables: code, builtins: code };
    Script::of(module).map(|script| Ok(describe(module, &script, addresses)?.0)).transpose()
}

fn describe(module: &Module, script: &Script, at: Addresses) -> io::Result<(Vec<u8>, Watchlist)> {
    let (sections, watchlist) = dwarf::write(module, script, at).map_err(io::Error::other)?;
    Ok((elf::write(module, script, at.code, &sections).map_err(io::Error::other)?, watchlist))
}
