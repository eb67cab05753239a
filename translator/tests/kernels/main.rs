//! Runs kernels on the interpreter, and on every back end at every width.
//!
//! | Variable | Effect |
//! |---|---|
//! | `ROUGE_TEST_FILE` | Runs only the files in `tests/ptx` whose names hold this text. |
//! | `ROUGE_TEST_SEEDS` | The generated kernels to run: `7`, or `0..500`. |
//! | `ROUGE_TEST_WIDTH` | Compiles at this width alone. |
//! | `ROUGE_TEST_DUMP` | A folder for the PTX and each stage's IR of the kernel that ran last. |

mod calls;
mod case;
mod checked;
mod engine;
mod files;
mod fuzz;
mod generate;
mod host;
mod refusals;
