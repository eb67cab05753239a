//! A tensor map, which the driver encodes and a kernel's tensor copies read. It is opaque to
//! programs, so the layout is Rouge's own. Each field is as `tensormap.replace` gives it.

use rouge_ptx::Type::{self, *};

pub const MAX_RANK: usize = 5;
/// The bytes that a swizzle keeps together.
pub const LINE: u64 = 16;

/// By their numbers in PTX. The last two are rounded to `tf32` as they are loaded.
pub const ELEMENTS: [Type; 13] = [U8, U16, U32, S32, U64, S64, F16, F32, F32, F64, Bf16, F32, F32];
pub const FIRST_TF32: u32 = 11;
/// Those whose sums flush subnormals.
pub const FLUSHING: [u64; 2] = [8, 12];

/// The innermost dimension comes first.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct TensorMap {
    pub global_address: u64,
    /// An index into [`ELEMENTS`].
    pub elemtype: u32,
    /// One less than the number of dimensions.
    pub rank: u32,
    /// In bytes, for each dimension but the first.
    pub global_stride: [u64; MAX_RANK - 1],
    pub global_dim: [u32; MAX_RANK],
    /// For im2col: the channels; then the lower and the upper corner of each spatial dimension, as
    /// the low and the high half; and then the pixels.
    pub box_dim: [u32; MAX_RANK],
    pub element_stride: [u32; MAX_RANK],
    /// If it is not zero, channels lie in groups of `8 << interleave_layout` bytes.
    pub interleave_layout: u32,
    /// Lines of `16 << swizzle_mode` bytes are swizzled.
    pub swizzle_mode: u32,
    /// Whether what lies outside the tensor is read as NaN, and not as zero.
    pub fill_mode: u32,
    pub unused: [u32; 2],
}

const _: () = assert!(size_of::<TensorMap>() == 128);
