//! Finds a CUDA toolkit, for clients that must be told where one is.

use std::env;
use std::path::{Path, PathBuf};

/// The first folder with NVIDIA's maths library for kernels: the one that the environment names,
/// or one that belongs with a folder on `PATH`.
pub fn find() -> Option<PathBuf> {
    let named = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(env::var_os).map(PathBuf::from);
    let path = env::var_os("PATH").unwrap_or_default();
    let prefixes = env::split_paths(&path).filter_map(|bin| bin.parent().map(Path::to_owned));
    let installed = prefixes.flat_map(|prefix| [wheels(&prefix), vec![prefix]].concat());
    let mut candidates = named.chain(installed).chain(["/usr/local/cuda".into()]);
    candidates.find(|folder| folder.is_absolute() && folder.join("nvvm/libdevice").is_dir())
}

/// Where pip puts the toolkit, if the prefix is a virtual environment.
fn wheels(prefix: &Path) -> Vec<PathBuf> {
    let is_virtual = prefix.join("pyvenv.cfg").exists();
    let pythons = is_virtual.then(|| prefix.join("lib").read_dir().ok()).flatten();
    let folders = pythons.into_iter().flatten().flatten();
    folders.map(|python| python.path().join("site-packages/nvidia/cu13")).collect()
}
