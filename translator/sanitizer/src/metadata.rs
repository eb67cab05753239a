//! What is known of a checked kernel before it runs. It is cached with the code.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use rouge_compiler::front::{DebugInfo, Origin, SharedVariable};
use rouge_ir::Space;
use serde::{Deserialize, Serialize};

use crate::Kind;

/// What to look for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checks {
    /// Accesses out of bounds, after a free, misaligned, or through a plain host pointer.
    pub memory: bool,
    /// Reads of what nothing wrote.
    pub uninit: bool,
    pub race: bool,
    /// Barriers and masks that threads disagree on, and deadlocks.
    pub sync: bool,
}

impl Checks {
    pub const ALL: Checks = Checks { memory: true, uninit: true, race: true, sync: true };

    pub(crate) fn include(self, kind: Kind) -> bool {
        match kind {
            Kind::OutOfBounds | Kind::UseAfterFree | Kind::Misaligned | Kind::HostPointer => {
                self.memory
            }
            Kind::Uninitialized | Kind::UnwrittenOutput => self.uninit,
            Kind::Race | Kind::MissingWait => self.race,
            Kind::Barrier | Kind::WarpMask | Kind::Deadlock => self.sync,
            Kind::Leak | Kind::Assert | Kind::Fault | Kind::Launch | Kind::Load | Kind::Runtime => {
                false
            }
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Metadata {
    pub(crate) checks: Checks,
    pub(crate) sites: Vec<Site>,
    /// What the kernel's lines stand for, from line 1. Once it has its probes, only theirs are
    /// left.
    pub(crate) origins: Vec<Origin>,
    /// The shared variables, in ascending order.
    pub(crate) shared: Vec<SharedVariable>,
    /// Where dynamic shared memory starts.
    pub(crate) dynamic_shared: u32,
    /// The local variables that stayed in memory, in ascending order.
    pub(crate) local: Vec<Range<u32>>,
    /// The pointers from which every address that it writes to is computed, if that can be told.
    pub(crate) written_through: Option<Vec<Root>>,
    /// Whether it copies to shared memory asynchronously, and races are checked.
    pub(crate) has_copies: bool,
    /// Whether any atomic or fence takes in the host.
    pub(crate) has_system_scope: bool,
}

/// A pointer that is known at the launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Root {
    /// The one at this offset in the arguments.
    Param(u32),
    /// The address of the module's variable with this index.
    Symbol(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Site {
    pub origin: u32,
    pub event: Event,
}

/// What a probe stands for. Each variant's comment starts with its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Event {
    /// `(address, extra..)`: an access comes next.
    Access(MemoryAccess),
    /// `(address)`: a strong read has just happened.
    Acquire { space: Space, size: u32 },
    /// `()`: a fence, or the release that is part of the next access.
    Release(Scope),
    /// `()`: a barrier for the whole block comes next. If it is `aligned`, all must be at this one.
    Arrive { aligned: bool },
    /// `()`: that barrier has opened.
    Pass,
    /// `()`: a barrier that every thread is sure to have reached has opened. One strand says so.
    PassAll,
    /// `(id)`: a barrier with a count comes next.
    ArriveCounted { waits: bool },
    /// `(id)`: that barrier has opened.
    PassCounted,
    /// `(member mask)`: a warp collective comes next.
    EnterCollective,
    /// `()`: it has happened.
    LeaveCollective,
    /// `()`: paths join, with work still to do. Threads that both come here have not exited
    /// early, so they should have been through the same barriers and collectives.
    Join,
    /// `()`: the runtime was called, and may have freed memory.
    Called,
    /// `()`: a group of asynchronous copies is closed.
    Commit,
    /// `()`: a wait for all but so many of those groups, or else for every copy.
    Wait(Option<u8>),
    /// `()`: an accumulator is used before the wait for it.
    Early,
}

/// One thread's access to memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct MemoryAccess {
    pub space: Space,
    pub action: Action,
    pub size: u32,
    pub align: u8,
    /// Who it may meet at the same address without a race, if it is atomic or volatile.
    pub strong: Option<Scope>,
    /// The lanes of a warp that take part.
    pub lanes: u32,
    pub extra: Extra,
    /// Where a read needs no record.
    pub exempt: Exempt,
    /// Whether what it reads is only stored again.
    pub is_copied: bool,
    /// Whether what it reads goes into a matrix product.
    pub is_factor: bool,
    /// Whether it is part of an asynchronous copy.
    pub is_async: bool,
    /// Whether its values are followed by a flag, for lanes that only store a word over itself.
    pub may_be_idle: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Action {
    Read,
    Write,
    /// Both at once.
    Update,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Scope {
    Block,
    Device,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Exempt {
    Nowhere,
    /// No thread can be writing to shared memory meanwhile.
    InShared,
    /// Its thread writes the same bytes next, which races with all that this could.
    Everywhere,
}

/// What follows an access's address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Extra {
    Nothing,
    /// The values that it stores, of this many bytes each.
    Values(u8),
    /// Its size, which only running tells.
    Size,
}

impl MemoryAccess {
    /// A plain access, by any lane, that is aligned to its size.
    pub fn new(space: Space, action: Action, size: u32) -> MemoryAccess {
        let (align, extra) = (1 << size.trailing_zeros().min(5), Extra::Nothing);
        MemoryAccess {
            space,
            action,
            size,
            align,
            strong: None,
            lanes: u32::MAX,
            extra,
            exempt: Exempt::Nowhere,
            is_copied: false,
            is_factor: false,
            is_async: false,
            may_be_idle: false,
        }
    }

    /// Whether it may be one side of a race, in shared memory or else in global.
    pub fn may_race(self, in_shared: bool) -> bool {
        self.writes()
            || self.exempt == Exempt::Nowhere
            || self.exempt == Exempt::InShared && !in_shared
    }

    pub fn reads(self) -> bool {
        self.action != Action::Write
    }

    pub fn writes(self) -> bool {
        self.action != Action::Read
    }
}

/// As in "atomic update of 4 bytes".
impl fmt::Display for MemoryAccess {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let action = match (self.action, self.strong) {
            (Action::Read, None) => "read",
            (Action::Write, None) => "write",
            (Action::Read, Some(_)) => "volatile read",
            (Action::Write, Some(_)) => "volatile write",
            (Action::Update, _) => "atomic update",
        };
        let scope = if self.strong == Some(Scope::Block) { "block-scoped " } else { "" };
        let (size, plural) = (self.size, if self.size == 1 { "" } else { "s" });
        write!(f, "{scope}{action} of {size} byte{plural}")
    }
}

impl Metadata {
    /// The start of one, from the front end.
    pub fn new(
        checks: Checks,
        DebugInfo { origins, shared, dynamic_shared }: DebugInfo,
    ) -> Metadata {
        Metadata { checks, origins, shared, dynamic_shared, ..Metadata::default() }
    }

    /// A site's line of PTX, and then those of the calls that led there.
    pub(crate) fn lines(&self, site: u32) -> Vec<u32> {
        let at = |origin: u32| self.origins.get(origin.checked_sub(1)? as usize);
        let first = self.sites.get(site as usize).and_then(|site| at(site.origin));
        std::iter::successors(first, |origin| at(origin.call)).map(|origin| origin.line).collect()
    }

    /// Forgets the origins that no site has to do with.
    pub(crate) fn trim_origins(&mut self) {
        let (all, mut numbers) = (std::mem::take(&mut self.origins), BTreeMap::from([(0, 0)]));
        let mut work: Vec<_> = self.sites.iter().map(|site| site.origin).collect();
        while let Some(origin) = work.pop() {
            if numbers.insert(origin, 0).is_none() {
                work.push(all[origin as usize - 1].call);
            }
        }
        numbers.values_mut().zip(0..).for_each(|(number, new)| *number = new);
        let kept = numbers.keys().skip(1).map(|&origin| all[origin as usize - 1]);
        self.origins = kept.map(|it| Origin { call: numbers[&it.call], ..it }).collect();
        self.sites.iter_mut().for_each(|site| site.origin = numbers[&site.origin]);
    }

    /// The access at a site, if it has one.
    pub(crate) fn access(&self, site: u32) -> Option<MemoryAccess> {
        match self.sites.get(site as usize)?.event {
            Event::Access(access) => Some(access),
            _ => None,
        }
    }
}
