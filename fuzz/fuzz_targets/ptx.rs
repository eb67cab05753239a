//! Fuzzes the PTX parser, the linker and the translator's front end.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    rouge_properties::ptx(bytes);
});
