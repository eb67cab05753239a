//! Tests that the exports cover the headers, and that docs/functions.md says which of them work.

use std::collections::{BTreeMap, BTreeSet};
use std::{env, fs};

use rouge_device::Status;

use rouge_ffi::Table;

use crate::exports::{DRIVER, RUNTIME};
use crate::ffi::Cuda;
use crate::headers;

const MARK: &str = "<!-- The rest is generated: ROUGE_UPDATE_DOCS=1 cargo test -p rouge-shim -->\n";

/// The identifiers that come right before `next` in the headers, once these are preprocessed.
fn names_before(next: char, flags: &str) -> BTreeSet<String> {
    let text = headers::compile(flags, "");
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let names =
        text.split(next).filter_map(|piece| piece.trim_end().rsplit(|c| !is_in_name(c)).next());
    names.map(str::to_owned).collect()
}

#[test]
fn every_function_in_the_headers_is_exported() {
    /// The header defines this one itself.
    const INLINE: &str = "cuGetProcAddress_v2_ptsz";
    let is_cuda = |name: &&String| {
        let rest = name.strip_prefix("cuda").or(name.strip_prefix("cu"));
        rest.is_some_and(|rest| rest.starts_with(char::is_uppercase)) && *name != INLINE
    };
    for flags in ["-E", "-E -DCUDA_API_PER_THREAD_DEFAULT_STREAM"] {
        let names = names_before('(', flags);
        let (found, missing): (Vec<_>, Vec<_>) = names
            .iter()
            .filter(is_cuda)
            .partition(|name| DRIVER.find(name, 13).or(RUNTIME.find(name, 13)).is_some());
        assert!(missing.is_empty() && found.len() > 700, "{} found, not {missing:?}", found.len());
    }
}

#[test]
fn errors_have_the_numbers_of_the_headers() {
    let declared = names_before('=', "-E");
    let mut claims = Vec::new();
    for status in (1..1000).filter_map(Status::from_code) {
        let names = [Some(status.runtime_name()), status.driver_name()];
        let names = names.into_iter().flatten().map(|name| name.to_str().unwrap());
        claims.extend(
            names
                .filter(|&name| declared.contains(name))
                .map(|name| format!("{name} == {}", status as u32)),
        );
    }
    assert!(claims.len() > 200);
    headers::assert_hold(&claims);
}

/// Whether each function of an API works, in its newest form, by its name with no suffix.
fn functions(api: &Table<Cuda>) -> BTreeMap<&'static str, bool> {
    let public = api.exports.iter().filter(|it| !it.symbol.starts_with('_'));
    let mut functions = BTreeMap::new();
    for export in public {
        let name = export.function().split("_v").next().unwrap();
        *functions.entry(name).or_default() |= super::find(export).is_some();
    }
    functions
}

fn section(title: &str, api: &Table<Cuda>) -> String {
    let functions = functions(api);
    let list = |works: bool| {
        let names: Vec<_> = functions.iter().filter(|it| *it.1 == works).map(|it| *it.0).collect();
        let mut lines: Vec<String> = Vec::new();
        for name in &names {
            match lines.last_mut().filter(|line| line.len() + name.len() < 100) {
                Some(line) => *line += &format!(" {name}"),
                None => lines.push(name.to_string()),
            }
        }
        format!("({}):\n\n```\n{}\n```\n", names.len(), lines.join("\n"))
    };
    format!("\n## {title}\n\nImplemented {}\nNot supported {}", list(true), list(false))
}

#[test]
fn the_manual_lists_what_is_implemented() {
    let path = rouge_tests::root().join("docs/functions.md");
    let manual = fs::read_to_string(&path).unwrap();
    let (prose, lists) = manual.split_once(MARK).unwrap();
    let current = section("Runtime API", &RUNTIME) + &section("Driver API", &DRIVER);
    if env::var_os("ROUGE_UPDATE_DOCS").is_some() {
        fs::write(path, [prose, MARK, &current].concat()).unwrap();
    } else {
        assert!(lists == current, "docs/functions.md is out of date. {MARK}");
    }
}
