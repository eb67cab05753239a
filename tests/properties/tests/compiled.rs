//! Damages what nvcc makes, from fixed seeds: debug sections, cubins' tables and unwind tables.

use std::fs;
use std::ops::Range;

use fastrand::Rng;
use object::{Object, ObjectSection};
use rouge_tests::Program;

fn built(flags: &[&str]) -> Vec<u8> {
    let program = Program::at("tests/programs/debug/kernels.cu").flags(["-arch=sm_80"]);
    fs::read(program.flags(flags.iter().copied()).build()).unwrap()
}

/// Where the sections are whose names have any of some parts.
fn sections(file: &[u8], parts: &[&str]) -> Vec<Range<usize>> {
    let file = object::read::elf::ElfFile64::<object::LittleEndian>::parse(file).unwrap();
    let named =
        file.sections().filter(|it| parts.iter().any(|part| it.name().unwrap().contains(part)));
    let ranges = named.filter_map(|it| it.file_range()).filter(|&(_, size)| size > 0);
    ranges.map(|(start, size)| start as usize..(start + size) as usize).collect()
}

/// Tries a file with a few wrong bytes in those places, over and over, and counts what is accepted.
fn damage(
    mut file: Vec<u8>,
    places: &[Range<usize>],
    tries: usize,
    property: fn(&[u8]) -> bool,
) -> usize {
    assert!(property(&file));
    let mut random = Rng::with_seed(1);
    let accepted = (0..tries).filter(|_| {
        let place = &places[random.usize(..places.len())];
        let old = [(); 3].map(|()| random.usize(place.clone())).map(|at| (at, file[at]));
        old.iter()
            .for_each(|&(at, _)| file[at] = [0, 0x80, 0xff, random.u8(..)][random.usize(..4)]);
        let is_accepted = property(&file);
        old.iter().for_each(|&(at, byte)| file[at] = byte);
        is_accepted
    });
    accepted.count()
}

#[test]
fn a_cubin_runs_whatever_its_tables_say() {
    let cubin = built(&["-cubin", "-lineinfo"]);
    let tables = sections(&cubin, &["debug_line", ".debug_str", ".nv.info", ".symtab"]);
    assert_eq!(
        damage(cubin, &tables, 5000, |it| rouge_properties::image(it) && rouge_properties::ptx(it)),
        5000
    );
}

#[test]
fn a_damaged_unwind_table_has_a_runtime_or_has_none() {
    let program = built(&[]);
    let tables = sections(&program, &[".eh_frame"]);
    assert!((1..1000).contains(&damage(program, &tables, 1000, rouge_properties::unwind)));
}

#[test]
fn a_kernel_runs_whatever_its_dwarf_says() {
    let (text, mut random) =
        (String::from_utf8(built(&["-ptx", "-G"])).unwrap(), Rng::with_seed(1));
    let (code, dwarf) = text.split_at(text.find(".section").unwrap());
    let lines = Vec::from_iter(dwarf.lines().filter(|it| !it.is_empty()).map(String::from));
    let data = Vec::from_iter((0..lines.len()).filter(|&at| lines[at].starts_with(".b")));
    for _ in 0..2000 {
        let mut lines = lines.clone();
        for _ in 0..3 {
            let [at, other] = [(); 2].map(|()| data[random.usize(..data.len())]);
            lines[at] =
                if random.bool() { lines[other].clone() } else { format!(".b8 {}", random.u8(..)) };
        }
        assert!(rouge_properties::ptx((code.to_owned() + &lines.join("\n")).as_bytes()));
    }
}
