//! The Cranelift back end.

/// Names this CPU's features, for the key of code that was compiled for them.
pub fn fingerprint() -> String {
    std::env::consts::ARCH.to_owned()
}
