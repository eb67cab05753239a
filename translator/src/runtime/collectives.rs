//! What the lanes of a warp compute together.
//!
//! The first argument is always each lane's member mask. The lanes that are there may hold several
//! groups, and each lane sees only its own. But as on a GPU, a shuffle reads any lane that is
//! there.

use smallvec::SmallVec;

use super::matrix::Matrix;
use super::matrix::batch::Batch;
use super::{lanes, lanes_with};
use crate::abi::{Row, WARP};

pub(super) enum WarpRoutine {
    Sync,
    Shuffle,
    Ballot,
    MatchAny,
    MatchAll,
    Reduce(fn(u32, u32) -> u32),
    Matrix(Box<Matrix>),
    Batch(Batch),
}

impl WarpRoutine {
    pub fn named(name: &str) -> Option<WarpRoutine> {
        if let Some(batch) = Batch::named(name) {
            return Some(WarpRoutine::Batch(batch));
        }
        if let Some(matrix) = Matrix::parse(name) {
            return matrix.ok().map(Box::new).map(WarpRoutine::Matrix);
        }
        Some(match name {
            "match.any" => WarpRoutine::MatchAny,
            "match.all" => WarpRoutine::MatchAll,
            _ => WarpRoutine::Reduce(match name.strip_prefix("redux.")? {
                "add.u32" | "add.s32" => u32::wrapping_add,
                "min.u32" => u32::min,
                "max.u32" => u32::max,
                "min.s32" => |x, y| (x as i32).min(y as i32) as u32,
                "max.s32" => |x, y| (x as i32).max(y as i32) as u32,
                "and.b32" => |x, y| x & y,
                "or.b32" => |x, y| x | y,
                "xor.b32" => |x, y| x ^ y,
                _ => return None,
            }),
        })
    }

    /// Runs the lanes that are `present`.
    ///
    /// # Safety
    /// It uses whatever addresses it is given.
    pub unsafe fn run(&self, args: &[Row], results: &mut [Row], present: u32) {
        let group = |lane: usize| args[0][lane] as u32 & present;
        let agreeing =
            |lane: usize| group(lane) & lanes_with(&args[1], |&other| other == args[1][lane]);
        match self {
            WarpRoutine::Sync => {}
            // SAFETY: the caller's promise.
            WarpRoutine::Batch(batch) => unsafe { batch.run(&args[1..], results) },
            WarpRoutine::Matrix(matrix) => {
                let sources: SmallVec<[&Row; 32]> = args[1..].iter().collect();
                // SAFETY: the caller's promise.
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
            WarpRoutine::Reduce(combine) => each_group(results, present, group, |members| {
                lanes(members).map(|lane| args[1][lane] as u32).reduce(combine).unwrap_or(0)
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
