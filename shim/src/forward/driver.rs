//! NVIDIA's driver, opened at the first call to it and never closed.

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use once_cell::race::OnceBox;
use rouge_device::{Result, Status};

use crate::ffi::Entry;

/// Calls the driver's function of this name, and gives its status. The arguments must have the
/// types that `cuda.h` declares, and be what the function asks for.
macro_rules! real {
    (@hole $argument:expr) => { _ };
    ($name:ident($($argument:expr),*)) => {{
        static ADDRESS: once_cell::race::OnceNonZeroUsize = once_cell::race::OnceNonZeroUsize::new();
        let find = || $crate::forward::driver::find(stringify!($name)).ok();
        match ADDRESS.get_or_try_init(|| find().and_then(|it| std::num::NonZero::new(it as usize)).ok_or(())) {
            Ok(address) => {
                let function: unsafe extern "C" fn($(real!(@hole $argument)),*) -> $crate::forward::Code =
                    std::mem::transmute(address);
                function($($argument),*)
            }
            Err(()) => rouge_device::Status::NotSupported as $crate::forward::Code,
        }
    }};
}

/// The address of one of its functions.
pub fn find(symbol: &str) -> Result<Entry> {
    // SAFETY: the symbol is taken as an address and nothing more.
    let found = unsafe { library()?.get::<Entry>(symbol.as_bytes()) };
    let missing = |_| Status::NotSupported.because(format!("NVIDIA's driver has no {symbol}"));
    Ok(*found.map_err(missing)?)
}

/// By its full path, since its soname means Rouge.
fn library() -> Result<&'static Library> {
    static LIBRARY: OnceBox<Library> = OnceBox::new();
    LIBRARY.get_or_try_init(|| {
        let path = super::driver_path().ok_or(Status::NoDevice)?;
        tracing::info!("forwarding to {}", path.display());
        // SAFETY: the program would have loaded this library itself, were Rouge not in its place.
        let opened = unsafe { Library::open(Some(path), RTLD_NOW | RTLD_LOCAL) };
        let failed =
            |error| Status::NoDevice.because(format!("cannot load NVIDIA's driver: {error}"));
        opened.map(Box::new).map_err(failed)
    })
}
