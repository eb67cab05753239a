//! Fuzzes the reader and the loader of the code in a cache's entry.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    rouge_properties::artefact(bytes);
});
