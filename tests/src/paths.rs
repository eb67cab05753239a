//! Where the project, its build and the tests' own files are.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

/// The folder of the profile that the tests were built in, such as `target/release`.
static PROFILE: LazyLock<PathBuf> = LazyLock::new(|| {
    let test = env::current_exe().expect("the test's own path");
    test.ancestors().nth(2).expect("tests live in PROFILE/deps").to_owned()
});

/// The same folder, once the library and the command in it are up to date. `cargo test` does not
/// see to that; a caller who has can say so with `ROUGE_TEST_PREBUILT`.
static BUILT: LazyLock<&Path> = LazyLock::new(|| {
    if env::var_os("ROUGE_TEST_PREBUILT").is_none() {
        let folder = PROFILE.file_name().and_then(|name| name.to_str()).expect("a profile's name");
        let profile = if folder == "debug" { "dev" } else { folder };
        let mut cargo = Command::new(env!("CARGO"));
        cargo.current_dir(root()).args(["build", "--quiet", "--profile", profile]);
        assert!(cargo.status().is_ok_and(|status| status.success()), "{cargo:?} failed");
    }
    &PROFILE
});

/// The top of the source tree.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("this crate is in the workspace")
}

/// `librouge.so`
pub fn library() -> PathBuf {
    BUILT.join("librouge.so")
}

/// The `rouge` command.
pub fn cli() -> PathBuf {
    BUILT.join("rouge")
}

/// A folder under `target/` for things that are worth keeping between runs.
pub fn scratch(name: &str) -> PathBuf {
    let folder = PROFILE.with_file_name("tests").join(name);
    fs::create_dir_all(&folder).expect("a folder under target/");
    folder
}
