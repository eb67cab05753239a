//! The parameters that every library has.

use std::any::Any;
use std::ffi::{CStr, CString};
use std::ops::Deref;
use std::sync::Arc;

use rouge_ffi::Arg;
use rouge_host::{Result, Status};

use crate::api::StandIn;
use crate::call::{Call, Param, Release};
use crate::host::host;
use crate::matrix::{Op, Pointer};
use crate::types::{Type, Value};

pub type Array<T> = rouge_ffi::Array<StandIn, T>;
pub type Handle<T> = rouge_ffi::Handle<StandIn, T>;
pub type Out<'call, T> = rouge_ffi::Out<'call, StandIn, T>;

/// Implements [`Param`] by an expression.
#[macro_export]
macro_rules! param {
    ($(impl$(<$T:ident>)? |$call:ident| -> $Type:ty $body:block)*) => {$(
        impl$(<$T>)? $crate::Param for $Type {
            fn read($call: &mut $crate::Call) -> $crate::Result<Self> $body
        }
    )*};
}

/// Declares enums that are passed by number. Any other number is an invalid value.
#[macro_export]
macro_rules! enum_params {
    ($($(#[$doc:meta])* $vis:vis enum $Type:ident: $name:literal {
        $($Variant:ident = $code:literal),* $(,)?
    })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(i32)]
        $vis enum $Type { $($Variant = $code),* }

        impl $Type {
            pub fn from_code(code: i32) -> $crate::Result<$Type> {
                match code {
                    $($code => Ok($Type::$Variant),)*
                    _ => {
                        Err($crate::Status::InvalidValue.because(format!("{code} is no {}", $name)))
                    }
                }
            }
        }

        $crate::param! {
            impl |call| -> $Type { $Type::from_code(call.frame.int()).map_err(|it| call.blame(it)) }
        }
    )*};
}

/// An `int`, or an `int64_t` in a [wide](crate::Form::wide) form.
#[derive(Clone, Copy)]
pub struct Int {
    pub value: isize,
    pub argument: u8,
}

impl Int {
    /// Its value, which must be at least `least`. `what` names it in the error.
    #[inline]
    pub fn at_least(self, least: usize, what: &str) -> Result<usize> {
        let Int { value, argument } = self;
        let refuse = || {
            Status::InvalidValue
                .because(format_args!("{what} is {value}, but must be at least {least}"))
        };
        usize::try_from(value).ok().filter(|&it| it >= least).ok_or_else(|| refuse().at(argument))
    }
}

/// An [`Int`] that must not be negative.
#[derive(Clone, Copy)]
pub struct Dim(pub usize);

/// Integers or pointers that make no difference on a CPU.
pub struct Skip<const COUNT: usize>;

impl<const COUNT: usize> Param for Skip<COUNT> {
    fn read(call: &mut Call) -> Result<Self> {
        (0..COUNT).for_each(|_| call.frame.skip());
        Ok(Skip)
    }
}

/// An enum from 0 to `LAST` that makes no difference on a CPU, such as an algorithm.
pub struct Hint<const LAST: i32>(pub i32);

impl<const LAST: i32> Param for Hint<LAST> {
    fn read(call: &mut Call) -> Result<Self> {
        let code = call.frame.int();
        let unknown =
            || Status::InvalidValue.because(format_args!("{code} is not one of its values"));
        (0..=LAST).contains(&code).then_some(Hint(code)).ok_or_else(|| call.blame(unknown()))
    }
}

/// A workspace that a GPU would use. A CPU does not, but the program must give one.
pub struct Scratch;

/// A string that the caller gives.
pub struct Text(pub CString);

/// What a handle stands for.
pub struct Object<T>(pub Arc<T>);

impl<T> Deref for Object<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Any + Send + Sync> Param for Object<T> {
    fn read(call: &mut Call) -> Result<Self> {
        Handle::read(call)?.get().map(Object).map_err(|it| call.blame(it))
    }
}

