//! A compiled kernel, in the one form that both back ends make and the cache stores.

use std::ops::Range;
use std::sync::Arc;

use rouge_codegen::{LoadedCode, llvm};
use rouge_compiler::front::{Counted, Resources};
use rouge_compiler::lanes::Remark;
use rouge_ir::abi::Layout;
use rouge_runtime::{Code, Fault, FaultKind};
use rouge_sanitizer::Metadata;
use serde::{Deserialize, Serialize};

/// Machine code, and all that is needed to launch it without its PTX.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Artefact {
    pub resources: Resources,
    pub layout: Layout,
    /// What its probes mean: the sanitizer's, or else the counters'.
    pub metadata: Option<Metadata>,
    pub counted: Vec<Counted>,
    pub remarks: Vec<Remark>,
    /// An [`Entry`](rouge_ir::abi::Entry) and then its constants. It runs from the start of any
    /// page.
    #[serde(skip)]
    pub code: Vec<u8>,
}

/// A kernel that is ready to run.
#[derive(Clone)]
pub struct Executable {
    pub code: Arc<Code>,
    /// What its probes mean: the sanitizer's, or else the counters'.
    pub metadata: Option<Metadata>,
    pub counted: Arc<[Counted]>,
    /// The addresses of its machine code, if it has any.
    pub addresses: Range<usize>,
}

impl Artefact {
    /// Maps the code, for as long as [`Executable::code`] lives. `name` is for `perf`.
    ///
    /// # Safety
    /// If the code is ever run, this build must have compiled it, on a CPU with the same
    /// [fingerprint](rouge_codegen::fingerprint).
    pub unsafe fn load(&self, name: &str) -> Result<Executable, Fault> {
        let loaded = LoadedCode::new(name, &self.code).map_err(|error| {
            Fault::new(FaultKind::OutOfMemory, format!("cannot map machine code: {error}"))
        })?;
        let addresses = loaded.addresses();
        // SAFETY: the caller promises that a back end made the code along with `layout`, and the
        // `Code` owns `loaded`, which keeps the entry mapped.
        let code = unsafe { Code::compiled(loaded.entry(), self.layout.clone(), loaded) }?;
        Ok(Executable {
            code: code.into(),
            metadata: self.metadata.clone(),
            counted: self.counted[..].into(),
            addresses,
        })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        [&self.head(false)[..], &self.code].concat()
    }

    /// The bytes that come before its code, or before an object of LLVM's that has yet to be
    /// linked.
    pub(crate) fn head(&self, before_object: bool) -> Vec<u8> {
        postcard::to_stdvec(&(before_object, self)).expect("plain data can be serialised")
    }

    /// The reverse of [`Artefact::to_bytes`]. It cannot tell if the code is damaged: the cache's
    /// checksum does that.
    pub fn from_bytes(bytes: &[u8]) -> Option<Artefact> {
        let ((is_object, artefact), rest) = postcard::take_from_bytes(bytes).ok()?;
        let code = if is_object { llvm::link(rest).ok()? } else { rest.to_vec() };
        (!code.is_empty()).then_some(Artefact { code, ..artefact })
    }
}
