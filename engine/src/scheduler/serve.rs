//! What a thread does in the engine: it runs jobs, and spins between them.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::fence;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use std::{hint, thread};

use parking_lot::MutexGuard;

use super::state::{Engine, Locked, PROGRAM_SLOT, State};
use crate::order::continuing;
use crate::ready::Ready;
use crate::signals;
use crate::slot::{Status, Team};
use crate::task::{TimeSlice, Waiter, Work};

/// How long a thread with nothing to do stays awake.
const SPIN: Duration = Duration::from_micros(400);
/// How long it spins before it offers its CPU to other threads, and between looks for deferred
/// jobs.
const PAUSE: Duration = Duration::from_micros(10);
const NAP: Duration = Duration::from_micros(100);

/// A thread in the engine. Only a waiter may have no slot.
#[derive(Clone, Copy)]
struct Member<'a> {
    slot: Option<usize>,
    waiter: Option<Waiter<'a>>,
}

/// Why a thread needs the lock.
enum Need {
    Look,
    /// It was the last to leave this team.
    End(Team),
    /// No work came.
    Sleep,
}

impl Engine {
    /// Runs a waiter's jobs for as long as it may. Returns whether it should sleep now.
    pub(super) fn help(&'static self, waiter: Waiter) -> bool {
        let mut state = self.state.lock();
        let slot = self.slots.iter().position(|slot| slot.status() == Status::Vacant);
        slot.inspect(|&slot| state.waiters[slot] = Some(waiter.task.queue));
        (state.program_is_active, state.may_have_handler) = (true, true);
        self.serve(&mut state, Member { slot, waiter: Some(waiter) });
        let sleeps = !waiter.must_leave();
        if sleeps {
            waiter.task.edges.lock().has_sleeper = true;
            state.program_is_active = false;
        }
        self.leave(&mut state, slot);
        sleeps
    }

    /// A worker's loop. It returns to the pool after an idle period in which no work came.
    pub(super) fn run_worker(&'static self, mut state: Locked, slot: usize) {
        self.serve(&mut state, Member { slot: Some(slot), waiter: None });
        self.leave(&mut state, Some(slot));
    }

    fn leave(&'static self, state: &mut State, slot: Option<usize>) {
        if let Some(slot) = slot {
            state.waiters[slot] = None;
            self.slots[slot].set(Status::Vacant);
        }
        self.dispatch(state);
    }

    /// Sleeps for as long as the program keeps submitting, and gets its work done without this
    /// thread.
    pub(super) fn nap(&'static self) {
        let mut state = self.state.lock();
        loop {
            let (submissions, deferred) = (state.submissions, self.deferred.load(Relaxed));
            MutexGuard::unlocked(&mut state, || thread::sleep(NAP));
            let is_quiet = state.submissions == submissions;
            let is_starved =
                state.ready.is_contended() && [0, deferred].contains(&self.deferred.load(Relaxed));
            let is_vacant = |&slot: &usize| self.slots[slot].status() == Status::Vacant;
            let vacant = (1..self.slots.len()).chain([PROGRAM_SLOT]).find(is_vacant);
            if is_quiet || is_starved {
                state.napping = false;
                state.program_is_active &= !is_quiet;
                return match vacant.filter(|_| state.ready.front().any(|it| it.wanted() > 0)) {
                    Some(slot) => self.run_worker(state, slot),
                    None => self.leave(&mut state, None),
                };
            }
        }
    }

    /// Runs jobs, until none comes or the thread has to leave.
    fn serve(&'static self, state: &mut Locked, member: Member) {
        let mut need = Need::Look;
        loop {
            if let Some(slot) = member.slot {
                state.summoned -= usize::from(self.slots[slot].status() == Status::Summoned);
                self.slots[slot].accept();
            }
            let is_tired = matches!(need, Need::Sleep);
            if let Need::End(team) = need {
                self.end(state, team);
            }
            if member.waiter.is_some_and(Waiter::must_leave) {
                return;
            }
            let team = self.choose(state, member);
            if team.is_some() && std::mem::take(&mut state.may_have_handler) {
                signals::install();
            }
            let is_short = self.dispatch(state);
            if team.is_none() {
                let is_in_the_way = match (member.waiter, member.slot) {
                    (None, Some(slot)) => state.is_reserved(slot),
                    (_, slot) => is_short || slot.is_none() && self.free_slots() == 0,
                };
                if is_tired || is_in_the_way {
                    return;
                }
                member.slot.inspect(|&slot| self.slots[slot].set(Status::Idle));
            }
            need = MutexGuard::unlocked(state, || self.work_unlocked(member, team));
        }
    }

