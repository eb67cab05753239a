//! The object file that tells gdb of a module's puppets. It has their symbols and DWARF, and no
//! code.

use object::Endianness;
use object::elf;
use object::write::elf::{FileHeader, SectionHeader, Sym, Writer};
use rouge_ptx::Module;

use crate::puppet::BASE;
use crate::script::{STUBS, Script};

pub type Sections = Vec<(&'static str, Vec<u8>)>;

pub fn write(
    module: &Module,
    script: &Script,
    code: u64,
    dwarf: &Sections,
) -> object::write::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut writer = Writer::new(Endianness::Little, true, &mut bytes);
    writer.reserve_file_header();
    // `extension.py` knows a kernel by its section.
    let others = script
        .puppets
        .iter()
        .find(|it| !module[it.id].is_kernel)
        .map_or(script.size(), |it| it.start);
    let texts =
        [(".stubs", 0..STUBS), (".kernels", STUBS..others), (".text", others..script.size())];
    let texts = texts.map(|(name, range)| {
        (writer.add_section_name(name.as_bytes()), writer.reserve_section_index(), range)
    });
    let data = Vec::from_iter(dwarf.iter().map(|(name, bytes)| {
        writer.reserve_section_index();
        (writer.add_section_name(name.as_bytes()), writer.reserve(bytes.len(), 1), bytes)
    }));
    let puppets = script.puppets.iter().map(|it| (&*module[it.id].name, it.start..it.end()));
    let symbols = [("cuda_cue", 0..BASE), ("cuda_thread", BASE..STUBS)].into_iter().chain(puppets);
    let symbols = Vec::from_iter(symbols.map(|(name, range)| {
        let section = texts.iter().find(|it| it.2.contains(&range.start)).map(|it| it.1);
        writer.reserve_symbol_index(section);
        Sym {
            name: Some(writer.add_string(name.as_bytes())),
            section,
            st_info: elf::STB_LOCAL << 4 | elf::STT_FUNC,
            st_other: 0,
            st_shndx: 0,
            st_value: code + range.start,
            st_size: range.end - range.start,
        }
    }));
    writer.reserve_symtab_section_index();
    writer.reserve_strtab_section_index();
    writer.reserve_shstrtab_section_index();
    writer.reserve_symtab();
    writer.reserve_strtab();
    writer.reserve_shstrtab();
    writer.reserve_section_headers();

    let (e_type, e_machine) = (elf::ET_EXEC, elf::EM_X86_64);
    writer.write_file_header(&FileHeader {
        os_abi: 0,
        abi_version: 0,
        e_type,
        e_machine,
        e_entry: 0,
        e_flags: 0,
    })?;
    data.iter().for_each(|(.., bytes)| writer.write(bytes));
    writer.write_null_symbol();
    symbols.iter().for_each(|symbol| writer.write_symbol(symbol));
    writer.write_strtab();
    writer.write_shstrtab();
    writer.write_null_section_header();
    let header = |name, sh_type, sh_size| SectionHeader {
        name: Some(name),
        sh_type,
        sh_flags: 0,
        sh_addr: 0,
        sh_offset: 0,
        sh_size,
        sh_link: 0,
        sh_info: 0,
        sh_addralign: 1,
        sh_entsize: 0,
    };
    for (name, _, range) in texts {
        let (sh_flags, sh_addr) =
            ((elf::SHF_ALLOC | elf::SHF_EXECINSTR).into(), code + range.start);
        writer.write_section_header(&SectionHeader {
            sh_flags,
            sh_addr,
            ..header(name, elf::SHT_NOBITS, range.end - range.start)
        });
    }
    for (name, offset, bytes) in data {
        writer.write_section_header(&SectionHeader {
            sh_offset: offset as u64,
            ..header(name, elf::SHT_PROGBITS, bytes.len() as u64)
        });
    }
    writer.write_symtab_section_header(symbols.len() as u32 + 1);
    writer.write_strtab_section_header();
    writer.write_shstrtab_section_header();
    Ok(bytes)
}
