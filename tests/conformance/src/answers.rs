//! What a GPU gave, on disk.
//!
//! `digests.txt` has a line for each probe, with a hash of its input and output. That is all that
//! an exact form needs. The outputs of approximate forms are in `approximate.zst`.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use crate::{Probe, Result, tolerance};

/// The whole outputs of some probes, by name.
#[derive(Default)]
pub struct Outputs(pub BTreeMap<String, Vec<u8>>);

impl Outputs {
    pub fn read(path: &Path) -> Result<Outputs> {
        Ok(Outputs(postcard::from_bytes(&zstd::decode_all(fs::File::open(path)?)?)?))
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        Ok(fs::write(path, zstd::encode_all(&postcard::to_stdvec(&self.0)?[..], 9)?)?)
    }
}

#[derive(Default)]
pub struct Answers {
    digests: BTreeMap<String, String>,
    pub outputs: Outputs,
    /// Whether approximate forms may not differ either.
    pub is_strict: bool,
}

fn digest(probe: &Probe, output: &[u8]) -> String {
    blake3::Hasher::new().update(&probe.input).update(output).finalize().to_hex()[..12].into()
}

impl Answers {
    pub fn read(folder: &Path) -> Result<Answers> {
        let text = fs::read_to_string(folder.join("digests.txt"))?;
        let lines = text.lines().filter(|line| !line.starts_with('#'));
        let digests = lines.filter_map(|line| line.split_once(' '));
        Ok(Answers {
            digests: digests.map(|(digest, name)| (name.into(), digest.into())).collect(),
            outputs: Outputs::read(&folder.join("approximate.zst"))?,
            is_strict: false,
        })
    }

    pub fn write(&self, folder: &Path, device: &str) -> Result<()> {
        let lines: String =
            self.digests.iter().map(|(name, digest)| format!("{digest} {name}\n")).collect();
        fs::create_dir_all(folder)?;
        fs::write(folder.join("digests.txt"), format!("# Recorded on {device}\n{lines}"))?;
        self.outputs.write(&folder.join("approximate.zst"))
    }

    pub fn record(&mut self, probe: &Probe, output: &[u8]) {
        self.digests.insert(probe.name.clone(), digest(probe, output));
        if tolerance::is_approximate(&probe.name) && tolerance::has_bound(&probe.name) {
            self.outputs.0.insert(probe.name.clone(), output.into());
        }
    }

    /// Says how an output differs from the GPU's, if it does.
    pub fn check(&self, probe: &Probe, output: &[u8]) -> Result<()> {
        let recorded = self.digests.get(&probe.name).ok_or("it has not been recorded")?;
        match self.outputs.0.get(&probe.name) {
            _ if *recorded == digest(probe, output) => Ok(()),
            Some(expected) if *recorded == digest(probe, expected) => {
                tolerance::compare(probe, expected, output, self.is_strict)
            }
            _ => Err("its output is not the GPU's".into()),
        }
    }
}
