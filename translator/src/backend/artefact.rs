//! A compiled kernel, in the one form that both back ends make and the cache stores.

use serde::{Deserialize, Serialize};

use crate::abi::Layout;
use crate::front::Facts;
use crate::pipeline::Remark;

/// Machine code, and all that is needed to launch it without its PTX.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Artefact {
    pub facts: Facts,
    pub layout: Layout,
    pub remarks: Vec<Remark>,
    /// An [`Entry`](crate::abi::Entry) and then its constants. It runs from the start of any page.
    #[serde(skip)]
    pub code: Vec<u8>,
}

impl Artefact {
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = postcard::to_stdvec(self).expect("plain data can be serialised");
        bytes.extend_from_slice(&self.code);
        bytes
    }

    /// The reverse of [`Artefact::to_bytes`]. Damage to the code is for the cache to notice.
    pub fn from_bytes(bytes: &[u8]) -> Option<Artefact> {
        let (artefact, code) = postcard::take_from_bytes(bytes).ok()?;
        (!code.is_empty()).then(|| Artefact { code: code.to_vec(), ..artefact })
    }
}
