//! Arguments, from how C passes them to how Rust wants them.
//!
//! A null pointer is an invalid value unless the parameter is an `Option`. A parameter's type
//! states what the C caller promises of a pointer: `&T` and [`Out<T>`] stand for one `T`, during
//! the call. Whatever counts on more, such as a length in another argument, is `unsafe`.

use std::ffi::{CStr, c_char};
use std::iter::Zip;
use std::marker::PhantomData;
use std::ops::Deref;
use std::ptr::NonNull;
use std::slice::Iter;

use crate::library::{Failure, Library, Result};

/// A parameter of a handler of the library `L`.
pub trait Arg<L: Library>: Sized {
    /// Its type in C.
    type Raw: Copy;

    /// # Safety
    ///
    /// A pointer in `raw` must be null, or valid as `Self` describes for all of `Self`'s lifetime.
    unsafe fn decode(raw: Self::Raw) -> Result<L, Self>;
}

/// Implements [`Arg`] by a conversion.
#[macro_export]
macro_rules! arg {
    (|$raw:ident: $Raw:ty| -> $Type:ty $body:block) => {
        $crate::arg!([] crate::ThisLibrary, |$raw: $Raw| -> $Type $body);
    };
    ([$($generics:tt)*] $L:ty, |$raw:ident: $Raw:ty| -> $Type:ty $body:block) => {
        impl<$($generics)*> $crate::Arg<$L> for $Type {
            type Raw = $Raw;

            unsafe fn decode($raw: $Raw) -> $crate::Result<$L, Self> $body
        }
    };
}

/// Lets types that are laid out as in C be passed by value or by pointer.
#[macro_export]
macro_rules! plain_args {
    (impl $generics:tt $L:ty => $($Type:ty),*) => {$(
        $crate::arg!($generics $L, |raw: $Type| -> $Type { Ok(raw) });
        $crate::arg!($generics $L, |raw: $crate::Array<$L, $Type>| -> &$Type {
            // SAFETY: the caller of `decode` promises one element.
            Ok(&unsafe { raw.slice(1) }?[0])
        });
        $crate::arg!($generics $L, |raw: $crate::Array<$L, $Type>| -> Option<&$Type> {
            // SAFETY: the caller of `decode` promises one element.
            Ok(unsafe { raw.slice(1) }.ok().map(|one| &one[0]))
        });
    )*};
    ($($Type:ty),*) => { $crate::plain_args!(impl [] crate::ThisLibrary => $($Type),*); };
}

/// Lets enums with a `from_code` be passed by number. An unknown number gives the error.
#[macro_export]
macro_rules! enum_args {
    ($($Type:ty => $error:expr),*) => {$(
        $crate::arg!(|raw: u32| -> $Type { <$Type>::from_code(raw).ok_or_else(|| $error.into()) });
    )*};
}

plain_args!(impl [L: Library] L => u8, u16, u32, i32, u64, i64, usize, f32, f64);

arg!([L: Library] L, |raw: *const c_char| -> &CStr {
    require::<L>(!raw.is_null())?;
    // SAFETY: the caller of `decode` promises a string.
    Ok(unsafe { CStr::from_ptr(raw) })
});

fn require<L: Library>(condition: bool) -> Result<L> {
    if condition { Ok(()) } else { Err(L::error(Failure::InvalidValue)) }
}

/// Where the caller wants a result, at any alignment. A handler that keeps one past the call, as
/// the C function's contract may allow, asks for `'static`.
#[repr(transparent)]
pub struct Out<'call, L, T>(NonNull<T>, PhantomData<(&'call (), *mut T, L)>);

arg!([L: Library, T] L, |raw: Option<Self>| -> Out<'_, L, T> {
    raw.ok_or_else(|| L::error(Failure::InvalidValue))
});
arg!([L: Library, T] L, |raw: Self| -> Option<Out<'_, L, T>> { Ok(raw) });

impl<L, T> Clone for Out<'_, L, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<L, T> Copy for Out<'_, L, T> {}

impl<'call, L: Library, T> Out<'call, L, T> {
    /// Stores the result. It returns success so that a handler can end with it.
    pub fn set(self, value: T) -> Result<L> {
        // SAFETY: whoever made this `Out` promised room for a `T` during `'call`.
        unsafe { self.0.write_unaligned(value) };
        Ok(())
    }

    /// Stores the result if it is wanted.
    pub fn set_optional(out: Option<Self>, value: T) -> Result<L> {
        out.map_or(Ok(()), |out| out.set(value))
    }

    /// Stores results one after another.
    ///
    /// # Safety
    ///
    /// The place must be an array with room for them all.
    pub unsafe fn fill(self, values: impl IntoIterator<Item = T>) -> Result<L> {
        // SAFETY: the caller promises room for each.
        let place = |index: usize| unsafe { self.field(index * size_of::<T>()) };
        values.into_iter().enumerate().try_for_each(|(index, value)| place(index).set(value))
    }

    /// The place `offset` bytes on, for another type.
    ///
    /// # Safety
    ///
    /// The caller's buffer must have room for a `U` there, and a `U` must leave it a valid `T`.
    pub unsafe fn field<U>(self, offset: usize) -> Out<'call, L, U> {
        // SAFETY: the caller promises that the offset is within the buffer.
        Out(unsafe { self.0.byte_add(offset) }.cast(), PhantomData)
    }

    /// What is in the place.
    ///
    /// # Safety
    ///
    /// It must hold a `T`.
    pub unsafe fn read(self) -> T {
        // SAFETY: as the caller promises.
        unsafe { self.0.read_unaligned() }
    }
}

