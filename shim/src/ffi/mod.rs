//! What every exported function has in common.
//!
//! An implementation is a plain Rust function. Its parameters are [`Arg`]s, which are checked and
//! decoded before it runs, and it returns a `Result`. [`exports!`] gives it its C names. From that,
//! [`Handler`] makes the `extern "C"` functions, which also catch panics, log, and keep the
//! runtime's last error.

#[macro_use]
mod args;
mod call;
#[macro_use]
mod handles;
#[cfg(test)]
pub mod headers;

pub use args::{Arg, Array, Out};
pub use call::{Api, Call, Entry, Forms, Handler, LAST_ERROR, Named, Value, report};
pub use handles::{Handle, forget_all, search};

/// Lists a module's functions under their C names, as its `find`.
///
/// `name@12` is what libcudart.so.12 means by a name that changed in CUDA 13. The `_ptds` and
/// `_ptsz` forms need no listing. A handler is a function, or a closure that captures nothing.
macro_rules! exports {
    ($($($name:ident $(@ $abi:literal)?)|+ => $handler:expr,)*) => {
        /// The implementation of the function with this name.
        pub(super) fn find(name: &str) -> Option<$crate::ffi::Forms> {
            $($(if name == concat!(stringify!($name) $(, "@", $abi)?) {
                struct Name;
                impl $crate::ffi::Named for Name {
                    const NAME: &str = stringify!($name);
                    $(const IS_CUDA_12: bool = $abi == 12;)?
                }
                return Some($crate::ffi::Handler::forms::<Name>($handler));
            })+)*
            None
        }
    };
}

/// Says which C structures a module's own stand for, as a test against the installed headers.
///
/// `Ours == "theirs"` has the same size, and `Ours <= "theirs"` leaves out an end that is never
/// written. Each `field = "name"` must be at the same offset in both.
macro_rules! mirrors {
    ($($Ours:path {
        $relation:tt $($theirs:literal)|+ $(, $($field:ident).+ = $name:literal)*
    })*) => {
        #[test]
        fn structures_match_the_headers() {
            let mut claims = Vec::new();
            $(
                let fields: &[(usize, &str)] =
                    &[$((std::mem::offset_of!($Ours, $($field).+), $name)),*];
                for theirs in [$($theirs),+] {
                    let size = (size_of::<$Ours>(), stringify!($relation));
                    claims.extend($crate::ffi::headers::layout_claims(theirs, size, fields));
                }
            )*
            $crate::ffi::headers::assert_hold(&claims);
        }
    };
}
