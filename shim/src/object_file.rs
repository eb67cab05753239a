//! Finds the file that an object was loaded from.

use std::fs::File;
use std::path::PathBuf;

use memmap2::Mmap;
use object::NativeEndian;
use object::elf::FileHeader64;
use object::read::elf::FileHeader;
use rouge_device::maps::file_at;
use rouge_ffi::Object;

pub type Elf = FileHeader64<NativeEndian>;

/// The path and the contents of the object's file.
///
/// The loader's name for it is quickest to try. That is wrong for a program that was started as
/// `ld.so PROGRAM`, where `/proc/self/exe` is the loader itself.
pub fn open(object: &Object) -> Option<(PathBuf, Mmap)> {
    let open_if_same = |path: PathBuf| {
        // SAFETY: the loader has this file mapped too, so whoever changes it has broken the
        // program.
        let file = unsafe { Mmap::map(&File::open(&path).ok()?).ok()? };
        let headers = Elf::parse(&*file).ok()?.program_headers(NativeEndian, &*file).ok()?;
        (object::pod::bytes_of_slice(headers) == object.program_headers()).then_some((path, file))
    };
    open_if_same(object.path.clone())
        .or_else(|| open_if_same(file_at(object.code().next()?.start)?))
}
