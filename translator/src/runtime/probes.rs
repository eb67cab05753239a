//! A block's dealings with its [`Inspector`], if its code is checked.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::slice;

use super::{Block, Fault, FaultKind};
use crate::abi::{Context, Row, SHARED_WINDOW, Spacing, Status};
use crate::check::{Inspection, Inspector, Strand};

impl<'a> Block<'a> {
    #[inline]
    fn inspector(&mut self) -> Option<(&mut Inspector, &'a Inspection, &Context)> {
        Some((self.progress.inspector.as_mut()?, self.inspection?, &self.context))
    }

    /// Has an inspector ready for the block that starts, or resumes with the one that it had.
    pub(super) fn call_inspector(&mut self, resume: bool) -> Result<(), Fault> {
        let missing = || Fault::new(FaultKind::Internal, "checked code runs with no inspection");
        let is_first = self.inspection.is_none();
        let inspection =
            *self.inspection.insert(self.launch.host.inspection().ok_or_else(missing)?);
        let kept = self.progress.inspector.take().filter(|_| resume || !is_first);
        let inspector = kept.unwrap_or_else(|| inspection.lend(&self.context));
        let inspector = self.progress.inspector.insert(inspector);
        self.context.screens = inspector.screens();
        if !resume {
            inspector.start(inspection, &self.context);
        }
        Ok(())
    }

    pub(super) fn dismiss_inspector(&mut self) {
        if let Some((inspection, inspector)) = self.inspection.zip(self.progress.inspector.take()) {
            inspection.take_back(inspector);
        }
    }

    /// Tells the inspector why the block has stopped. It may find that a yield is a deadlock.
    pub(super) fn inspect_stop(&mut self, status: Status) -> Status {
        let layout = self.layout();
        let Some((inspector, inspection, context)) = self.inspector() else { return status };
        let local_size = context.local_stride * layout.capacity;
        let parts = [
            (context.state, layout.state_size),
            (context.local, local_size),
            (context.shared, SHARED_WINDOW),
        ];
        // SAFETY: this is the block's own memory, and its code is not running.
        let memory =
            parts.map(|(start, size)| unsafe { slice::from_raw_parts(start, size as usize) });
        match status {
            Status::Deadlock => inspector.note_deadlock(inspection, context),
            Status::Yielded if inspector.note_yield(inspection, context, memory) => {
                self.fail(Fault::new(
                    FaultKind::Deadlock,
                    "threads poll for what no thread will write",
                ));
            }
            _ => {}
        }
        status
    }

    /// [`Context::probe`].
    pub(super) unsafe extern "C" fn probe_from_code(
        context: *mut Context,
        site: u32,
        first: u32,
        mask: u64,
        spacing: u64,
    ) {
        // SAFETY: compiled code passes back the block that it was entered with, and is suspended.
        let block = unsafe { &mut *context.cast::<Block>() };
        // SAFETY: the state starts with the rows.
        let rows = unsafe { block.state(0, block.layout().state_size as usize / size_of::<Row>()) };
        let strand = Strand { first, mask, spacing: Spacing::from_bits(spacing), rows };
        let Some((inspector, inspection, context)) = block.inspector() else { return };
        // SAFETY: whoever runs the block answers for the addresses that it writes to.
        let probe = || unsafe { inspector.probe(inspection, context, site, &strand) };
        if mask != 0 && catch_unwind(AssertUnwindSafe(probe)).is_err() {
            block.fail(Fault::new(FaultKind::Internal, "the checker panicked"));
        }
    }
}
