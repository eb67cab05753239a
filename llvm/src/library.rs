//! The few calls of LLVM's C interface that turn IR text into code.

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::{fmt, ptr, slice};

use crate::{Error, Job, OLDEST_VERSION, Output, host};

/// One of LLVM's objects.
type Handle = *mut c_void;
/// A string that LLVM made.
type Message = *mut c_char;
type Text = *const c_char;

const TARGETS: [&str; 6] = ["X86", "AArch64", "RISCV", "Mips", "NVPTX", "AMDGPU"];
const DEFAULT_OPTIMISATION: c_int = 2;
const POSITION_INDEPENDENT: c_int = 2;
const DEFAULT_CODE_MODEL: c_int = 0;
const RETURN_STATUS: c_int = 2;

macro_rules! interface {
    ($($name:ident($($arg:ty),*) $(-> $result:ty)?;)*) => {
        #[allow(non_snake_case)]
        struct Interface {
            $($name: unsafe extern "C" fn($($arg),*) $(-> $result)?,)*
        }

        impl Interface {
            fn bind(library: &libloading::Library) -> Result<Interface, libloading::Error> {
                // SAFETY: these are the types in LLVM's headers, and the library is never closed.
                unsafe { Ok(Interface { $($name: *library.get(stringify!($name).as_bytes())?,)* }) }
            }
        }
    };
}

interface! {
    LLVMGetVersion(*mut c_uint, *mut c_uint, *mut c_uint);
    LLVMDisposeMessage(Message);
    LLVMGetHostCPUName() -> Message;
    LLVMGetHostCPUFeatures() -> Message;
    LLVMContextCreate() -> Handle;
    LLVMContextDispose(Handle);
    LLVMCreateMemoryBufferWithMemoryRangeCopy(Text, usize, Text) -> Handle;
    LLVMGetBufferStart(Handle) -> *const u8;
    LLVMGetBufferSize(Handle) -> usize;
    LLVMDisposeMemoryBuffer(Handle);
    LLVMParseIRInContext(Handle, Handle, *mut Handle, *mut Message) -> c_int;
    LLVMVerifyModule(Handle, c_int, *mut Message) -> c_int;
    LLVMGetTargetFromTriple(Text, *mut Handle, *mut Message) -> c_int;
    LLVMCreateTargetMachine(Handle, Text, Text, Text, c_int, c_int, c_int) -> Handle;
    LLVMDisposeTargetMachine(Handle);
    LLVMCreateTargetDataLayout(Handle) -> Handle;
    LLVMDisposeTargetData(Handle);
    LLVMSetModuleDataLayout(Handle, Handle);
    LLVMCreatePassBuilderOptions() -> Handle;
    LLVMDisposePassBuilderOptions(Handle);
    LLVMRunPasses(Handle, Text, Handle, Handle) -> Handle;
    LLVMGetErrorMessage(Handle) -> Message;
    LLVMDisposeErrorMessage(Message);
    LLVMTargetMachineEmitToMemoryBuffer(Handle, Handle, c_int, *mut Message, *mut Handle) -> c_int;
}

/// A libLLVM, which stays loaded for as long as the process lives.
pub struct Library {
    path: PathBuf,
    version: [c_uint; 3],
    api: Interface,
}

/// Its version, and where it is.
impl fmt::Display for Library {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [major, minor, patch] = self.version;
        write!(f, "{major}.{minor}.{patch} ({})", self.path.display())
    }
}

/// An object that is disposed of when this is dropped.
struct Owned(Handle, unsafe extern "C" fn(Handle));

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: it is made only from a new object and the function that disposes of its kind.
        unsafe { self.1(self.0) }
    }
}

impl Library {
    pub(crate) fn open(path: PathBuf) -> Result<Library, Error> {
        /// Registering targets is not safe from two threads at once.
        static REGISTRY: Mutex<()> = Mutex::new(());

        // SAFETY: loading runs the library's constructors, and it is one that the user installed.
        let library = unsafe { libloading::Library::new(&path) };
        let library = library.map_err(|error| Error::Unavailable(error.to_string()))?;
        // The first function is new in the oldest version that will do.
        let api = Interface::bind(&library).map_err(|_| {
            let path = path.display();
            Error::Unavailable(format!("{path} is no libLLVM of version {OLDEST_VERSION} or later"))
        })?;
        let _registry = REGISTRY.lock().unwrap_or_else(PoisonError::into_inner);
        for target in TARGETS {
            for part in ["TargetInfo", "Target", "TargetMC", "AsmPrinter"] {
                let name = format!("LLVMInitialize{target}{part}");
                // SAFETY: each takes and returns nothing. A build may lack any target.
                _ = unsafe { library.get::<unsafe extern "C" fn()>(name.as_bytes()).map(|f| f()) };
            }
        }
        std::mem::forget(library);
        let [mut major, mut minor, mut patch] = [0; 3];
        // SAFETY: it writes one number through each pointer.
        unsafe { (api.LLVMGetVersion)(&mut major, &mut minor, &mut patch) };
        Ok(Library { path, version: [major, minor, patch], api })
    }

