//! Fuzzes the readers of fatbins, ELF files and archives.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    rouge_properties::image(bytes);
});
