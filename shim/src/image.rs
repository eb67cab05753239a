//! Images that the program gives by address or by name.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use rouge_device::cuda_variables::SWITCHES;
use rouge_device::{Library, Result, Status, memory, model};
use rouge_ffi::Object;
use rouge_ptx::LoadError;
use rouge_ptx::image::{self, Extent};

use crate::ffi::Array;
use crate::object_file;

/// `FATBINC_MAGIC`
const WRAPPER_MAGIC: [u8; 4] = 0x4662_43b1_u32.to_le_bytes();
/// The version of a wrapper that lists the objects of a `-rdc=true` program.
const LINKED_WRAPPER: u32 = 2;

/// `__fatBinC_Wrapper_t`
#[repr(C)]
pub struct Wrapper {
    pub magic: u32,
    pub version: u32,
    pub fatbin: Array<u8>,
    pub objects: Array<Array<u8>>,
}

/// Device code in the program's memory.
pub enum Image<'call> {
    /// PTX, a cubin or a fatbin.
    Whole(&'call [u8]),
    /// The fatbins of a `-rdc=true` program: the machine code that nvcc linked, and its inputs.
    Objects { linked: &'call [u8], objects: Vec<&'call [u8]> },
}

impl Image<'_> {
    /// The PTX, cubin, fatbin or wrapped fatbin that starts at `start`.
    ///
    /// # Safety
    ///
    /// `start` must be null or lead to an image, which outlives the result.
    pub unsafe fn at(start: Array<u8>) -> Result<Self> {
        // SAFETY: an image has four bytes, or differs from the magic number before its end. A
        // wrapper points to images, in a list that ends with null.
        unsafe {
            if !start.elements().take(WRAPPER_MAGIC.len()).eq(WRAPPER_MAGIC) {
                return bytes(start).map(Image::Whole);
            }
            let wrapper = &start.cast::<Wrapper>().slice(1)?[0];
            if wrapper.version != LINKED_WRAPPER {
                return bytes(wrapper.fatbin).map(Image::Whole);
            }
            let objects = wrapper.objects.elements().take_while(|object| !object.is_null());
            let objects = objects.map(|object| bytes(object)).collect::<Result<_>>()?;
            Ok(Image::Objects { linked: bytes(wrapper.fatbin).unwrap_or_default(), objects })
        }
    }
}

/// Loads the image that starts at `start`. One that runs past readable memory is an error.
///
/// # Safety
///
/// As for [`Image::at`].
pub unsafe fn load(start: Array<u8>) -> Result<Arc<Library>> {
    // SAFETY: as the caller promises.
    let image = || unsafe { Image::at(start) };
    // Only the image says how long it is.
    let parts = || {
        Ok(match image()? {
            Image::Whole(image) => vec![image],
            Image::Objects { objects, .. } => objects,
        })
    };
    // SAFETY: `parts` only reads the image. It takes no lock, and lends out nothing.
    unsafe { memory::probe(parts) }.map_err(|error| match error.status {
        Status::IllegalAddress => LoadError::Corrupt("it runs past readable memory".into()).into(),
        _ => error,
    })?;
    let (bytes, loaded) = match image()? {
        Image::Whole(image) => (image, load_bytes(image)),
        Image::Objects { linked, objects } => {
            check_jit(|| image::objects_need_compiling(linked, &objects, model().sm))?;
            (linked, Library::load_objects(&objects, linked))
        }
    };
    let by_its_file = || {
        let (path, file) = object_file::open(&Object::containing(bytes.as_ptr().addr())?)?;
        image::explain_no_ptx(&path.file_name()?.to_string_lossy(), &file)
    };
    loaded.map_err(|it| it.or_no_ptx(|| image::explain_no_ptx("", bytes).or_else(by_its_file)))
}

/// The size of the program or library that an image is in, or zero.
pub fn file_size(start: Array<u8>) -> u64 {
    let object = Object::containing(start.address());
    object.and_then(|it| object_file::open(&it)).map_or(0, |(_, file)| file.len() as u64)
}

/// Refuses what a GPU would have to compile, if the user has forbidden that.
fn check_jit(needs_compiling: impl FnOnce() -> bool) -> Result {
    if SWITCHES.disable_jit && (SWITCHES.force_jit || needs_compiling()) {
        let cause =
            format!("CUDA_DISABLE_PTX_JIT is set, and {} would need this image's PTX", model());
        return Err(Status::JitCompilationDisabled.because(cause));
    }
    Ok(())
}

/// Loads an image, unless CUDA's variables forbid that.
pub fn load_bytes(image: &[u8]) -> Result<Arc<Library>> {
    if SWITCHES.force_jit && image::is_fatbin_without_ptx(image) {
        let cause = "CUDA_FORCE_PTX_JIT is set, and the image has only machine code";
        return Err(Status::NoKernelImageForDevice.because(cause));
    }
    check_jit(|| image::needs_compiling(image, model().sm))?;
    Library::load(image)
}

/// # Safety
///
/// `start` must be null or lead to PTX, a cubin or a fatbin, which lasts for `'call`.
unsafe fn bytes<'call>(start: Array<u8>) -> Result<&'call [u8]> {
    Status::InvalidValue.unless(!start.is_null())?;
    // SAFETY: `image::length` asks for no more than the image has, and text ends with a NUL.
    unsafe {
        match image::length(|count| start.slice(count).unwrap_or_default())? {
            Extent::Bytes(count) => start.slice(count),
            Extent::UntilNul => Ok(CStr::from_ptr(start.0.cast()).to_bytes()),
        }
    }
}

/// The contents of a file. Programs try paths in turn, so a missing one gets no message.
pub fn read(path: &CStr) -> Result<Vec<u8>> {
    let path = OsStr::from_bytes(path.to_bytes());
    std::fs::File::open(path).and_then(image::read).map_err(|error| match error.kind() {
        std::io::ErrorKind::NotFound => {
            tracing::debug!("there is no file {}", path.display());
            Status::FileNotFound.into()
        }
        _ => Status::FileNotFound.because(format!("{}: {error}", path.display())),
    })
}

assert_layouts! {
    Wrapper { == "__fatBinC_Wrapper_t", fatbin = "data", objects = "filename_or_fatbins" }
}
