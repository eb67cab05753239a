//! A PTX module to machine code.
