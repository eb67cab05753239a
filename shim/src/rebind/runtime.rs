//! Finds a copy of the CUDA runtime in an object, by the symbols in its file.
//!
//! Every object of every process that inherits the preload is looked at, so one that has no runtime
//! is turned away without a walk through its symbols.

use std::ffi::CStr;
use std::fs::File;

use memmap2::Mmap;
use object::NativeEndian;
use object::elf::{FileHeader64, SHT_DYNSYM, SHT_SYMTAB, STT_FUNC, gnu_hash};
use object::read::elf::{FileHeader, SectionHeader, SectionTable, Sym, SymbolTable, VersionTable};

use crate::exports::{Export, JUMP_SIZE};
use crate::loaded::Object;

type Elf = FileHeader64<NativeEndian>;

/// Every runtime defines this, and nothing else has reason to.
const SIGN_OF_RUNTIME: &str = "__cudaRegisterFatBinary";
/// CUDA 13 removed this.
const SIGN_OF_CUDA_12: &str = "cudaThreadExit";

/// The address and the replacement of each function of the runtime in `object`, if it has one.
pub fn functions(object: &Object) -> Option<Vec<(usize, &'static Export)>> {
    // SAFETY: the loader has this file mapped too, so whoever changes it has broken the program.
    let file = unsafe { Mmap::map(&File::open(&object.path).ok()?).ok()? };
    let (data, endian) = (&*file, NativeEndian);
    let header = Elf::parse(data).ok()?;
    let (table, strings) = promising_symbols(&header.sections(endian, data).ok()?, data)?;

    let defined = table.iter().filter(|it| it.st_type() == STT_FUNC && it.is_definition(endian));
    let functions: Vec<_> = defined
        .filter_map(|symbol| {
            let name = runtime_name(strings.get(symbol.st_name(endian) as usize..)?)?;
            let [address, size] =
                [symbol.st_value(endian), symbol.st_size(endian)].map(|n| n as usize);
            // A few are shorter than a jump, but padded.
            (size >= JUMP_SIZE || address.is_multiple_of(JUMP_SIZE)).then_some((name, address))
        })
        .collect();
    let defines = |wanted| functions.iter().any(|&(name, _)| name == wanted);
    let headers = object::pod::bytes_of_slice(header.program_headers(endian, data).ok()?);
    // The path may have come to name another file.
    (defines(SIGN_OF_RUNTIME) && headers == object.program_headers()).then(|| {
        let abi = if defines(SIGN_OF_CUDA_12) { 12 } else { 13 };
        let place =
            |&(name, address)| Some((object.base.wrapping_add(address), Export::find(name, abi)?));
        functions.iter().filter_map(place).collect()
    })
}

/// A file's fullest table of symbols and the names for it, if the sign of a runtime is among them.
fn promising_symbols<'file>(
    sections: &SectionTable<'file, Elf>,
    data: &'file [u8],
) -> Option<(SymbolTable<'file, Elf>, &'file [u8])> {
    let (endian, sign) = (NativeEndian, SIGN_OF_RUNTIME.as_bytes());
    let mut tables =
        [SHT_SYMTAB, SHT_DYNSYM].into_iter().flat_map(|kind| sections.symbols(endian, data, kind));
    let table = tables.find(|table| !table.is_empty())?;
    let strings = sections.section(table.string_section()).ok()?.data(endian, data).ok()?;
    let has_sign = match sections.gnu_hash(endian, data) {
        Ok(Some((index, indexed))) if indexed == table.section() => index
            .find(endian, sign, gnu_hash(sign), None, &table, &VersionTable::default())
            .is_some(),
        _ => memchr::memmem::find(strings, sign).is_some(),
    };
    has_sign.then_some((table, strings))
}

/// The name at the start of `strings`, if a runtime could have it.
fn runtime_name(strings: &[u8]) -> Option<&str> {
    let could = strings.starts_with(b"cuda") || strings.starts_with(b"__cuda");
    CStr::from_bytes_until_nul(could.then_some(strings)?).ok()?.to_str().ok()
}
