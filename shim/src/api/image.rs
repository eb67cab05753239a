//! Images that the program gives by address, and the options that come with them.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use rouge_device::{Library, Result, Status};
use rouge_ptx::LoadError;
use rouge_ptx::image::{self, Extent, Kind};

use crate::ffi::{Array, Out};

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
    /// The fatbins of a `-rdc=true` program, to be linked.
    Objects(Vec<&'call [u8]>),
}

impl Image<'_> {
    /// The PTX, cubin, fatbin or wrapped fatbin that starts at `start`.
    pub fn at(start: Array<u8>) -> Result<Self> {
        if !start.unbounded().take(WRAPPER_MAGIC.len()).eq(WRAPPER_MAGIC) {
            return bytes(start).map(Image::Whole);
        }
        let wrapper = &start.cast::<Wrapper>().take(1)?[0];
        if wrapper.version != LINKED_WRAPPER {
            return bytes(wrapper.fatbin).map(Image::Whole);
        }
        let objects = wrapper.objects.unbounded().take_while(|object| !object.is_null());
        objects.map(bytes).collect::<Result<_>>().map(Image::Objects)
    }
}

/// Loads the image that starts at `start`.
pub fn load(start: Array<u8>) -> Result<Arc<Library>> {
    match Image::at(start)? {
        Image::Whole(image) => load_bytes(image),
        Image::Objects(objects) => Library::load_objects(&objects),
    }
}

/// Loads an image. Bare PTX may have been written by hand, so all of it is checked now.
pub fn load_bytes(image: &[u8]) -> Result<Arc<Library>> {
    if Kind::of(image) != Kind::Text {
        return Library::load(image);
    }
    if !image::has_version(image) {
        return Err(image::extract(image).err().unwrap_or(LoadError::Unrecognized).into());
    }
    let library = Library::load(image)?;
    library.check()?;
    Ok(library)
}

fn bytes<'call>(start: Array<u8>) -> Result<&'call [u8]> {
    start.take(1)?;
    match image::length(|count| start.take(count).unwrap_or_default())? {
        Extent::Bytes(count) => start.take(count),
        Extent::UntilNul => start.until_nul(),
    }
}

/// The contents of a file.
pub fn read(path: &CStr) -> Result<Vec<u8>> {
    let path = OsStr::from_bytes(path.to_bytes());
    std::fs::File::open(path)
        .and_then(image::read)
        .map_err(|error| Status::FileNotFound.because(format!("{}: {error}", path.display())))
}

/// The `CUjit_option`s of a load or a link. Those that tune a GPU's compiler mean nothing here.
#[derive(Default)]
pub struct Options {
    wall_time: Option<Out<f32>>,
    info: Log,
    errors: Log,
}

/// A buffer of the program's for messages.
#[derive(Default)]
struct Log {
    buffer: Option<Out<u8>>,
    capacity: usize,
    /// Where the length of the text goes.
    length: Option<Out<usize>>,
}

// SAFETY: the program keeps a link's options valid while the link lasts, on whichever thread.
unsafe impl Send for Options {}

impl Options {
    /// Each of `values` is a number or a pointer, and some are replaced by results.
    pub fn new(count: u32, keys: Array<u32>, values: Option<Out<usize>>) -> Result<Options> {
        let mut options = Options::default();
        for (index, key) in keys.take(count as usize)?.iter().enumerate() {
            let value = values.ok_or(Status::InvalidValue)?.nth(index);
            let log = if *key <= 4 { &mut options.info } else { &mut options.errors };
            match key {
                2 => options.wall_time = Some(value.cast()),
                3 | 5 => log.buffer = value.cast().get(),
                4 | 6 => {
                    (log.capacity, log.length) = (value.cast::<u32>().get() as usize, Some(value))
                }
                _ => {}
            }
        }
        Ok(options)
    }

    /// Runs `work`, and tells the program how long it took and why it failed.
    pub fn report<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let began = std::time::Instant::now();
        let result = work();
        Out::offer(self.wall_time, began.elapsed().as_secs_f32() * 1e3)?;
        self.info.write("")?;
        self.errors.write(&result.as_ref().err().map(ToString::to_string).unwrap_or_default())?;
        result
    }
}

impl Log {
    fn write(&self, text: &str) -> Result {
        let written = self.buffer.and_then(|buffer| buffer.set_text(text, self.capacity).ok());
        Out::offer(self.length, written.unwrap_or(0))
    }
}

mirrors! {
    Wrapper { == "__fatBinC_Wrapper_t", fatbin = "data", objects = "filename_or_fatbins" }
}