impl<L: Library> Out<'_, L, u8> {
    /// Stores as much of `text` as fits in `capacity` bytes with a NUL, and returns that length.
    ///
    /// # Safety
    ///
    /// The place must have `capacity` bytes.
    pub unsafe fn set_text(self, text: &str, capacity: usize) -> Result<L, usize> {
        require::<L>(capacity > 0)?;
        let length = text.len().min(capacity - 1);
        // SAFETY: these are at most `capacity` bytes.
        unsafe { self.fill(text.bytes().take(length).chain([0])) }.map(|()| length)
    }
}

/// An [`Out`] that holds an input too.
#[derive(Clone, Copy)]
pub struct InOut<'call, L, T>(Out<'call, L, T>);

arg!(['call, L: Library, T] L, |raw: Option<Out<'call, L, T>>| -> InOut<'call, L, T> {
    raw.map(InOut).ok_or_else(|| L::error(Failure::InvalidValue))
});

arg!(['call, L: Library, T] L, |raw: Option<Out<'call, L, T>>| -> Option<InOut<'call, L, T>> {
    Ok(raw.map(InOut))
});

impl<'call, L, T> Deref for InOut<'call, L, T> {
    type Target = Out<'call, L, T>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<L: Library, T: Copy> InOut<'_, L, T> {
    pub fn get(&self) -> T {
        // SAFETY: the caller of `decode` promised a `T`.
        unsafe { self.0.read() }
    }
}

/// A raw pointer to an array whose length something else gives. It promises nothing.
#[repr(transparent)]
pub struct Array<L, T>(pub *const T, PhantomData<L>);

arg!([L: Library, T] L, |raw: Self| -> Array<L, T> { Ok(raw) });

impl<L, T> Clone for Array<L, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<L, T> Copy for Array<L, T> {}

impl<L: Library, T> Array<L, T> {
    pub const NULL: Self = Array::at(std::ptr::null());

    pub const fn at(start: *const T) -> Self {
        Array(start, PhantomData)
    }

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    pub fn address(self) -> usize {
        self.0.addr()
    }

    pub fn cast<U>(self) -> Array<L, U> {
        Array::at(self.0.cast())
    }

    /// Its first `count` elements. Unless that is zero, null or misaligned is an invalid value.
    ///
    /// # Safety
    ///
    /// Any other pointer must lead to `count` elements, which nothing changes during `'call`.
    pub unsafe fn slice<'call>(self, count: usize) -> Result<L, &'call [T]> {
        if count == 0 {
            return Ok(&[]);
        }
        require::<L>(!self.is_null() && self.0.is_aligned())?;
        // SAFETY: as the caller promises.
        Ok(unsafe { std::slice::from_raw_parts(self.0, count) })
    }

    /// The first `count` elements of two arrays, side by side.
    ///
    /// # Safety
    ///
    /// As for [`Array::slice`], of both.
    pub unsafe fn zip<'call, U>(
        self,
        other: Array<L, U>,
        count: usize,
    ) -> Result<L, Zip<Iter<'call, T>, Iter<'call, U>>> {
        // SAFETY: as the caller promises.
        unsafe { Ok(self.slice(count)?.iter().zip(other.slice(count)?)) }
    }

    /// The elements of an array that ends with a sentinel. A null one has none.
    ///
    /// # Safety
    ///
    /// The iterator must not be advanced past the array's end, or outlive it.
    pub unsafe fn elements(self) -> impl Iterator<Item = T> {
        // SAFETY: as the caller promises.
        let read = move |index| unsafe { self.0.add(index).read_unaligned() };
        (0..).take_while(move |_| !self.is_null()).map(read)
    }
}