    fn free_slots(&self) -> usize {
        self.slots
            .iter()
            .filter(|it| !matches!(it.status(), Status::Busy | Status::Invited))
            .count()
    }

    /// Joins the team of the job that has most need of this thread.
    fn choose(&self, state: &mut State, Member { slot, waiter }: Member) -> Option<Arc<Team>> {
        match waiter {
            _ if state.paused => None,
            Some(waiter) => {
                let free = || slot.map_or(0, |_| 1 + self.free_slots());
                state.ready.join_own(waiter.task.queue, free)
            }
            None => state.ready.join(!slot.is_some_and(|slot| state.is_reserved(slot))),
        }
    }

    /// Runs a time slice for `team`, and then for each that invites this thread.
    fn work_unlocked(&'static self, member: Member, mut team: Option<Arc<Team>>) -> Need {
        let slot = member.slot.map(|slot| &self.slots[slot]);
        loop {
            if let Some(team) = team {
                team.0.run(&TimeSlice {
                    contended: &self.contended,
                    waiter: member.waiter,
                    recruit: &|| _ = self.dispatch(&mut self.state.lock()),
                    began: Instant::now(),
                    slot: member.slot.unwrap_or(0),
                });
                // The slot is idle before the job can end, and so in time for the next job.
                let idle = slot.filter(|_| !team.0.has_work());
                idle.inspect(|slot| slot.set(Status::Idle));
                if let Some(team) = Arc::into_inner(team) {
                    return Need::End(team);
                }
                fence(SeqCst);
                let must_leave = member.waiter.is_some_and(Waiter::must_leave);
                if idle.is_none() || must_leave || self.wants_threads.load(Relaxed) {
                    return Need::Look;
                }
            }
            team = match self.spin(member) {
                Ok(invitation) if let Some(team) = invitation.upgrade() => Some(team),
                Ok(_) => return Need::Look,
                Err(need) => return need,
            };
        }
    }

    /// Waits for an invitation.
    fn spin(&self, Member { slot, waiter }: Member) -> Result<Weak<Team>, Need> {
        let watches = waiter.is_none() && slot == Some(self.watcher());
        let slot = slot.map(|slot| &self.slots[slot]);
        let (began, mut next_pause, mut deferred) = (Instant::now(), PAUSE, 0);
        loop {
            for _ in 0..16 {
                match slot.map_or(Status::Idle, |slot| slot.status()) {
                    _ if waiter.is_some_and(|it| it.task.is_done()) => return Err(Need::Look),
                    Status::Idle => hint::spin_loop(),
                    Status::Invited => return slot.and_then(|it| it.accept()).ok_or(Need::Look),
                    _ => return Err(Need::Look),
                }
            }
            let elapsed = began.elapsed();
            if elapsed > SPIN {
                return Err(Need::Sleep);
            }
            if elapsed > next_pause {
                let before = deferred;
                deferred = if watches { self.deferred.load(Relaxed) } else { 0 };
                if deferred != 0 && deferred == before {
                    return Err(Need::Look);
                }
                thread::yield_now();
                next_pause = elapsed + PAUSE;
            }
        }
    }

    /// Puts a job that has no more threads back in the queue, or else ends it.
    fn end(&'static self, state: &mut Locked, Team(job): Team) {
        let Ready { task, job: listed, .. } = state.ready.remove(&job);
        if state.paused {
            self.changed.notify_all();
        }
        if job.has_work() {
            return state.ready.jobs.push_back(Ready { task, job: listed, team: None });
        }
        // A job that is over is dropped outside the lock, since what it holds may submit work.
        drop(listed);
        let next = || Some((continuing(|| job.continuation(&task))?, { job }));
        match MutexGuard::unlocked(state, next) {
            Some((continuation, job)) => self.link(state, &task, Work::Job(job), &[continuation]),
            None => self.finish(state, task),
        }
    }
}
