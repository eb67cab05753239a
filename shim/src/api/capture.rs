//! Stream capture.

use std::cell::Cell;
use std::sync::Arc;

use rouge_device::{Result, Status, Stream};

use crate::ffi::Out;

/// The last `CUstreamCaptureMode`.
const RELAXED: u32 = 2;

thread_local! {
    /// How strictly this thread's calls are kept from disturbing a capture.
    static MODE: Cell<u32> = const { Cell::new(0) };
}

exports! {
    cuThreadExchangeStreamCaptureMode | cudaThreadExchangeStreamCaptureMode => exchange_mode,
    cuStreamIsCapturing | cudaStreamIsCapturing | cuStreamGetCaptureInfo | cuStreamGetCaptureInfo_v2
        | cuStreamGetCaptureInfo_v3 | cudaStreamGetCaptureInfo | cudaStreamGetCaptureInfo@12
        | cudaStreamGetCaptureInfo_v2 | cudaStreamGetCaptureInfo_v3 => is_capturing,
}

fn is_capturing(stream: Arc<Stream>, status: Out<u32>) -> Result {
    stream.check()?;
    status.set(0)
}

fn exchange_mode(mode: Out<u32>) -> Result {
    Status::InvalidValue.unless(mode.get() <= RELAXED)?;
    mode.set(MODE.replace(mode.get()))
}
