//! Bytes to a checked PTX module: unpacking, parsing and linking.
//!
//! Bad input ends here. No input makes this crate panic, hang, or take more memory than its
//! size and the [`limits`] allow. It knows the syntax of PTX and the meaning of no instruction.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod ast;
pub mod display;
mod error;
pub mod image;
pub mod limits;
mod link;
mod modifiers;
mod parse;
mod place;
mod text;

pub use ast::*;
pub use error::{Error, Position};
pub use image::LoadError;
pub use link::{LinkError, link, link_partial};
pub use modifiers::Modifiers;
pub use parse::DebugSections;
pub use place::{Place, SourceLine};
