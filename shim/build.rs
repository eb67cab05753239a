//! Turns the lists in `exports/` into the library's symbols.
//!
//! Each export becomes a row of `catalogue.rs`, a stub in `stubs.s` with the same index, and a line
//! of a version script. `src/exports/` says what the stubs do.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const LISTS: [&str; 2] = [include_str!("exports/names.txt"), include_str!("exports/forwarded.txt")];

struct Export<'a> {
    /// The name without any suffix for per-thread streams.
    function: &'a str,
    suffix: String,
    since: &'a str,
    /// The major version of libcudart, if the symbol has two versions.
    abi: Option<u32>,
}

impl Export<'_> {
    fn symbol(&self) -> String {
        format!("{}{}", self.function, self.suffix)
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=exports");
    let names = LISTS.concat();
    let mut exports: Vec<_> =
        names.lines().filter(|line| !line.starts_with('#')).flat_map(parse).collect();
    exports.sort_by_key(|export| (export.symbol(), export.abi));

    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("catalogue.rs"), catalogue(&exports)?)?;
    fs::write(out.join("stubs.s"), stubs(&exports)?)?;
    let symbols = |abi| {
        let matching = exports.iter().filter(|export| export.abi == abi);
        matching.map(|export| export.symbol() + ";\n").collect::<String>()
    };
    let versions =
        [12, 13].map(|abi| format!("libcudart.so.{abi} {{\n{}}};\n", symbols(Some(abi))));
    for (name, text) in
        [("plain.map", format!("{{\n{}}};\n", symbols(None))), ("versions.map", versions.concat())]
    {
        fs::write(out.join(name), text)?;
        link_arg(&format!("-Wl,--version-script={}", out.join(name).display()));
    }
    // Threads and signal handlers run the library's code, so it must never be unloaded.
    link_arg("-Wl,-soname,libcuda.so.1,-Bsymbolic,-z,nodelete");
    use_lld()
}

fn link_arg(arg: &str) {
    println!("cargo::rustc-cdylib-link-arg={arg}");
}

/// Only LLD lets named versions stand beside rustc's own version script. Rust ships one.
fn use_lld() -> Result<(), Box<dyn std::error::Error>> {
    let libraries = Command::new(env::var("RUSTC")?).args(["--print", "target-libdir"]).output()?;
    let tools = Path::new(std::str::from_utf8(&libraries.stdout)?.trim()).with_file_name("bin");
    link_arg(&format!("-B{}", tools.join("gcc-ld").display()));
    link_arg("-fuse-ld=lld");
    Ok(())
}

fn parse(line: &str) -> Vec<Export<'_>> {
    let (function, notes) = line.split_once(' ').unwrap_or((line, ""));
    let notes = notes.split(' ');
    let since = notes.clone().find_map(|note| note.strip_prefix("since=")).unwrap_or("0");
    let per_thread =
        notes.clone().find(|note| note.starts_with("pt")).map(|note| format!("_{note}"));
    let abis: &[_] =
        if notes.clone().any(|note| note == "abi12") { &[Some(12), Some(13)] } else { &[None] };
    let suffixes = [String::new()].into_iter().chain(per_thread);
    let forms = |suffix: String| {
        abis.iter().map(move |&abi| Export { function, suffix: suffix.clone(), since, abi })
    };
    suffixes.flat_map(forms).collect()
}

fn catalogue(exports: &[Export]) -> Result<String, std::fmt::Error> {
    let mut text =
        format!("const COUNT: usize = {};\nstatic CATALOGUE: [Export; COUNT] = [\n", exports.len());
    for export in exports {
        let (symbol, since, abi) = (export.symbol(), export.since, export.abi);
        writeln!(text, "Export {{ symbol: {symbol:?}, since: {since}, abi: {abi:?} }},")?;
    }
    Ok(text + "];\n")
}

fn stubs(exports: &[Export]) -> Result<String, std::fmt::Error> {
    let mut text = String::new();
    for (index, export) in exports.iter().enumerate() {
        let symbol = export.symbol();
        match export.abi {
            None => writeln!(text, "rouge_export {symbol}, {index}")?,
            Some(abi) => {
                let at = if abi == 13 { "@@" } else { "@" };
                writeln!(text, "rouge_export {symbol}_abi{abi}, {index}")?;
                writeln!(text, ".symver {symbol}_abi{abi}, {symbol}{at}libcudart.so.{abi}")?;
            }
        }
    }
    Ok(text)
}
