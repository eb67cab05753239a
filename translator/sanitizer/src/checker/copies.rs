//! Finds uses of shared memory that an asynchronous copy may not have reached yet.
//!
//! The copy itself is done at once. Its words stay *pending* until its thread waits for its group,
//! or until any thread looks at the mbarrier that it signals.

use std::collections::VecDeque;
use std::ops::Range;

use rouge_ir::abi::{MAX_THREADS, SHARED_WINDOW};
use rustc_hash::FxHashMap;

use super::call::{Lanes, ProbeCall};
use super::clock::SyncVar;
use super::places::Target;
use super::view::Reported;
use crate::Kind;

/// A run of words in the shared window.
type Words = Range<usize>;

#[derive(Default)]
pub(super) struct Copies {
    /// For each word, the site and the thread of the copy that is pending, or zero.
    pending: Vec<u32>,
    /// Each thread's copies, oldest first, with the numbers of their groups.
    threads: Vec<Queue>,
    /// The copies that each mbarrier stands for, with their threads.
    signalled: FxHashMap<SyncVar, Vec<(u32, Words)>>,
}

#[derive(Default)]
struct Queue {
    committed: u64,
    copies: VecDeque<(u64, Words)>,
}

impl Copies {
    pub fn start(&mut self, threads: u32) {
        self.pending.clear();
        self.signalled.clear();
        self.threads.clear();
        self.threads.resize_with(threads as usize, Queue::default);
    }

    /// Some lanes access a shared variable.
    pub fn access(
        &mut self,
        call: &ProbeCall,
        lanes: Lanes,
        target: &Target,
        reported: &mut Reported,
    ) {
        let ProbeCall { view, site, access, strand } = *call;
        for lane in rouge_runtime::lanes(lanes.mask).map(|lane| lane as u32) {
            let (address, thread) =
                (strand.operand(lane).wrapping_sub(lanes.origin), strand.first + lane);
            // A copy to another block is not followed.
            let offset = address.wrapping_sub(view.own_window()) as usize;
            if offset >= SHARED_WINDOW as usize {
                continue;
            }
            let words = offset / 4..(offset + access.size as usize).div_ceil(4);
            self.pending.resize(self.pending.len().max(words.end), 0);
            let queue = &mut self.threads[thread as usize];
            if access.is_async
                && access.strong.is_some()
                && let Some(barrier) = view.sync_var(target.place(address))
            {
                let copies = queue.copies.drain(..).map(|(_, words)| (thread, words));
                self.signalled.entry(barrier).or_default().extend(copies);
            } else if access.is_async && access.writes() {
                self.pending[words.clone()].fill((site + 1).saturating_mul(MAX_THREADS) | thread);
                queue.copies.push_back((queue.committed, words));
            } else if let Some(word) = { words }.find(|&word| self.pending[word] != 0) {
                let copy = self.pending[word];
                let (start, issuer) = (copy / MAX_THREADS - 1, copy % MAX_THREADS);
                reported.report(view, Kind::MissingWait, [site, start], || {
                    let summary = "use of shared memory before the wait for its copy".into();
                    let steps =
                        vec![call.step(lane), view.step(start, issuer, "asynchronous copy")];
                    (
                        summary,
                        steps,
                        vec![target.describe(address.max(view.own_window() + 4 * word as u64))],
                    )
                });
            }
        }
    }

    pub fn commit(&mut self, thread: u32) {
        self.threads[thread as usize].committed += 1;
    }

    /// A thread waits for all but the last `left` of its groups, or else for all its copies.
    pub fn wait(&mut self, thread: u32, left: Option<u8>) {
        let Copies { pending, threads, signalled } = self;
        let Queue { committed, copies } = &mut threads[thread as usize];
        let end = left.map_or(u64::MAX, |left| committed.saturating_sub(left.into()));
        let count = copies.partition_point(|&(group, _)| group < end);
        let own = signalled.values_mut().flat_map(|it| it.extract_if(.., |it| it.0 == thread));
        let done = copies.drain(..count).map(|it| it.1).chain(own.map(|it| it.1));
        done.for_each(|words| pending[words].fill(0));
    }

    /// A thread has read a word, which may be an mbarrier.
    pub fn observe(&mut self, word: SyncVar) {
        let done = self.signalled.remove(&word).into_iter().flatten();
        done.for_each(|(_, words)| self.pending[words].fill(0));
    }
}
