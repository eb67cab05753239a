//! The handle, and what the library says of itself.

use std::ffi::CStr;

use rouge_base::session::{self, Session};
use rouge_base::{Answer, Out, Release, Result, Skip, host, last_error, property};

/// Marks the handles of cuDNN.
pub enum Cudnn {}

pub type Caller = Session<Cudnn>;

routines! {
    "Create" => |out| session::create::<Cudnn>(out, &[]),
    "Destroy" => session::destroy::<Cudnn>,
    "SetStream" => session::set_stream::<Cudnn>,
    "GetStream" => session::get_stream::<Cudnn>,
    "GetVersion" => |release: Release| Ok(Answer(release.number(10000) as u64)),
    "GetProperty" => property,
    "GetCudartVersion" => || Ok(Answer(host()?.machine()?.cuda_version.into())),
    "GetMaxDeviceVersion" => || Ok(Answer(1200)),
    "GraphVersionCheck OpsVersionCheck CnnVersionCheck AdvVersionCheck" => || (),
    "GetErrorString" => |status| Ok(name(status)),
    "GetLastErrorString" => give_last_error,
}

/// That of the calls which always need one on a GPU. It is not used.
pub const WORKSPACE_SIZE: usize = 256;

/// Answers a query for the size of a workspace, which follows `BEFORE` other arguments.
pub fn no_workspace<const BEFORE: usize>(_: Caller, _: Skip<BEFORE>, size: Out<usize>) -> Result {
    size.set(0)
}

fn give_last_error(out: Option<Out<u8>>, capacity: usize) -> Result {
    // SAFETY: the caller's buffer has this size.
    out.into_iter().try_for_each(|it| unsafe { it.set_text(&last_error(), capacity) }.map(drop))
}

fn name(status: i32) -> &'static CStr {
    match status {
        0 => c"CUDNN_STATUS_SUCCESS",
        1001 => c"CUDNN_STATUS_NOT_INITIALIZED",
        2003 => c"CUDNN_STATUS_BAD_PARAM_MISALIGNED_POINTER",
        2004 => c"CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED",
        2000..3000 => c"CUDNN_STATUS_BAD_PARAM",
        3000..4000 => c"CUDNN_STATUS_NOT_SUPPORTED",
        4004 => c"CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
        4000..5000 => c"CUDNN_STATUS_INTERNAL_ERROR",
        5000..6000 => c"CUDNN_STATUS_EXECUTION_FAILED",
        _ => c"CUDNN_UNKNOWN_STATUS",
    }
}
