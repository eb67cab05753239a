//! What a compiler's stubs tell the runtime before `main`: an object's fatbin, and the host
//! addresses that stand for its kernels and variables.
//!
//! Registering reads nothing and starts nothing. A fatbin is loaded when something in it is first
//! used.
//!
//! An object unregisters when it is closed, and also at exit, before some of the program's own
//! destructors have run. Those may still launch its kernels, so then it is only *retired*.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use once_cell::sync::OnceCell;
use parking_lot::Mutex;
use rouge_device::memory::{self, Kind};
use rouge_device::{Address, Kernel, Library, Platform, Result, Status, Variable, debugging};
use rouge_ffi::Value;

use super::module;
use crate::ffi::{Array, Handle, Out};
use crate::{current, image};

static IS_EXITING: AtomicBool = AtomicBool::new(false);
static RETIRED: Mutex<Vec<Arc<Fatbin>>> = Mutex::new(Vec::new());
/// The fatbins that are loaded, by the addresses of their libraries.
static LOADED: Mutex<BTreeMap<usize, Weak<Fatbin>>> = Mutex::new(BTreeMap::new());

/// Sets [`IS_EXITING`] from a thread-local destructor of the main thread, since `exit` runs those
/// before any exit handler.
fn watch_for_exit() {
    struct Watch;

    impl Drop for Watch {
        fn drop(&mut self) {
            IS_EXITING.store(true, Relaxed);
        }
    }

    thread_local!(static WATCH: Watch = const { Watch });
    // SAFETY: `gettid` takes nothing and cannot fail.
    if unsafe { libc::syscall(libc::SYS_gettid) } as u32 == std::process::id() {
        _ = WATCH.try_with(|_| ());
    }
}

/// One object's device code.
struct Fatbin {
    wrapper: Array<u8>,
    library: OnceCell<Result<Arc<Library>>>,
    /// The host addresses that it has registered.
    hosts: Mutex<Vec<Handle<Registered>>>,
    /// The name of each `__managed__` variable, and the pointer by which the host reaches it.
    managed: Mutex<Vec<(String, Out<'static, Address>)>>,
}

// SAFETY: the pointers are into the object that registered it, which unregisters it before it goes.
unsafe impl Send for Fatbin {}
// SAFETY: as above, and the wrapper is only read.
unsafe impl Sync for Fatbin {}

impl Fatbin {
    fn library(self: &Arc<Self>) -> Result<Arc<Library>> {
        let note = |it: &Arc<_>| _ = LOADED.lock().insert(Handle::of(it).0, Arc::downgrade(self));
        // SAFETY: the wrapper is in the object that registered it, until that unregisters it.
        let load = || match unsafe { image::load(self.wrapper) } {
            Err(error) if error.is_transient() => Err(error),
            outcome => Ok(outcome.inspect(note)),
        };
        self.library.get_or_try_init(load)?.clone()
    }

    fn variable(self: &Arc<Self>, name: &str) -> Result<Variable> {
        current::context()?.module(&self.library()?)?.variable(name)
    }

    /// Unloads it, and makes its handle and those of its parts invalid.
    fn unload(self: Arc<Self>) {
        _ = Handle::of(&self).take();
        self.registered().into_iter().for_each(|(host, _)| _ = host.take());
        if let Some(Ok(library)) = self.library.get() {
            LOADED.lock().remove(&Handle::of(library).0);
            module::unload(library);
        }
    }

    /// Its kernels and variables. Several objects may register one address, and the first keeps it.
    fn registered(self: &Arc<Self>) -> Vec<(Handle<Registered>, Arc<Registered>)> {
        let hosts = self.hosts.lock();
        let found = hosts.iter().filter_map(|&host| Some((host, host.find()?)));
        found.filter(|(_, registered)| Arc::ptr_eq(&registered.fatbin, self)).collect()
    }
}

/// A kernel or a variable, whose handle is the host address that stands for it.
pub struct Registered {
    fatbin: Arc<Fatbin>,
    name: String,
    kernel: OnceCell<Arc<Kernel>>,
}

impl Registered {
    pub fn kernel(&self) -> Result<Arc<Kernel>> {
        let find = || {
            let library = self.fatbin.library()?;
            Ok(library.kernel(&self.name).map_err(|_| Status::InvalidDeviceFunction)?.clone())
        };
        self.kernel.get_or_try_init(find).cloned()
    }
}

/// The host address that stands for a kernel, if one does.
pub fn host_address(kernel: &Kernel) -> Option<Handle<Registered>> {
    let fatbin = LOADED.lock().get(&Handle::of(&kernel.library().ok()?).0)?.upgrade()?;
    let mut registered = fatbin.registered().into_iter();
    Some(registered.find(|(_, it)| it.name.as_bytes() == kernel.name().to_bytes())?.0)
}

/// A variable that the program names by its host address.
pub struct Symbol(Variable);

impl Symbol {
    fn find(handle: Handle<Registered>) -> Result<Symbol> {
        if let Some(Registered { fatbin, name, .. }) = handle.find().as_deref() {
            return fatbin.variable(name).map(Symbol).map_err(|error| match error.status {
                Status::SymbolNotFound => Status::InvalidSymbol.into(),
                _ => error,
            });
        }
        // The host's name for a managed variable is the variable itself.
        let address = handle.0 as Address;
        let allocation = memory::find(address)
            .filter(|it| it.kind() == Kind::Managed && it.range().start == address);
        let size = allocation.ok_or(Status::InvalidSymbol)?.size();
        Ok(Symbol(Variable { address, size, managed: true }))
    }

