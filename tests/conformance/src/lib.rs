//! The conformance suite: small kernels whose outputs were recorded on a GPU.
//!
//! The tables in `forms/` stand for some thousands of [probes](Probe), each a kernel with its
//! input. The `conformance` program runs them through whichever `libcuda.so.1` it finds: NVIDIA's
//! to record the answers, and Rouge's to check them. It shares no code with Rouge.

mod answers;
mod driver;
mod inputs;
mod kernel;
mod matrix;
mod probe;
mod table;
mod tolerance;

pub use answers::{Answers, Outputs};
pub use driver::Driver;
pub use probe::{Probe, Result};
pub use table::forms;
pub use tolerance::has_bound;

impl Probe {
    /// The probe of one line of [`forms`].
    pub fn of_form(form: &str) -> Probe {
        if matrix::is_matrix(form) { matrix::probe(form) } else { kernel::probe(form) }
    }
}
