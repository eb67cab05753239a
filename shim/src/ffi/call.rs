//! The way in from C, and the way back out.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ptr::NonNull;

use parking_lot::Mutex;
use rouge_device::{Error, Platform, Result, Status, catch_panic};

use super::Arg;

/// The address of an `extern "C"` function.
pub type Entry = *const ();
/// A function's entries: for the legacy default stream, and for per-thread ones.
pub type Forms = [Entry; 2];

thread_local! {
    // Neither has a destructor, because programs call CUDA after those have run.
    static CALL: Cell<Call> = const { Cell::new(Call::new("cuInit", false, false)) };
    /// What `cudaGetLastError` returns.
    pub static LAST_ERROR: Cell<Option<Status>> = const { Cell::new(None) };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    Driver,
    Runtime,
}

impl Api {
    /// The API that a function is in: `cuInit` is the driver's, and `cudaMalloc` is not.
    pub const fn of(function: &str) -> Api {
        if function.as_bytes()[2].is_ascii_uppercase() { Api::Driver } else { Api::Runtime }
    }
}

/// A call from the program.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    name: &'static str,
    pub api: Api,
    /// Whether stream 0 means the calling thread's own.
    pub per_thread: bool,
    /// Whether it came by a name that is only libcudart.so.12's.
    pub is_cuda_12: bool,
}

impl Call {
    const fn new(name: &'static str, per_thread: bool, is_cuda_12: bool) -> Call {
        Call { name, api: Api::of(name), per_thread, is_cuda_12 }
    }

    /// The call that this thread is in.
    pub fn current() -> Call {
        CALL.get()
    }

    /// Whether this thread is in a function of the runtime API.
    pub fn is_runtime() -> bool {
        CALL.get().api == Api::Runtime
    }

    #[inline(never)]
    fn run<R: Reply>(self, body: &mut dyn FnMut() -> Result<R>) -> R::Raw {
        let outer = CALL.replace(self);
        tracing::trace!("{}", self.name);
        let result = self.admit().and_then(|()| catch_panic(body));
        let result = result.map_err(|error| self.fail(error));
        CALL.set(outer);
        R::encode(result)
    }

    /// The child of a `fork` may not touch what it inherited, not even to look a handle up.
    fn admit(self) -> Result {
        /// Parts of the names of the functions that need nothing of it.
        const HARMLESS: [&str; 5] =
            ["GetError", "LastError", "GetVersion", "ProcAddress", "DriverEntryPoint"];
        /// The same for those that the loader and `exit` call, with no word from the program.
        const UNASKED: [&str; 2] = ["__cudaRegister", "__cudaUnregister"];
        let is_among = |parts: &[&str]| parts.iter().any(|part| self.name.contains(part));
        if !Platform::is_inherited() || is_among(&HARMLESS) {
            Ok(())
        } else if is_among(&UNASKED) {
            Err(Status::InitializationError.into())
        } else {
            Platform::check_not_inherited()
        }
    }

    /// Tells of an error, and returns the status that the program gets.
    fn fail(self, error: Error) -> Status {
        let status = match self.api {
            Api::Driver if error.status.driver_name().is_none() => Status::InvalidValue,
            // CUDA 13's runtime passes on the driver's code for a launch of the wrong shape.
            _ if error.status == Status::InvalidConfiguration && !self.is_cuda_12 => {
                Status::InvalidValue
            }
            _ => error.status,
        };
        if status == Status::NotReady {
            return status;
        }
        match &error.message {
            Some(message) => report(format!("{}: {message}", self.name)),
            None => tracing::debug!("{}: {error}", self.name),
        }
        if self.api == Api::Runtime {
            LAST_ERROR.set(Some(status));
        }
        status
    }
}

/// Tells the user of an error, unless they have been told the same.
pub fn report(message: String) {
    const REMEMBERED: usize = 1024;
    static TOLD: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let mut told = TOLD.lock();
    if !told.contains(&message) {
        tracing::error!("{message}");
        if told.len() < REMEMBERED {
            told.insert(message);
        }
    }
}

/// What a function gives when it succeeds.
pub trait Reply: Sized {
    type Raw;
    fn encode(result: Result<Self, Status>) -> Self::Raw;
}

/// Nothing: the C function returns a status.
impl Reply for () {
    type Raw = u32;

    fn encode(result: Result<(), Status>) -> u32 {
        result.err().map_or(0, |status| status as u32)
    }
}

/// The result of one of the few C functions that return no status. It is zero on failure.
pub struct Value<T>(pub T);

impl<T: Default> Reply for Value<T> {
    type Raw = T;

    fn encode(result: Result<Self, Status>) -> T {
        result.map(|Value(value)| value).unwrap_or_default()
    }
}

/// A type that stands for a C name.
pub trait Named {
    const NAME: &str;
    const IS_CUDA_12: bool = false;
}

/// A function that C can call. `Signature` only tells the implementations apart.
pub trait Handler<Signature> {
    fn forms<N: Named>(self) -> Forms;
}

macro_rules! handler {
    ($($arg:ident: $Arg:ident),*) => {
        impl<F, R: Reply, $($Arg: Arg),*> Handler<(R, $($Arg),*)> for F
        where
            F: Copy + Fn($($Arg),*) -> Result<R>,
        {
            fn forms<N: Named>(self) -> Forms {
                unsafe extern "C" fn entry<N: Named, const PER_THREAD: bool, F, R, $($Arg: Arg),*>(
                    $($arg: $Arg::Raw),*
                ) -> R::Raw
                where
                    F: Copy + Fn($($Arg),*) -> Result<R>,
                    R: Reply,
                {
                    let call = const { Call::new(N::NAME, PER_THREAD, N::IS_CUDA_12) };
                    // SAFETY: the caller keeps CUDA's contract for this function.
                    unsafe { invoke::<F, R, $($Arg),*>(call, ($($arg,)*)) }
                }

                /// All of a function's names and forms share this.
                #[inline(never)]
                unsafe fn invoke<F, R: Reply, $($Arg: Arg),*>(
                    call: Call,
                    ($($arg,)*): ($($Arg::Raw,)*),
                ) -> R::Raw
                where
                    F: Copy + Fn($($Arg),*) -> Result<R>,
                {
                    const { assert!(size_of::<F>() == 0, "a handler must capture nothing") };
                    // SAFETY: `F` is `Copy` and has no bytes, and `forms` was given one. The
                    // arguments are as the caller vouches.
                    call.run(&mut || unsafe {
                        NonNull::<F>::dangling().read()($($Arg::decode($arg)?),*)
                    })
                }

                [
                    entry::<N, false, F, R, $($Arg),*> as Entry,
                    entry::<N, true, F, R, $($Arg),*> as Entry,
                ]
            }
        }
    };
}

/// Implements [`Handler`] for every number of parameters up to as many as are listed.
macro_rules! handlers {
    () => { handler!(); };
    ($first:ident: $First:ident $(, $arg:ident: $Arg:ident)*) => {
        handler!($first: $First $(, $arg: $Arg)*);
        handlers!($($arg: $Arg),*);
    };
}

handlers!(a: A, b: B, c: C, d: D, e: E, g: G, h: H, i: I, j: J, k: K, l: L);
