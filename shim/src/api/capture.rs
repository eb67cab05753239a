//! Stream capture.

use std::sync::Arc;

use rouge_device::{Result, Stream};

use crate::ffi::Out;

exports! {
    cuStreamIsCapturing | cudaStreamIsCapturing | cuStreamGetCaptureInfo | cuStreamGetCaptureInfo_v2
        | cuStreamGetCaptureInfo_v3 | cudaStreamGetCaptureInfo | cudaStreamGetCaptureInfo@12
        | cudaStreamGetCaptureInfo_v2 | cudaStreamGetCaptureInfo_v3 => is_capturing,
}

fn is_capturing(stream: Arc<Stream>, status: Out<u32>) -> Result {
    stream.check()?;
    status.set(0)
}
