//! Bytes to a checked PTX module.
