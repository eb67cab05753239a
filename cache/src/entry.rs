//! One entry's file: a tag, a checksum, and the value.
//!
//! The checksum is keyed by the entry's key, so a sound file under the wrong name fails it too.
//! It also stands in for `fsync`: what a crash leaves half-written is only a miss.

use std::io::{self, Read};
use std::path::Path;
use std::time::SystemTime;

use crate::Key;
use crate::folder;

const TAG: &[u8; 8] = b"rouge\0\0\x01";
const HEADER_SIZE: usize = TAG.len() + blake3::OUT_LEN;

/// How many bytes the file for `value` has.
pub(crate) fn size(value: &[u8]) -> u64 {
    (HEADER_SIZE + value.len()) as u64
}

pub(crate) fn encode(key: &Key, value: &[u8]) -> Vec<u8> {
    [TAG, &blake3::keyed_hash(key.as_bytes(), value).as_bytes()[..], value].concat()
}

/// The value in a file, unless that is damaged or over `limit`. Marks the file as used.
pub(crate) fn read(path: &Path, key: &Key, limit: u64) -> io::Result<Option<Vec<u8>>> {
    let (mut file, size) = folder::open_file(path, std::fs::File::options().read(true))?;
    if !(HEADER_SIZE as u64..=limit).contains(&size) {
        return Ok(None);
    }
    let (mut header, mut value) = ([0; HEADER_SIZE], Vec::new());
    file.read_exact(&mut header)?;
    let Some(checksum) = header.strip_prefix(TAG) else { return Ok(None) };
    file.read_to_end(&mut value)?;
    if blake3::keyed_hash(key.as_bytes(), &value) != *checksum {
        return Ok(None);
    }
    // This fails in a read-only store, from which nothing is evicted anyway.
    _ = file.set_modified(SystemTime::now());
    Ok(Some(value))
}
