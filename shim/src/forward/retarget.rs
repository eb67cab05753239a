//! Under `ROUGE_TIER=llvm`, the driver gets what Rouge's IR and LLVM make of a module's PTX.

use std::sync::LazyLock;

use rouge_device::config::{Config, Tier};
use rouge_device::{Compiler, Error, Result, Status};
use rouge_ptx::{LoadError, image};

use super::linker::JitOptions;
use super::{Code, cubins};
use crate::image::Image;

/// The compiler, if that is the tier.
static COMPILER: LazyLock<Option<Compiler>> = LazyLock::new(|| {
    let config = Config::from_env().ok().filter(|config| config.tier == Tier::Llvm)?;
    Some(Compiler::new(&config))
});

/// What to load in place of an image, unless that is to be left as it is.
pub fn image(image: &Image, options: Option<&JitOptions>) -> Result<Option<Vec<u8>>> {
    let Some(compiler) = &*COMPILER else { return Ok(None) };
    let (module, objects) = match image {
        // Rouge's linker would leave such an object out, and its kernels with it.
        Image::Objects { objects, .. }
            if objects.iter().any(|it| image::extract(it) == Err(LoadError::NoPtx)) =>
        {
            return Ok(None);
        }
        Image::Whole(bytes) => (image::load(bytes), &[][..]),
        Image::Objects { objects, .. } => {
            (image::load_objects(objects.iter().copied()), &objects[..])
        }
    };
    let ptx = match module {
        // Machine code has nothing to translate.
        Err(LoadError::NoPtx | LoadError::Unrecognized) => return Ok(None),
        module => (compiler.through_nvptx(module?)? + "\0").into_bytes(),
    };
    // Kernels that launch kernels need NVIDIA's own code for that.
    match objects.iter().find(|object| image::is_device_runtime(object)) {
        Some(runtime) => {
            let unlike =
                || Status::NotSupported.because("device-side launches need GPUs of one kind");
            let sm = cubins::architecture().ok_or_else(unlike)?;
            let cubin =
                cubins::of_objects(&[&ptx, runtime], options.unwrap_or(&JitOptions::default()), sm);
            cubin.map(Some).map_err(refusal)
        }
        None => {
            let cubin =
                options.and_then(|options| cubins::in_place_of(&Image::Whole(&ptx), options));
            Ok(cubin.or(Some(ptx)))
        }
    }
}

pub fn refusal(code: Code) -> Error {
    Status::InvalidPtx.because(format!("the driver refused LLVM's PTX, with error {code}"))
}
