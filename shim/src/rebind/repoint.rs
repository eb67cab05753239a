//! Makes a library's exports resolve to other functions, and changes none of its code.
//!
//! A preloaded symbol is missed by `dlsym` on the library's own handle. Every kind of lookup ends
//! at the library's dynamic symbol table, so the address is changed there, in memory.

use std::collections::BTreeMap;
use std::io;
use std::mem::offset_of;

use object::NativeEndian;
use object::elf::{SHT_DYNSYM, STT_FUNC, Sym64};
use object::read::elf::{FileHeader, Rela, SectionHeader, SectionTable, Sym, SymbolTable};
use rouge_ffi::Object;

use crate::object_file::{self, Elf};

/// The old and the new address of each function, by its name.
type Moves<'file> = BTreeMap<&'file [u8], (usize, usize)>;

/// Points each function of `library` at any `replacement(name, address)`, unless that has been
/// done.
///
/// # Safety
///
/// Each replacement must have its function's signature. The loader must have relocated every
/// object, and no other thread may be unloading one.
pub unsafe fn repoint(
    library: &Object,
    replacement: impl Fn(&str, usize) -> io::Result<Option<usize>>,
) -> io::Result<()> {
    let unreadable = || io::Error::other("its file cannot be read");
    let (_, file) = object_file::open(library).ok_or_else(unreadable)?;
    let (sections, symbols) = dynamic_symbols(&file).ok_or_else(unreadable)?;
    let (endian, mut moves) = (NativeEndian, Moves::new());
    let table = sections.section(symbols.section()).map_err(io::Error::other)?.sh_addr(endian);
    for (index, symbol) in symbols.enumerate() {
        let name = symbols.symbol_name(endian, symbol).unwrap_or_default();
        let is_function = symbol.st_type() == STT_FUNC && symbol.is_definition(endian);
        let value = symbol.st_value(endian) as usize;
        let old = library.base.wrapping_add(value);
        if is_function && let Some(new) = replacement(&String::from_utf8_lossy(name), old)? {
            let field = index.0 * size_of_val(symbol) + offset_of!(Sym64<NativeEndian>, st_value);
            let field = library.base.wrapping_add(table as usize + field);
            // SAFETY: the loader adds `base` to this field, and the caller vouches for `new`.
            if unsafe { library.replace_word(field, value, new.wrapping_sub(library.base)) }? {
                moves.insert(name, (old, new));
            }
        }
    }
    if moves.is_empty() {
        return Ok(());
    }
    for importer in Object::all() {
        for (slot, (old, new)) in import_slots(&importer, &moves).unwrap_or_default() {
            // SAFETY: the slot holds the function's address, and the caller vouches for the rest.
            unsafe { importer.replace_word(slot, old, new) }?;
        }
    }
    Ok(())
}

/// The words of `importer` that the loader fills with the address of one of `moves`. It may have
/// done so already, since it relocates all that it loads together before it runs any constructor.
fn import_slots(importer: &Object, moves: &Moves) -> Option<Vec<(usize, (usize, usize))>> {
    let (_, file) = object_file::open(importer)?;
    let (endian, (sections, symbols)) = (NativeEndian, dynamic_symbols(&file)?);
    let imports: BTreeMap<_, _> = (symbols.enumerate())
        .filter(|(_, symbol)| symbol.is_undefined(endian))
        .filter_map(|(index, it)| {
            Some((index.0, *moves.get(symbols.symbol_name(endian, it).ok()?)?))
        })
        .collect();
    if imports.is_empty() {
        return None;
    }
    let tables = sections.iter().filter_map(|section| section.rela(endian, &*file).ok()?);
    let relocations = tables.filter(|&(_, link)| link == symbols.section()).flat_map(|it| it.0);
    let slot = |relocation: &<Elf as FileHeader>::Rela| {
        let addresses = *imports.get(&(relocation.r_sym(endian, false) as usize))?;
        Some((importer.base.wrapping_add(relocation.r_offset(endian) as usize), addresses))
    };
    Some(relocations.filter_map(slot).collect())
}

fn dynamic_symbols(file: &[u8]) -> Option<(SectionTable<'_, Elf>, SymbolTable<'_, Elf>)> {
    let sections = Elf::parse(file).ok()?.sections(NativeEndian, file).ok()?;
    Some((sections, sections.symbols(NativeEndian, file, SHT_DYNSYM).ok()?))
}
