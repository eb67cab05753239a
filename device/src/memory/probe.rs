//! Follows pointers and sizes that a program gave, and that may be wrong.

use crate::Result;
use crate::engine::enclose_trapping;

/// The smallest page of any machine.
const PAGE: usize = 4096;

/// Runs `find`, and reads each page of the slices that it gives. A memory fault in either is an
/// illegal address, and no crash. `find` must take no lock.
pub fn probe<'a>(find: impl FnOnce() -> Result<Vec<&'a [u8]>>) -> Result {
    enclose_trapping(|| {
        for bytes in find()? {
            for byte in bytes.iter().step_by(PAGE).chain(bytes.last()) {
                std::hint::black_box(*byte);
            }
        }
        Ok(())
    })
}