    /// Compiles in this process, which LLVM ends if it meets something that it cannot compile.
    pub fn compile(&self, job: &Job) -> Result<Vec<u8>, Error> {
        let (api, machine) = (&self.api, self.target_machine(job)?);
        let (mut module, mut code) = (ptr::null_mut(), ptr::null_mut());
        let format = c_int::from(job.output == Output::Object);
        // SAFETY: each handle is used only after the call that makes it has succeeded. Parsing
        // takes over the source, and the context owns the module.
        unsafe {
            let context = Owned((api.LLVMContextCreate)(), api.LLVMContextDispose);
            let (ir, name) = (job.ir.as_ptr().cast(), c"kernel".as_ptr());
            let source = (api.LLVMCreateMemoryBufferWithMemoryRangeCopy)(ir, job.ir.len(), name);
            self.attempt(|why| (api.LLVMParseIRInContext)(context.0, source, &mut module, why))?;
            self.attempt(|why| (api.LLVMVerifyModule)(module, RETURN_STATUS, why))?;
            let layout =
                Owned((api.LLVMCreateTargetDataLayout)(machine.0), api.LLVMDisposeTargetData);
            (api.LLVMSetModuleDataLayout)(module, layout.0);
            if !job.passes.is_empty() {
                self.run_passes(module, &machine, &c_string(&job.passes)?)?;
            }
            let emit = api.LLVMTargetMachineEmitToMemoryBuffer;
            self.attempt(|why| emit(machine.0, module, format, why, &mut code))?;
            let code = Owned(code, api.LLVMDisposeMemoryBuffer);
            let (start, size) = ((api.LLVMGetBufferStart)(code.0), (api.LLVMGetBufferSize)(code.0));
            Ok(slice::from_raw_parts(start, size).to_vec())
        }
    }

    fn target_machine(&self, job: &Job) -> Result<Owned, Error> {
        let api = &self.api;
        let (processor, features) = match job.host == Some(host::features()) {
            false => (job.processor.clone(), job.features.clone()),
            // SAFETY: both return a new message.
            true => unsafe {
                let features = self.take((api.LLVMGetHostCPUFeatures)()) + "," + &job.features;
                (self.take((api.LLVMGetHostCPUName)()), features.trim_matches(',').to_owned())
            },
        };
        let (triple, processor) = (c_string(&job.triple)?, c_string(&processor)?);
        let (features, mut target) = (c_string(&features)?, ptr::null_mut());
        // SAFETY: the strings outlive the calls, and the target is used only if it was found.
        unsafe {
            self.attempt(|why| (api.LLVMGetTargetFromTriple)(triple.as_ptr(), &mut target, why))?;
            let machine = (api.LLVMCreateTargetMachine)(
                target,
                triple.as_ptr(),
                processor.as_ptr(),
                features.as_ptr(),
                DEFAULT_OPTIMISATION,
                POSITION_INDEPENDENT,
                DEFAULT_CODE_MODEL,
            );
            Ok(Owned(machine, api.LLVMDisposeTargetMachine))
        }
    }

    /// # Safety
    /// `module` must be a module.
    unsafe fn run_passes(
        &self,
        module: Handle,
        machine: &Owned,
        passes: &CStr,
    ) -> Result<(), Error> {
        let api = &self.api;
        // SAFETY: the handles are live. Reading an error's message uses the error up.
        unsafe {
            let options = (api.LLVMCreatePassBuilderOptions)();
            let options = Owned(options, api.LLVMDisposePassBuilderOptions);
            let error = (api.LLVMRunPasses)(module, passes.as_ptr(), machine.0, options.0);
            if error.is_null() {
                return Ok(());
            }
            let message = (api.LLVMGetErrorMessage)(error);
            let text = CStr::from_ptr(message).to_string_lossy().into_owned();
            (api.LLVMDisposeErrorMessage)(message);
            Err(Error::Failed(text))
        }
    }

    /// Makes a call that returns zero for success.
    ///
    /// # Safety
    /// It must leave null or a new message in its argument.
    unsafe fn attempt(&self, call: impl FnOnce(*mut Message) -> c_int) -> Result<(), Error> {
        let mut message = ptr::null_mut();
        let status = call(&mut message);
        // SAFETY: as the caller promises.
        let message = unsafe { self.take(message) };
        if status == 0 { Ok(()) } else { Err(Error::Failed(message)) }
    }

    /// # Safety
    /// `message` must be null, or a message that nothing else will use.
    unsafe fn take(&self, message: Message) -> String {
        if message.is_null() {
            return String::new();
        }
        // SAFETY: a message is a C string, and this is its last use.
        unsafe {
            let text = CStr::from_ptr(message).to_string_lossy().trim_end().to_owned();
            (self.api.LLVMDisposeMessage)(message);
            text
        }
    }
}

fn c_string(text: &str) -> Result<CString, Error> {
    CString::new(text).map_err(|error| Error::Failed(error.to_string()))
}
