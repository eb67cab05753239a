//! Fuzzes the reader of unwind tables.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    rouge_properties::unwind(bytes);
});
