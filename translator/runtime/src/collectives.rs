//! What the lanes of a warp compute together.
//!
//! The first argument is always each lane's member mask. The lanes that are there may hold several
//! groups, and each lane sees only its own. But as on a GPU, a shuffle reads any lane that is
//! there.

use rouge_ir::abi::{Row, WARP};
use rouge_ir::intrinsic::Redux;
use rouge_ir::{Scalar, eval};
use smallvec::SmallVec;

use crate::matrix::{Batch, Matrix};
use crate::{lanes, lanes_with};

pub(crate) enum WarpRoutine {
    Sync,
    Shuffle,
    Ballot,
    MatchAny,
    MatchAll,
    Redux(Redux),
    Matrix(Box<Matrix>),
    Batch(Batch),
}

impl WarpRoutine {
    /// Runs the lanes that are `present`.
    ///
    /// # Safety
    /// The addresses in `args` must be [valid or trapped](crate#kernel-addresses).
    pub unsafe fn run(&self, args: &[Row], results: &mut [Row], present: u32) {
        let group = |lane: usize| args[0][lane] as u32 & present;
        let agreeing =
            |lane: usize| group(lane) & lanes_with(&args[1], |&other| other == args[1][lane]);
        match self {
            WarpRoutine::Sync => {}
            // SAFETY: the caller vouches for the addresses in `args`.
            WarpRoutine::Batch(batch) => unsafe { batch.run(&args[1..], results) },
            WarpRoutine::Matrix(matrix) => {
                let sources: SmallVec<[&Row; 32]> = args[1..].iter().collect();
                // SAFETY: the caller vouches for the addresses in `args`.
                unsafe { matrix.run(&sources, results) }
            }
            WarpRoutine::Shuffle => each_lane(results, present, |lane| {
                let source = args[2][lane] % u64::from(WARP);
                if present >> source & 1 == 1 { args[1][source as usize] as u32 } else { 0 }
            }),
            WarpRoutine::Ballot => {
                let ballot = lanes_with(&args[1], |&vote| vote != 0);
                each_lane(results, present, |lane| ballot & group(lane));
            }
            WarpRoutine::MatchAny => each_lane(results, present, agreeing),
            WarpRoutine::MatchAll => each_group(results, present, group, |members| {
                let first = members.trailing_zeros() as usize;
                if lanes(members).all(|lane| args[1][lane] == args[1][first]) { members } else { 0 }
            }),
            WarpRoutine::Redux(redux) => each_group(results, present, group, |members| {
                let values = lanes(members).map(|lane| args[1][lane] & Scalar::B32.ones());
                values
                    .reduce(|x, y| eval::binary(redux.operation(), Scalar::B32, x, y))
                    .unwrap_or(0) as u32
            }),
        }
    }
}

fn each_lane(results: &mut [Row], present: u32, mut answer: impl FnMut(usize) -> u32) {
    lanes(present).for_each(|lane| results[0][lane] = answer(lane).into());
}

/// Computes an answer once for each run of lanes that are in one group.
fn each_group(
    results: &mut [Row],
    present: u32,
    group: impl Fn(usize) -> u32,
    answer: impl Fn(u32) -> u32,
) {
    let (mut members, mut known) = (0, 0);
    each_lane(results, present, |lane| {
        if group(lane) != members {
            (members, known) = (group(lane), answer(group(lane)));
        }
        known
    });
}
