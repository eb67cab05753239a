//! Loading modules and libraries, and finding what is in them.

use std::ffi::CStr;
use std::sync::Arc;

use rouge_device::texture::Reference;
use rouge_device::{Address, Function, Kernel, Library, Module, Result, Status, Variable};

use super::jit_options::Options;
use crate::ffi::{Array, Handle, Out, forget_all};
use crate::{current, image};

/// `CU_MODULE_LAZY_LOADING`
const LAZY_LOADING: u32 = 2;

handled!(Module => InvalidResourceHandle, Library => InvalidResourceHandle);

exports! {
    cuModuleLoad =>
        |out: Out<_>, path: &CStr| load_module(out, || image::load_bytes(&image::read(path)?)),
    cuModuleLoadData | cuModuleLoadFatBinary =>
        |out: Out<_>, data: Array<u8>| load_module(out, || image::load(data)),
    cuModuleLoadDataEx => load_module_with_options,
    cuModuleUnload => |handle: Handle<Module>| handle.take().map(|it| unload(it.library())),
    cuModuleGetLoadingMode => |out: Out<u32>| out.set(LAZY_LOADING),
    cuModuleGetFunction => get_function,
    cuModuleGetFunctionCount =>
        |out: Out<u32>, module: Arc<Module>| out.set(module.functions().len() as u32),
    cuModuleEnumerateFunctions =>
        |out, most, module: Arc<Module>| enumerate(out, most, module.functions()),
    cuModuleGetGlobal_v2 => module_variable,

    cuLibraryLoadData | cudaLibraryLoadData => load_library,
    cuLibraryLoadFromFile | cudaLibraryLoadFromFile => load_library_file,
    cuLibraryUnload | cudaLibraryUnload =>
        |handle: Handle<Library>| handle.take().map(|library| unload(&library)),
    cuLibraryGetKernel | cudaLibraryGetKernel => get_kernel,
    cuLibraryGetKernelCount | cudaLibraryGetKernelCount => kernel_count,
    cuLibraryEnumerateKernels | cudaLibraryEnumerateKernels => enumerate_kernels,
    cuLibraryGetModule => |out: Out<_>, library: Arc<Library>| load_module(out, || Ok(library)),
    cuLibraryGetGlobal | cudaLibraryGetGlobal => library_variable::<false>,
    cuLibraryGetManaged | cudaLibraryGetManaged => library_variable::<true>,
}

fn load_module(out: Out<Handle<Module>>, load: impl FnOnce() -> Result<Arc<Library>>) -> Result {
    out.set(Handle::new(&current::context()?.module(&load()?)?))
}

fn load_module_with_options(
    out: Out<Handle<Module>>,
    data: Array<u8>,
    count: u32,
    keys: Array<u32>,
    values: Option<Out<usize>>,
) -> Result {
    load_module(out, || Options::new(count, keys, values)?.report(|| image::load(data)))
}

fn load_library(
    out: Out<Handle<Library>>,
    data: Array<u8>,
    keys: Array<u32>,
    values: Option<Out<usize>>,
    count: u32,
) -> Result {
    current::platform()?;
    out.set(Handle::new(&Options::new(count, keys, values)?.report(|| image::load(data))?))
}

fn load_library_file(
    out: Out<Handle<Library>>,
    path: &CStr,
    keys: Array<u32>,
    values: Option<Out<usize>>,
    count: u32,
) -> Result {
    current::platform()?;
    let load = || image::load_bytes(&image::read(path)?);
    out.set(Handle::new(&Options::new(count, keys, values)?.report(load)?))
}

/// Takes a library out of every context, and makes the handles of all that is in it invalid.
pub fn unload(library: &Arc<Library>) {
    library.unload();
    forget_all(|module: &Module| Arc::ptr_eq(module.library(), library));
    forget_all(|function: &Function| function.kernel().is_in(library));
    forget_all(|reference: &Reference| Arc::ptr_eq(reference.module().library(), library));
    forget_all(|kernel: &Kernel| kernel.is_in(library));
}

fn get_function(out: Out<Handle<Function>>, module: Arc<Module>, name: &CStr) -> Result {
    out.set(Handle::new(module.function(&name.to_string_lossy())?))
}

fn get_kernel(out: Out<Handle<Kernel>>, library: Arc<Library>, name: &CStr) -> Result {
    out.set(Handle::new(library.kernel(&name.to_string_lossy())?))
}

fn kernel_count(out: Out<u32>, library: Arc<Library>) -> Result {
    out.set(library.kernels().len() as u32)
}

fn enumerate<T: Send + Sync + 'static>(out: Out<Handle<T>>, most: u32, all: &[Arc<T>]) -> Result {
    out.fill(all.iter().take(most as usize).map(Handle::new))
}

fn enumerate_kernels(out: Out<Handle<Kernel>>, most: u32, library: Arc<Library>) -> Result {
    enumerate(out, most, library.kernels())
}

fn describe(address: Option<Out<Address>>, size: Option<Out<u64>>, variable: Variable) -> Result {
    Out::offer(address, variable.address)?;
    Out::offer(size, variable.size)
}

fn module_variable(
    address: Option<Out<Address>>,
    size: Option<Out<u64>>,
    module: Arc<Module>,
    name: &CStr,
) -> Result {
    describe(address, size, module.variable(&name.to_string_lossy())?)
}

fn library_variable<const MANAGED: bool>(
    address: Option<Out<Address>>,
    size: Option<Out<u64>>,
    library: Arc<Library>,
    name: &CStr,
) -> Result {
    let variable = current::context()?.module(&library)?.variable(&name.to_string_lossy())?;
    Status::SymbolNotFound.unless(variable.managed || !MANAGED)?;
    describe(address, size, variable)
}
