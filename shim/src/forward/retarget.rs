//! Under `ROUGE_TIER=llvm`, the driver gets what Rouge's IR and LLVM make of a module's PTX.

use std::sync::LazyLock;

use rouge_device::config::{Config, Tier};
use rouge_device::{Compiler, Result};
use rouge_ptx::{LoadError, image};

use crate::image::Image;

/// The compiler, if that is the tier.
static COMPILER: LazyLock<Option<Compiler>> = LazyLock::new(|| {
    let config = Config::from_env().ok().filter(|config| config.tier == Tier::Llvm)?;
    Some(Compiler::new(&config))
});

/// PTX that ends in NUL, or none if the image is to be left as it is.
pub fn ptx(image: &Image) -> Result<Option<Vec<u8>>> {
    let Some(compiler) = &*COMPILER else { return Ok(None) };
    let module = match image {
        Image::Whole(bytes) => image::load(bytes),
        Image::Objects(objects) => image::load_objects(objects.iter().copied()),
    };
    match module {
        // Machine code has nothing to translate.
        Err(LoadError::NoPtx | LoadError::Unrecognized) => Ok(None),
        module => Ok(Some((compiler.through_nvptx(module?)? + "\0").into())),
    }
}
