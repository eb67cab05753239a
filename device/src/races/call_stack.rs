//! Where a thread of the program is. That is cheap to note, and is looked up only for a report.

use std::ffi::c_void;
use std::path::Path;

use rouge_ptx::SourceLine;

/// The most frames that are kept, Rouge's own among them.
const FRAMES: usize = 24;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct CallStack([usize; FRAMES]);

impl CallStack {
    pub fn here() -> CallStack {
        let mut addresses = [0; FRAMES];
        let mut free = addresses.iter_mut();
        // SAFETY: only on Windows does the unwinder need the lock that this leaves out.
        unsafe {
            backtrace::trace_unsynchronized(|frame| {
                free.next().map(|it| *it = frame.ip() as usize).is_some()
            })
        };
        CallStack(addresses)
    }

    /// Where the thread was when it got the signal that it is handling.
    pub fn interrupted() -> CallStack {
        let CallStack(mut addresses) = CallStack::here();
        // The first frame that is not Rouge's returns from the handler. The next has the address of
        // the instruction itself, where a caller has that of the following one.
        let mut others = addresses.iter_mut().skip_while(|it| is_rouges(**it)).skip(1);
        others.next().into_iter().for_each(|address| *address += 1);
        CallStack(addresses)
    }

    /// The lines of the program's own code, innermost first, if it was built with `-g`.
    pub fn lines(&self) -> Vec<SourceLine> {
        let mut lines = Vec::new();
        let mut is_in_stub = false;
        for &address in self.0.iter().filter(|&&it| it != 0 && !is_rouges(it)) {
            backtrace::resolve(address as *mut c_void, |symbol| {
                // nvcc launches through a stub, which a function with the kernel's name calls.
                let name = symbol.name().map_or_else(String::new, |it| it.to_string());
                let is_stub = name.contains("__device_stub_");
                if std::mem::replace(&mut is_in_stub, is_stub) || is_stub {
                    return lines.clear();
                }
                let file = symbol.filename().filter(|it| it.is_file()).and_then(Path::to_str);
                let line = file.zip(symbol.lineno());
                lines.extend(line.map(|(file, line)| SourceLine { file: file.into(), line }));
            });
        }
        lines
    }
}

/// Whether code is in the same file as this.
fn is_rouges(address: usize) -> bool {
    // SAFETY: all zeros is a valid record, and `dladdr` only fills it.
    unsafe {
        let mut object: libc::Dl_info = std::mem::zeroed();
        let mut own = object;
        libc::dladdr(is_rouges as *const c_void, &mut own);
        libc::dladdr(address as *const c_void, &mut object);
        object.dli_fbase == own.dli_fbase
    }
}