impl<T: Any + Send + Sync> Param for Handle<T> {
    fn read(call: &mut Call) -> Result<Self> {
        Ok(Handle::from_raw(call.frame.word() as usize))
    }
}

param! {
    impl |call| -> i32 { Ok(call.frame.int()) }
    impl |call| -> u32 { Ok(call.frame.int() as u32) }
    impl |call| -> u8 { Ok(call.frame.int() as u8) }
    impl |call| -> i64 { Ok(call.frame.word() as i64) }
    impl |call| -> u64 { Ok(call.frame.word()) }
    impl |call| -> usize { Ok(call.frame.word() as usize) }
    impl |call| -> f32 { Ok(call.frame.float()) }
    impl |call| -> f64 { Ok(call.frame.double()) }
    impl |call| -> Int {
        let value =
            if call.form.wide { call.frame.word() as isize } else { call.frame.int() as isize };
        Ok(Int { value, argument: call.frame.position() })
    }
    impl |call| -> Scratch { call.read::<Pointer>()?.required("workspace").map(|_| Scratch) }
    impl |call| -> Dim { Int::read(call)?.at_least(0, "a size").map(Dim) }
    impl |call| -> Type { Type::from_code(call.frame.int()).map_err(|it| call.blame(it)) }
    impl |call| -> Op { Op::from_code(call.frame.int()).map_err(|it| call.blame(it)) }
    // A number of the type in the function's name, by value.
    impl |call| -> Value {
        Ok(match call.form.ty() {
            Type::F64 => call.frame.double().into(),
            Type::C64 => Value::new(call.frame.double(), call.frame.double()),
            Type::C32 => {
                let [re, im] = call.frame.floats().map(f64::from);
                Value::new(re, im)
            }
            _ => f64::from(call.frame.float()).into(),
        })
    }
    impl |call| -> Pointer {
        let address = call.frame.word();
        let (argument, form) = (call.frame.position(), call.form);
        let is_on_device = || address == 0 || host().is_ok_and(|it| it.is_device_memory(address));
        let on_host = form.on_host || form.anywhere && !is_on_device();
        Ok(Pointer { address, argument, on_host })
    }
    impl<T> |call| -> Array<T> { Ok(Array::at(call.frame.word() as *const T)) }
    impl<T> |call| -> Option<Out<'_, T>> {
        // SAFETY: an `Out` is a pointer that is not null, and the prototype promises room for a
        // `T`.
        Ok(unsafe { std::mem::transmute::<usize, Self>(call.frame.word() as usize) })
    }
    impl<T> |call| -> Out<'_, T> {
        let out: Option<Self> = call.read()?;
        out.ok_or_else(|| call.blame(Status::InvalidValue.because("the pointer is null")))
    }
    impl |call| -> Text {
        // SAFETY: the prototype promises a string.
        unsafe { <&CStr as Arg<StandIn>>::decode(call.frame.word() as _) }.map(|it| Text(it.into()))
    }
}

impl<T: Any + Send + Sync> Param for Option<Object<T>> {
    fn read(call: &mut Call) -> Result<Self> {
        let handle = Some(Handle::read(call)?).filter(|it| it.0 != 0);
        handle.map(|it| it.get().map(Object).map_err(|it| call.blame(it))).transpose()
    }
}

/// Makes an object in its default state.
pub fn create<T: Any + Default + Send + Sync>(out: Out<Handle<T>>) -> Result {
    out.set(Handle::new(&Arc::default()))
}

pub fn destroy<T: Any + Send + Sync>(handle: Handle<T>) -> Result {
    handle.take().map(drop)
}

/// Answers with a [`Release::number`].
pub fn version<const SCALE: i32>(release: Release, out: Out<i32>) -> Result {
    out.set(release.number(SCALE))
}

/// One number of the release, by its `libraryPropertyType`.
pub fn property(Release(numbers): Release, which: u32, out: Out<i32>) -> Result {
    let unknown =
        || Status::InvalidValue.because(format_args!("{which} is no libraryPropertyType"));
    out.set(*numbers.get(which as usize).ok_or_else(unknown)?)
}
