//! Says which thread made a bad access, at which line, and what was wrong with it.
//!
//! Compiled code cannot tell: it runs many threads as one, and keeps no lines. So the block is run
//! again in the interpreter. The context has failed, so what that writes is of no account. If it
//! takes too long, or goes another way this time, the message has only the block and any address.

use std::time::{Duration, Instant};

use rouge_engine::{Abort, trap};
use rouge_translator::abi::NO_PEER;
use rouge_translator::runtime::{self, Cursor, Fault, FaultKind, Worker};

use super::function::Function;
use super::tiering::compiler;
use crate::arena::bias;
use crate::check::checks;
use crate::workers::isolate;
use crate::{Error, Status};

const TIME_LIMIT: Duration = Duration::from_secs(3);

/// Why a block stopped.
pub(super) enum Failure {
    Abort(Abort),
    Fault(Fault),
}

impl Failure {
    pub fn of<T>(outcome: Result<Result<T, Fault>, Abort>) -> Option<Failure> {
        outcome.map_or_else(|abort| Some(Failure::Abort(abort)), |it| it.err().map(Failure::Fault))
    }

    pub fn is_bad_access(&self) -> bool {
        use FaultKind::{MisalignedAddress, OutOfBounds};
        matches!(
            self,
            Failure::Abort(Abort::Fault(_) | Abort::NonCanonical)
                | Failure::Fault(Fault { kind: MisalignedAddress | OutOfBounds, .. })
        )
    }

    /// The error of the block `ctaid`, with a message that says where. The interpreter has a
    /// `cursor`.
    pub fn diagnose(
        self,
        function: &Function,
        launch: runtime::Launch,
        ctaid: [u32; 3],
        cursor: Option<Cursor>,
    ) -> Error {
        // The sanitizer has said it all.
        let cursor = cursor.filter(|_| self.is_bad_access());
        let replays = self.is_bad_access() && checks().is_none() && cursor.is_none();
        let (failure, cursor) = match replays.then(|| replay(function, launch, ctaid)).flatten() {
            Some((failure, cursor)) => (failure, Some(cursor)),
            None => (self, cursor),
        };
        let triple = |[x, y, z]: [u32; 3]| format!("({x}, {y}, {z})");
        let unit = if launch.has_clusters() { "cluster" } else { "block" };
        let mut place = format!("{unit} {}", triple(ctaid));
        if let Some(Cursor { thread, line, .. }) = cursor {
            // Where it was inlined, the user's own line is the outermost.
            let at = function.kernel().place(line);
            let caller = at.sources.last().filter(|_| at.sources.len() > 1);
            let caller = caller.map_or(String::new(), |it| format!(", inlined at {it}"));
            place += &format!(", thread {}, at {at}{caller}", triple(launch.tid(thread)));
        }
        let error = match cursor {
            Some(Cursor { access: Some(access), is_remote: true, .. }) => failure.in_peer(access),
            _ => failure.error(function, cursor.and_then(|it| it.access)),
        };
        error.status.because(format!("kernel `{}` failed in {place}: {error}", function.kernel()))
    }

    /// The error of an access to another block's shared memory.
    fn in_peer(self, access: runtime::Access) -> Error {
        Status::LaunchFailure.because(match self {
            Failure::Fault(fault) if fault.kind != FaultKind::OutOfBounds => return fault.into(),
            _ if access.address == u64::from(NO_PEER) => {
                "the cluster has no block of that rank".into()
            }
            Failure::Fault(fault) => format!("in another block, {}", Error::from(fault)),
            Failure::Abort(_) => format!("illegal {access}, of a block that has exited"),
        })
    }

    fn error(self, function: &Function, access: Option<runtime::Access>) -> Error {
        let context = function.context();
        let (what, address) = match (self, access) {
            (Failure::Fault(fault), _) => return fault.into(),
            (Failure::Abort(Abort::Fault(_) | Abort::NonCanonical), Some(access)) => {
                (access.to_string(), access.address)
            }
            (Failure::Abort(Abort::Fault(host)), None) => {
                let is_unbiased = context.translate(host as u64).1 == 0;
                let address = (host as u64).wrapping_sub(if is_unbiased { 0 } else { bias() });
                (format!("access to {address:#x}"), address)
            }
            (Failure::Abort(Abort::NonCanonical), None) => {
                return Status::IllegalAddress
                    .because("illegal access through a host pointer, or a wild one");
            }
            (Failure::Abort(abort), _) => return abort.into(),
        };
        Status::IllegalAddress
            .because(format!("illegal {what}, which {}", context.explain(address)))
    }
}

/// Interprets a block, up to its first bad access.
fn replay(
    function: &Function,
    mut launch: runtime::Launch,
    ctaid: [u32; 3],
) -> Option<(Failure, Cursor)> {
    let code =
        isolate(|| Ok(compiler().translate(function.kernel())?.interpret(&mut |_, _| {})?.code))
            .ok()?;
    launch.deadline = Some(Instant::now() + TIME_LIMIT);
    let mut worker = Worker::default();
    // SAFETY: a fault is trapped, and a block holds no lock. Then only the worker's cursor is read.
    let outcome = unsafe { trap(|| worker.run(&code, &launch, [ctaid].into_iter())) };
    Failure::of(outcome).filter(Failure::is_bad_access).map(|it| (it, worker.cursor()))
}
