//! Fuzzes the readers of the cache's files.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    rouge_properties::cache(bytes);
});
