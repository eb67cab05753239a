//! Which memory a context's kernels can reach, and why an address faults.
//!
//! Mostly every address has the one [`bias`], and the processor stops the rest. Two kinds of memory
//! need a lookup, and get a bias of zero: the host's own, so that kernels reach it once it is
//! registered, and a peer's, so that they fault unless they have access.

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use super::kind::{Kind, Location};
use super::map::{Allocation, Origin, any_unbiased, around, find, freed_at, try_find};
use crate::Address;
use crate::arena::{Access, PAGE, bias, is_mapped};
use crate::check::checks;
use crate::context::Context;

/// Addresses below this are taken for a null pointer and an index.
const NULL_PAGES: u64 = 1 << 20;
/// How far from even a small allocation an address is still near it.
const NEAR: u64 = 4 << 20;

/// The host address of the bytes at an address that kernels may use.
pub fn to_host(address: Address) -> u64 {
    address.wrapping_add(find(address).map_or(bias(), |it| it.host_bias()))
}

/// The address by which kernels reach some of Rouge's own memory.
pub(crate) fn to_device<T>(pointer: *const T) -> Address {
    (pointer as u64).wrapping_sub(bias())
}

/// Whether an address is the host's own while kernels are checked. The sanitizer reports its use,
/// and the kernel goes on.
pub(crate) fn is_tolerated(address: Address) -> bool {
    checks().is_some_and(|it| it.memory) && find(address).is_none() && is_mapped(address, 1)
}

impl Allocation {
    /// Whether it is another device's, to which `context` has no access.
    pub(crate) fn is_closed_to(&self, context: &Context) -> bool {
        let location = Location::Device(context.device().ordinal());
        match &self.origin {
            Origin::Mapped(view) => {
                view.grants.lock().get(&location).is_none_or(|&it| it == Access::None)
            }
            _ if self.kind != Kind::Device || location == self.kind.location(self.device()) => {
                false
            }
            Origin::Pooled(pool, _) => pool.access(location) == Access::None,
            _ => self.context().is_some_and(|owner| !context.has_peer(owner)),
        }
    }

    /// Whether it reaches to `end`, with any views that are mapped right after it.
    pub(crate) fn reaches(self: &Arc<Self>, end: Address, needed: Access) -> bool {
        let is_view = |it: &Arc<Allocation>| matches!(it.origin, Origin::Mapped(_));
        let next =
            |it: &Arc<Allocation>| find(it.range.end).filter(|next| is_view(it) && is_view(next));
        let run = std::iter::successors(Some(self.clone()), next);
        run.take_while(|it| it.access() >= needed).any(|it| end <= it.range.end)
    }

    /// A GPU maps the host's memory by whole pages.
    fn pages(&self) -> Range<Address> {
        self.range.start & !(PAGE as u64 - 1)..self.range.end.next_multiple_of(PAGE as u64)
    }
}

impl Context {
    /// Whether all addresses have one bias for its kernels, as of now.
    pub(crate) fn is_linear(&self) -> bool {
        self.device().count == 1 && !any_unbiased()
    }

    /// The bias of an address for its kernels, and a range around it that has the same.
    pub(crate) fn translate(&self, address: Address) -> (Range<Address>, u64) {
        for it in around(address).into_iter().flatten() {
            if it.is_unbiased() && it.pages().contains(&address) {
                return (it.pages(), 0);
            }
            if it.range.contains(&address) {
                return (it.range(), if it.is_closed_to(self) { 0 } else { bias() });
            }
        }
        let page = address & !(PAGE as u64 - 1);
        (page..page.saturating_add(PAGE as u64), if is_tolerated(address) { 0 } else { bias() })
    }

    /// Whether a kernel's argument may lead it to memory that needs a lookup. A pointer can lie
    /// some way outside its allocation, so it counts as one to whatever is near.
    pub(crate) fn may_need_lookup(&self, word: u64) -> bool {
        match around(word) {
            [Some(it), _] if it.range.contains(&word) => it.is_unbiased() || it.is_closed_to(self),
            sides => sides.into_iter().flatten().any(|it| {
                let is_near =
                    word >= NULL_PAGES && word.abs_diff(it.range.start) < it.size() + (1 << 36);
                is_near && it.is_unbiased()
            }),
        }
    }

    /// Why its kernels fault at an address, in words that can follow "which".
    pub(crate) fn explain(&self, address: Address) -> String {
        let [before, _] = around(address);
        let past = |it: &Allocation| address.checked_sub(it.range.end);
        match (before, freed_at(address)) {
            (Some(it), _) if past(&it).is_none() && matches!(it.origin, Origin::Mapped(_)) => {
                "is in a mapped range, to which this device has not been given such access".into()
            }
            (Some(it), _) if past(&it).is_none() && it.is_closed_to(self) => {
                format!("is in the memory of device {}, to which peer access is not enabled", it.device().ordinal())
            }
            (Some(it), _) if past(&it).is_none() => format!("is in an inaccessible {}", it.description()),
            (_, Some(what)) => format!("has been freed ({what})"),
            _ if address < NULL_PAGES => "is a null pointer, or near one".into(),
            _ if is_mapped(address, 1) => "is plain host memory; a kernel can use only device, managed, page-locked or registered memory".into(),
            (Some(it), _) if let Some(past) = past(&it).filter(|&past| past < it.size().max(NEAR)) => {
                format!("is {past} bytes past the end of the {} of {} bytes at {:#x}", it.description(), it.size(), it.range.start)
            }
            _ => "is in no allocation".into(),
        }
    }
}

/// Says what the host has faulted on, if that is device memory. It is called in a signal handler.
pub(crate) fn report_host_fault(address: usize) {
    let (address, mut line) = (address as u64, std::io::Cursor::new([0; 256]));
    let start = "rouge: error: the host accessed";
    let written = match (try_find(address), freed_at(address)) {
        (Some(Range { start: at, end }), _) => writeln!(
            line,
            "{start} {address:#x}, which is device memory, at offset {} of {} bytes; copy it with cudaMemcpy, or use managed memory",
            address - at,
            end - at
        ),
        (_, Some(what)) => writeln!(line, "{start} {address:#x}, which has been freed ({what})"),
        _ => return,
    };
    // SAFETY: the cursor's position is within its buffer.
    _ = written.map(|()| unsafe {
        libc::write(2, line.get_ref().as_ptr().cast(), line.position() as usize)
    });
}
