//! `ar` archives: each file follows a header that gives its size in decimal.

use super::{Result, corrupt};

pub(super) const MAGIC: &[u8] = b"!<arch>\n";
const HEADER_SIZE: usize = 60;

/// The files of an archive, with its own tables among them.
pub(super) fn members(archive: &[u8]) -> Result<Vec<&[u8]>> {
    let (mut rest, mut members) = (&archive[MAGIC.len()..], Vec::new());
    while !rest.is_empty() {
        let (member, after) = split(rest).ok_or_else(|| corrupt("an archive is cut short"))?;
        members.push(member);
        rest = after;
    }
    Ok(members)
}

/// The first file, and what follows its padding.
fn split(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (header, body) = bytes.split_at_checked(HEADER_SIZE)?;
    let size: usize = str::from_utf8(&header[48..58]).ok()?.trim().parse().ok()?;
    Some((body.get(..size)?, body.get(size.next_multiple_of(2)..).unwrap_or_default()))
}
