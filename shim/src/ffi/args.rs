//! Arguments, from how C passes them to how Rust wants them.
//!
//! A null pointer is an invalid value unless the parameter is an `Option`. That a pointer which is
//! not null is good, and for as many elements as the call says, is CUDA's contract with the caller.
//! [`Out`] and [`Array`] can be made only from such arguments, and rely on it.

use std::ffi::{CStr, c_char};
use std::ptr::NonNull;

use rouge_device::{Result, Status};

/// A parameter of an exported function.
pub trait Arg: Sized {
    /// Its type in C.
    type Raw: Copy;

    /// # Safety
    ///
    /// `raw` must be what CUDA's documentation asks for, and the result must not outlive the call.
    unsafe fn decode(raw: Self::Raw) -> Result<Self>;
}

/// Implements [`Arg`] by a safe conversion.
macro_rules! arg {
    ($(<$T:ident>)? |$raw:ident: $Raw:ty| -> $Type:ty $body:block) => {
        impl$(<$T>)? $crate::ffi::Arg for $Type {
            type Raw = $Raw;

            unsafe fn decode($raw: $Raw) -> rouge_device::Result<Self> $body
        }
    };
}

/// Lets types that are laid out as in C be passed by value or by pointer.
macro_rules! plain {
    ($($Type:ty),*) => {$(
        arg!(|raw: $Type| -> $Type { Ok(raw) });
        arg!(|raw: $crate::ffi::Array<$Type>| -> &$Type { Ok(&raw.take(1)?[0]) });
        arg!(|raw: $crate::ffi::Array<$Type>| -> Option<&$Type> {
            Ok(raw.take(1).ok().map(|one| &one[0]))
        });
    )*};
}

/// Lets enums with a `from_code` be passed by number. An unknown one gives the status.
macro_rules! coded {
    ($($Type:ty => $status:ident),*) => {$(
        arg!(|raw: u32| -> $Type {
            Ok(<$Type>::from_code(raw).ok_or(rouge_device::Status::$status)?)
        });
    )*};
}

plain!(u8, u16, u32, i32, u64, usize, f32);

impl Arg for &CStr {
    type Raw = *const c_char;

    unsafe fn decode(raw: *const c_char) -> Result<Self> {
        Status::InvalidValue.unless(!raw.is_null())?;
        // SAFETY: left to the caller.
        Ok(unsafe { CStr::from_ptr(raw) })
    }
}

/// Where the caller wants a result.
#[repr(transparent)]
pub struct Out<T>(NonNull<T>);

arg!(<T> |raw: *mut T| -> Out<T> { Ok(Out(NonNull::new(raw).ok_or(Status::InvalidValue)?)) });
arg!(<T> |raw: *mut T| -> Option<Out<T>> { Ok(NonNull::new(raw).map(Out)) });

impl<T> Clone for Out<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Out<T> {}

impl<T> Out<T> {
    /// Stores the result. It returns success so that a function can end with it.
    pub fn set(self, value: T) -> Result {
        // SAFETY: the caller gave this pointer for a `T`.
        unsafe { self.0.write_unaligned(value) };
        Ok(())
    }

    /// Stores the result if it is wanted.
    pub fn offer(out: Option<Self>, value: T) -> Result {
        out.map_or(Ok(()), |out| out.set(value))
    }

    /// Stores results one after another, in an array that the call says is long enough.
    pub fn fill(self, values: impl IntoIterator<Item = T>) -> Result {
        (0..).zip(values).try_for_each(|(index, value)| self.nth(index).set(value))
    }

    /// A later place, in an array that the call says is long enough.
    pub fn nth(self, index: usize) -> Out<T> {
        // SAFETY: the caller gave this pointer for so many.
        Out(unsafe { self.0.add(index) })
    }

    /// Reads a place that is an input too.
    pub fn get(self) -> T
    where
        T: Copy,
    {
        // SAFETY: the caller gave this pointer with a `T` in it.
        unsafe { self.0.read_unaligned() }
    }

    /// The same place, for the type that another argument says it holds.
    pub fn cast<U>(self) -> Out<U> {
        Out(self.0.cast())
    }
}

impl Out<u8> {
    /// Stores as much of `text` as fits in `capacity` bytes with a NUL, and returns that length.
    pub fn set_text(self, text: &str, capacity: usize) -> Result<usize> {
        let length = text.len().min(capacity.checked_sub(1).ok_or(Status::InvalidValue)?);
        self.fill(text.bytes().take(length).chain([0]))?;
        Ok(length)
    }
}

/// An array whose length another argument gives. It may be null if that is zero.
#[repr(transparent)]
pub struct Array<T>(*const T);

arg!(<T> |raw: Array<T>| -> Array<T> { Ok(raw) });

impl<T> Clone for Array<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Array<T> {}

impl<T> Array<T> {
    pub const NULL: Array<T> = Array(std::ptr::null());

    /// An array for the program to read, for as long as CUDA says that it may.
    pub fn of(elements: &[T]) -> Array<T> {
        Array(elements.as_ptr())
    }

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    /// Its first `count` elements, for the length of the call.
    pub fn take<'call>(self, count: usize) -> Result<&'call [T]> {
        if count == 0 {
            return Ok(&[]);
        }
        Status::InvalidValue.unless(!self.is_null() && self.0.is_aligned())?;
        // SAFETY: the caller gave this pointer for so many.
        Ok(unsafe { std::slice::from_raw_parts(self.0, count) })
    }

    /// The elements of an array that ends with a mark. None past the mark may be asked for.
    pub fn unbounded(self) -> impl Iterator<Item = T>
    where
        T: Copy,
    {
        // SAFETY: the caller gave this pointer for all the elements up to the mark.
        (0..).map_while(move |index| (!self.is_null()).then(|| unsafe { self.0.add(index).read() }))
    }

    /// The same place, for the type that something else says it holds.
    pub fn cast<U>(self) -> Array<U> {
        Array(self.0.cast())
    }

    /// Its address, to compare with a special value.
    pub fn address(self) -> usize {
        self.0.addr()
    }
}

impl Array<u8> {
    /// The bytes up to the first NUL, for the length of the call.
    pub fn until_nul<'call>(self) -> Result<&'call [u8]> {
        // SAFETY: the caller gave this pointer for a string.
        Ok(unsafe { <&CStr>::decode(self.0.cast()) }?.to_bytes())
    }
}
