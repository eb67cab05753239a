//! Runs the blocks of a cluster in turn, on one thread. So they can reach each other's shared
//! memory with no more care than their own. That of a block which has ended is closed, so that
//! using it faults.

use std::slice;

use rouge_ir::abi::{
    CLUSTER_ARRIVALS, CLUSTER_PHASE, EXITED, MAX_THREADS, PEER_STRIDE, SHARED_WINDOW,
};

use crate::mapping::{Guarded, set_access};
use crate::seat::{Seat, no_memory};
use crate::{Code, Cursor, Fault, Launch, Outcome};

/// How many turns each block has before the cluster yields. Most waits are for one of its own.
const TURNS: u32 = 256;
/// The room before the first window.
const LEAD: usize = 64 << 10;

#[derive(Default)]
pub(crate) struct Cluster {
    shared: Guarded,
    /// In order of rank.
    members: Vec<Member>,
    /// The rank of the block that ran last.
    current: usize,
    phase: u8,
}

#[derive(Default)]
struct Member {
    seat: Seat,
    ctaid: [u32; 3],
    /// None until it has run.
    outcome: Option<Outcome>,
}

impl Cluster {
    /// Gives it the blocks of the cluster `id`.
    pub fn start(&mut self, launch: &Launch, id: [u32; 3]) -> Result<(), Fault> {
        let [width, height, depth] = launch.cluster;
        self.members.resize_with((width * height * depth) as usize, Member::default);
        for (rank, member) in (0..).zip(&mut self.members) {
            let within = [rank % width, rank / width % height, rank / (width * height)];
            member.ctaid = [0, 1, 2].map(|axis| id[axis] * launch.cluster[axis] + within[axis]);
            member.outcome = None;
        }
        self.phase = 0;
        let (windows, size) = (self.windows()?, self.members.len() * PEER_STRIDE as usize);
        if let Some(first) = windows.clone().next() {
            // SAFETY: the windows are whole pages, and no block is running.
            unsafe { set_access(first, size, true) }.map_err(no_memory)?;
        }
        for window in windows {
            // SAFETY: the arrivals and the phase lie within the stride, and no block is running.
            unsafe {
                window.add(CLUSTER_ARRIVALS as usize).write_bytes(0, MAX_THREADS as usize + 1)
            };
        }
        Ok(())
    }

    /// # Safety
    /// As for [`Worker::run`](crate::Worker::run), with the launch that it was started for.
    pub unsafe fn run(&mut self, code: &Code, launch: &Launch) -> Result<Outcome, Fault> {
        let windows = self.windows()?;
        for _ in 0..TURNS {
            let mut have_arrived = true;
            for (rank, (member, window)) in self.members.iter_mut().zip(windows.clone()).enumerate()
            {
                if member.outcome == Some(Outcome::Done) {
                    continue;
                }
                self.current = rank;
                let (resume, block) = (member.outcome.is_some(), [member.ctaid].into_iter());
                // SAFETY: the window is mapped for this block, and the caller vouches for the rest.
                member.outcome =
                    Some(unsafe { member.seat.enter(code, launch, window, resume, block) }?);
                if member.outcome == Some(Outcome::Yielded) {
                    let points = member.seat.resume_points(code.layout(), launch.threads());
                    // SAFETY: as in `start`.
                    let arrivals = unsafe {
                        slice::from_raw_parts(window.add(CLUSTER_ARRIVALS as usize), points.len())
                    };
                    let next = self.phase.wrapping_add(1);
                    have_arrived &= points
                        .iter()
                        .zip(arrivals)
                        .all(|(&at, &phase)| at == EXITED || phase == next);
                } else {
                    // SAFETY: as in `start`.
                    unsafe { set_access(window, SHARED_WINDOW as usize, false) }
                        .map_err(no_memory)?;
                }
            }
            if self.members.iter().all(|it| it.outcome == Some(Outcome::Done)) {
                return Ok(Outcome::Done);
            }
            if have_arrived {
                self.phase = self.phase.wrapping_add(1);
                // SAFETY: as in `start`.
                windows
                    .clone()
                    .for_each(|it| unsafe { it.add(CLUSTER_PHASE as usize).write(self.phase) });
            }
        }
        Ok(Outcome::Yielded)
    }

    /// How far the last block got.
    pub fn cursor(&self) -> Cursor {
        self.members.get(self.current).map_or_else(Cursor::default, |it| it.seat.cursor())
    }

    pub fn note_fault(&mut self) {
        self.members.get_mut(self.current).into_iter().for_each(|it| it.seat.note_fault());
    }

    fn windows(&mut self) -> Result<impl Iterator<Item = *mut u8> + Clone + use<>, Fault> {
        let (count, stride) = (self.members.len(), PEER_STRIDE as usize);
        let start = self.shared.reserve(LEAD + count * stride).map_err(no_memory)?;
        Ok((0..count).map(move |rank| start.wrapping_add(LEAD + rank * stride)))
    }
}