    /// The address of `size` bytes at `offset`, which must be within it.
    pub fn part(&self, offset: u64, size: u64) -> Result<Address> {
        Status::InvalidValue.unless(size == 0 || offset.saturating_add(size) <= self.0.size)?;
        Ok(self.0.address.wrapping_add(offset))
    }
}

handle_args!(Fatbin => Status::InvalidResourceHandle);
arg!(|raw: Handle<Registered>| -> Symbol { Symbol::find(raw) });

exports! {
    __cudaRegisterFatBinary => register_fatbin,
    __cudaRegisterFatBinaryEnd | __cudaRegisterHostVar | __cudaRegisterUnifiedTable => || Ok(()),
    __cudaUnregisterFatBinary => unregister_fatbin,
    __cudaRegisterFunction | __cudaRegisterVar => register,
    __cudaRegisterManagedVar => register_managed,
    __cudaInitModule => init_managed,
    // The host's address serves as the handle, so that nothing is loaded before the launch.
    __cudaGetKernel => |out: Out<usize>, address: usize| out.set(address),
    cudaGetSymbolAddress => |out: Out<Address>, symbol: Symbol| out.set(symbol.0.address),
    cudaGetSymbolSize => |out: Out<u64>, symbol: Symbol| out.set(symbol.0.size),
}

fn register_fatbin(wrapper: Array<u8>) -> Result<Value<Handle<Fatbin>>> {
    watch_for_exit();
    // An exit handler may have closed a library, whose addresses this object now has.
    let retired = std::mem::take(&mut *RETIRED.lock());
    retired.into_iter().for_each(Fatbin::unload);
    let (library, hosts, managed) = Default::default();
    let fatbin = Arc::new(Fatbin { wrapper, library, hosts, managed });
    // Until gdb knows a kernel, it puts that kernel's breakpoints in the host's code.
    if debugging::is_on() && image::file_size(wrapper) < debugging::LARGEST_EAGER {
        _ = fatbin.library();
    }
    Ok(Value(Handle::new(&fatbin)))
}

fn unregister_fatbin(fatbin: Arc<Fatbin>) -> Result {
    if rouge_device::coverage::is_on() {
        // Its lines count, even if nothing in it was used.
        _ = fatbin.library();
    }
    if IS_EXITING.load(Relaxed) {
        RETIRED.lock().push(fatbin);
    } else {
        let devices = Platform::get().map_or(&[][..], Platform::devices);
        devices.iter().for_each(|device| device.primary().flush_output());
        fatbin.unload();
    }
    Ok(())
}

fn register(fatbin: Arc<Fatbin>, host: usize, _: usize, name: &CStr) -> Result {
    fatbin.hosts.lock().push(Handle::from_raw(host));
    let (name, kernel) = (name.to_string_lossy().into_owned(), OnceCell::new());
    Handle::at(host, &Arc::new(Registered { fatbin, name, kernel }));
    Ok(())
}

fn register_managed(
    fatbin: Arc<Fatbin>,
    pointer: Out<'static, Address>,
    _: usize,
    name: &CStr,
) -> Result {
    fatbin.managed.lock().push((name.to_string_lossy().into_owned(), pointer));
    Ok(())
}

/// Points the host at a fatbin's managed variables, before it first touches one.
fn init_managed(fatbin: Arc<Fatbin>) -> Result<Value<bool>> {
    for (name, pointer) in fatbin.managed.lock().iter() {
        pointer.set(fatbin.variable(name)?.address)?;
    }
    Ok(Value(true))
}
