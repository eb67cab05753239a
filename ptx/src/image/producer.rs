//! Tells the user of an image with no PTX how to get some, which depends on what made it.

use super::elf;
use super::error::{NO_PTX, NVCC_OPTIONS};

/// The message for a file that nvcc did not make, or that users do not build. The file is a
/// program, a library or the image itself.
pub fn explain_no_ptx(name: &str, file: &[u8]) -> Option<String> {
    let has = |section, text: &str| {
        let contents = elf::sections(file, section).unwrap_or_default();
        contents.iter().any(|it| memchr::memmem::find(it, text.as_bytes()).is_some())
    };
    let cure = if name.starts_with("libtorch") {
        "PyTorch's wheels have none, but conda-forge's build does: \
         `CONDA_OVERRIDE_CUDA=12.9 micromamba install -c conda-forge 'pytorch=*=cuda129*'`"
    } else if has(".strtab", "__omp_offloading_") {
        "build it with clang's `-gline-tables-only`"
    } else if has(".comment", "clang version") {
        // clang may have been only nvcc's host compiler.
        &format!("build it with clang's `--cuda-include-ptx=all`, or with nvcc's {NVCC_OPTIONS}")
    } else {
        return None;
    };
    Some(format!("{NO_PTX}; {cure}"))
}
