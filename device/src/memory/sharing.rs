//! Memory that other processes open by a handle.
//!
//! Device memory starts out private. The first export moves its whole mapping into a file in
//! memory, in place, while no job runs. A handle names that file by process and descriptor, so it
//! is good for processes of the same user while the exporter holds the memory.

use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::mapping::memory_file;
use super::{Access, Address, Allocation, Kind, Mapping, Origin, allocation, find, starting_at};
use crate::platform::platform;
use crate::{Context, Result, Status, check};

const MAGIC: u64 = u64::from_le_bytes(*b"RougeIPC");

/// The 64 bytes that name a range of another process's memory.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SharedHandle {
    magic: u64,
    process: u64,
    descriptor: u64,
    /// Tells the file from a later one with the same descriptor.
    inode: u64,
    offset: u64,
    size: u64,
    unused: [u64; 2],
}

impl SharedHandle {
    /// Names a part of a mapping that has a file.
    pub(crate) fn new(mapping: &Mapping, part: Range<Address>) -> Result<SharedHandle> {
        let file = mapping.file.get().ok_or(Status::InvalidValue)?;
        Ok(SharedHandle {
            magic: MAGIC,
            process: std::process::id().into(),
            descriptor: file.as_raw_fd() as u64,
            inode: file.metadata()?.ino(),
            offset: part.start - mapping.start(),
            size: part.end - part.start,
            unused: [0; 2],
        })
    }

    /// Maps the whole file that it names.
    pub(crate) fn map(&self) -> Result<Mapping> {
        Status::InvalidValue.unless(self.magic == MAGIC)?;
        Status::DeviceUninitialized.unless(self.process != u64::from(std::process::id()))?;
        let gone = |cause: &dyn std::fmt::Display| {
            let message = format!("cannot open memory of process {}: {cause}", self.process);
            Status::InvalidResourceHandle.because(message)
        };
        let path = format!("/proc/{}/fd/{}", self.process, self.descriptor);
        if std::fs::metadata(&path).map_err(|error| gone(&error))?.ino() != self.inode {
            return Err(gone(&"it has been freed"));
        }
        let file =
            File::options().read(true).write(true).open(path).map_err(|error| gone(&error))?;
        let mapping = Mapping::of_file(&file)?;
        Status::InvalidValue
            .unless(self.size > 0 && self.offset.saturating_add(self.size) <= mapping.size())?;
        Ok(mapping)
    }
}

/// Memory of another process.
pub(super) struct Import {
    handle: SharedHandle,
    /// How often it is open, unless it came through a pool and is freed like the rest of that.
    opened: Option<AtomicU32>,
    _mapping: Mapping,
}

impl Import {
    pub fn is_pooled(&self) -> bool {
        self.opened.is_none()
    }
}

/// A handle for the allocation that `address` is in, which must be `pooled` or else not.
pub fn export_shared(address: Address, pooled: bool) -> Result<SharedHandle> {
    let allocation =
        find(address).filter(|it| it.kind == Kind::Device).ok_or(Status::InvalidValue)?;
    let mapping = match &allocation.origin {
        Origin::Allocated(block) if !pooled => &block.mapping,
        Origin::Pooled(_, block) if pooled => &block.mapping,
        _ => return Err(Status::InvalidValue.into()),
    };
    platform().engine.pause(|| move_to_file(mapping))?;
    // What other processes write goes unseen.
    check::note_write(allocation.range.start, allocation.size(), None);
    SharedHandle::new(mapping, allocation.range())
}

/// Puts a file with the same bytes in the place of a mapping that nothing is writing to.
fn move_to_file(mapping: &Mapping) -> Result {
    if mapping.file.get().is_some() {
        return Ok(());
    }
    let file = memory_file(mapping.size())?;
    // SAFETY: the mapping is readable, and only jobs write to device memory.
    let bytes = unsafe {
        std::slice::from_raw_parts(mapping.start() as *const u8, mapping.size() as usize)
    };
    file.write_all_at(bytes, 0)?;
    mapping.attach(mapping.range(), &file, 0, Access::ReadWrite)?;
    mapping.file.get_or_init(|| file);
    Ok(())
}

/// Opens another process's allocation. Unless it is `pooled`, opening it again only counts.
pub fn open_shared(context: &Arc<Context>, handle: &SharedHandle, pooled: bool) -> Result<Address> {
    let reopen = |it: &Arc<Allocation>| match &it.origin {
        Origin::Imported(Import { handle: open, opened: Some(count), .. }) if open == handle => {
            count.fetch_add(1, Relaxed);
            Some(it.range.start)
        }
        _ => None,
    };
    if let Some(start) = allocation::search(reopen) {
        return Ok(start);
    }
    let mapping = handle.map()?;
    let start = mapping.start() + handle.offset;
    let import = Import { handle: *handle, opened: (!pooled).then(|| 1.into()), _mapping: mapping };
    Ok(Allocation::owned(start, handle.size, Kind::Device, context, Origin::Imported(import))
        .enter())
}

/// Undoes one [`open_shared`].
pub fn close_shared(context: &Context, start: Address) -> Result {
    let allocation = starting_at(start).ok_or(Status::InvalidValue)?;
    let Origin::Imported(Import { opened: Some(count), .. }) = &allocation.origin else {
        return Err(Status::InvalidValue.into());
    };
    if count.fetch_sub(1, Relaxed) == 1 {
        super::release(context, start, |_| true)?;
    }
    Ok(())
}
