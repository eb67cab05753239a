//! Copies and fills of boxes, in linear memory and in arrays.
//!
//! Each function's arguments become two [`End`]s and an extent in bytes, rows and slices.

use std::sync::Arc;

use rouge_device::memory::{self, Extent, Pattern, Pitched, Side, Transfer};
use rouge_device::texture::Array;
use rouge_device::{Address, Device, Result, Status, Stream};

use super::copy::Direction;
use super::memory::allocate_pitched;
use crate::current;
use crate::ffi::{self, Handle, Out};

/// `cudaExtent` or `cudaPos`
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Triple(pub [u64; 3]);

/// `cudaPitchedPtr`
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct PitchedPointer {
    pub address: Address,
    pub pitch: u64,
    pub width: u64,
    pub height: u64,
}

/// One end of a `CUDA_MEMCPY3D` or a `CUDA_MEMCPY3D_PEER`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct End3d {
    pub corner: [u64; 3],
    pub level: u64,
    pub memory_type: u32,
    pub host: Address,
    pub device: Address,
    pub array: Handle<Array>,
    pub context: usize,
    pub pitch: u64,
    pub height: u64,
}

/// `CUDA_MEMCPY3D` or `CUDA_MEMCPY3D_PEER`
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Copy3d {
    pub from: End3d,
    pub to: End3d,
    pub extent: Extent,
}

/// One end of a `cudaMemcpy3DParms`. It has an array or a pointer, and not both.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct RuntimeEnd {
    pub array: Handle<Array>,
    pub corner: [u64; 3],
    pub pointer: PitchedPointer,
}

/// `cudaMemcpy3DParms`
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Parameters3d {
    pub from: RuntimeEnd,
    pub to: RuntimeEnd,
    /// In the elements of an array if there is one, and else in bytes.
    pub extent: [u64; 3],
    pub kind: u32,
}

/// `cudaMemcpy3DPeerParms`
#[repr(C)]
#[derive(Clone, Copy)]
struct PeerParameters {
    from: RuntimeEnd,
    from_device: i32,
    to: RuntimeEnd,
    to_device: i32,
    extent: [u64; 3],
}

/// `CUmemcpy3DOperand`, which counts elements.
#[repr(C)]
#[derive(Clone, Copy)]
struct BatchEnd {
    kind: u32,
    /// A pointer or an array.
    memory: u64,
    /// For a pointer, the length of a row and the height of a slice. For an array, the corner.
    numbers: [u64; 3],
}

/// `CUDA_MEMCPY3D_BATCH_OP`
#[repr(C)]
#[derive(Clone, Copy)]
struct BatchCopy {
    from: BatchEnd,
    to: BatchEnd,
    extent: [u64; 3],
    /// These only allow more than a plain copy does.
    _order_and_flags: [u32; 2],
}

plain!(Triple, PitchedPointer, Copy3d, Parameters3d, PeerParameters);

mirrors! {
    Copy3d {
        == "CUDA_MEMCPY3D" | "CUDA_MEMCPY3D_PEER", from.memory_type = "srcMemoryType",
        from.array = "srcArray", from.pitch = "srcPitch", to = "dstXInBytes", extent = "WidthInBytes"
    }
    Parameters3d {
        == "cudaMemcpy3DParms", from.pointer = "srcPtr", to = "dstArray", extent = "extent", kind = "kind"
    }
    PeerParameters {
        == "cudaMemcpy3DPeerParms", from_device = "srcDevice", to = "dstArray", extent = "extent"
    }
    BatchCopy { == "CUDA_MEMCPY3D_BATCH_OP" | "cudaMemcpy3DBatchOp", to = "dst", extent = "extent" }
}

exports! {
    cudaMalloc3D => allocate,
    cudaMemset3D => now!(fill, to, value, extent),
    cudaMemset3DAsync => later!(fill, to, value, extent),

    cuMemcpy3D_v2 | cuMemcpy3DPeer => now!(Copy3d::transfer, copy),
    cuMemcpy3DAsync_v2 | cuMemcpy3DPeerAsync => later!(Copy3d::transfer, copy),
    cudaMemcpy3D => now!(Parameters3d::transfer, copy),
    cudaMemcpy3DAsync => later!(Parameters3d::transfer, copy),
    cudaMemcpy3DPeer => between_devices,
    cudaMemcpy3DPeerAsync => later!(PeerParameters::transfer, copy),
    cuMemcpy3DBatchAsync_v2 | cudaMemcpy3DBatchAsync => |count, copies, _flags: u64, stream| batch(count, copies, None, 0, stream),
    cuMemcpy3DBatchAsync | cudaMemcpy3DBatchAsync@12 => batch,
}

/// One end of a copy. A corner counts bytes, rows and slices.
pub enum End {
    Memory {
        pointer: PitchedPointer,
        corner: Extent,
        side: Side,
    },
    Array {
        array: Arc<Array>,
        corner: Extent,
    },
    /// An array's bytes from a place on, as one long row.
    Run {
        array: Arc<Array>,
        x: u64,
        y: u64,
    },
}

impl End {
    pub fn rows(address: Address, pitch: u64, side: Side) -> End {
        let pointer = PitchedPointer { address, pitch, ..PitchedPointer::default() };
        End::Memory { pointer, corner: [0; 3], side }
    }

    pub fn plane(array: Arc<Array>, x: u64, y: u64) -> End {
        End::Array { array, corner: [x, y, 0] }
    }

    /// Where a box that is not empty lies.
    fn pitched(&self, extent: Extent) -> Result<Pitched> {
        let (PitchedPointer { address, pitch, height, .. }, [x, y, z], side) = match *self {
            End::Memory { pointer, corner, side } => (pointer, corner, side),
            End::Array { ref array, corner } => return array.part(corner, extent),
            End::Run { ref array, x, y } => return array.run(x, y, extent[0]),
        };
        let has_slices = z > 0 || extent[2] > 1;
        let has_rows = has_slices || y > 0 || extent[1] > 1;
        Status::InvalidValue.unless(!has_rows || x.saturating_add(extent[0]) <= pitch)?;
        Status::InvalidValue.unless(!has_slices || y.saturating_add(extent[1]) <= height)?;
        // The corner must not take the box out of an allocation and into pageable memory.
        let side = if memory::find(address).is_some() { Side::Device } else { side };
        // An address that saturates is refused by the transfer.
        let slice_pitch = pitch.saturating_mul(height);
        let parts = [z.saturating_mul(slice_pitch), y.saturating_mul(pitch), x];
        let address = parts.into_iter().fold(address, u64::saturating_add);
        Ok(Pitched { address, pitch, slice_pitch, side })
    }
}

/// A copy of a box, which keeps its arrays alive.
pub fn copy(to: End, from: End, extent: Extent) -> Result<Transfer> {
    let nowhere = Pitched::row(0, Side::Internal);
    let place = |end: &End| if extent.contains(&0) { Ok(nowhere) } else { end.pitched(extent) };
    let transfer = Transfer::copy(place(&to)?, place(&from)?, extent)?;
    Ok([to, from].into_iter().fold(transfer, |transfer, end| match end {
        End::Array { array, .. } | End::Run { array, .. } => transfer.holding(array),
        End::Memory { .. } => transfer,
    }))
}

fn allocate(out: Out<PitchedPointer>, Triple([width, height, depth]): Triple) -> Result {
    out.set(PitchedPointer { width, height, ..PitchedPointer::default() })?;
    let (address, rows) = (out.cast::<u64>(), height.saturating_mul(depth));
    if rows == 0 { Ok(()) } else { allocate_pitched(address, address.nth(1), width, rows) }
}

fn fill(to: PitchedPointer, value: u32, Triple(extent): Triple) -> Result<Transfer> {
    if extent.contains(&0) {
        return Transfer::fill(Pitched::row(0, Side::Internal), Pattern::Byte(0), [0; 3]);
    }
    Status::InvalidValue.unless(extent[1] <= to.height)?;
    let to = End::Memory { pointer: to, corner: [0; 3], side: Side::Device }.pitched(extent)?;
    Transfer::fill(to, Pattern::Byte(value as u8), extent)
}

impl End3d {
    fn end(&self) -> Result<End> {
        let End3d { corner, pitch, height, .. } = *self;
        let (address, side) = match self.memory_type {
            1 => (self.host, Side::Any),
            2 => (self.device, Side::Device),
            3 => return Ok(End::Array { array: self.array.get()?, corner }),
            4 => (self.device, Side::Any),
            _ => return Err(Status::InvalidValue.into()),
        };
        Ok(End::Memory {
            pointer: PitchedPointer { address, pitch, width: 0, height },
            corner,
            side,
        })
    }
}

impl Copy3d {
    pub fn transfer(&self) -> Result<Transfer> {
        copy(self.to.end()?, self.from.end()?, self.extent)
    }
}

/// Turns counts of texels into bytes, rows and slices, by the elements of the arrays in a copy.
#[derive(Clone, Copy)]
struct Scale {
    size: u64,
    /// How many texels wide and high an element is.
    span: u64,
}

impl Scale {
    /// Two arrays must have elements of one size. With none, an element is a byte.
    fn of(arrays: [&Option<Arc<Array>>; 2]) -> Result<Scale> {
        let mut scales = arrays.into_iter().flatten().map(|array| Scale::of_array(array));
        let first = scales.next().unwrap_or(Scale { size: 1, span: 1 });
        Status::InvalidValue.unless(scales.all(|other| other.size == first.size))?;
        Ok(first)
    }

    fn of_array(array: &Array) -> Scale {
        let element = array.layout().element;
        Scale { size: element.size(), span: element.format.span().into() }
    }

    fn apply(self, [x, y, z]: [u64; 3]) -> Extent {
        [x.div_ceil(self.span).saturating_mul(self.size), y.div_ceil(self.span), z]
    }

    /// The end of a copy at a texel of an array.
    fn at(array: Arc<Array>, texel: [u64; 3]) -> End {
        End::Array { corner: Scale::of_array(&array).apply(texel), array }
    }
}

impl RuntimeEnd {
    fn array(&self) -> Result<Option<Arc<Array>>> {
        Status::InvalidValue.unless((self.array.0 == 0) != (self.pointer.address == 0))?;
        (self.array.0 != 0).then(|| self.array.get()).transpose()
    }

    fn end(
        &self,
        array: Option<Arc<Array>>,
        side: Side,
        scale: Scale,
        extent: [u64; 3],
    ) -> Result<End> {
        let RuntimeEnd { pointer, corner, .. } = *self;
        let [width, height, depth] = Scale { size: 1, ..scale }.apply(extent);
        let Some(array) = array else {
            let rows_fit = height.max(depth) <= 1 || width <= pointer.pitch;
            Status::InvalidPitchValue
                .unless(rows_fit && (depth <= 1 || height <= pointer.height))?;
            // NVIDIA documents bytes here, but its runtime counts the other end's elements.
            return Ok(End::Memory { pointer, corner: scale.apply(corner), side });
        };
        Ok(Scale::at(array, corner))
    }
}

impl Parameters3d {
    pub fn transfer(&self) -> Result<Transfer> {
        let direction = Direction::from_code(self.kind).ok_or(Status::InvalidMemcpyDirection)?;
        let (to, from) = (self.to.array()?, self.from.array()?);
        Status::InvalidValue.unless(direction.allows_device([to.is_some(), from.is_some()]))?;
        let scale = Scale::of([&from, &to])?;
        let to = self.to.end(to, direction.to, scale, self.extent)?;
        let from = self.from.end(from, direction.from, scale, self.extent)?;
        copy(to, from, scale.apply(self.extent))
    }
}

impl PeerParameters {
    fn devices(&self) -> Result<[&'static Device; 2]> {
        let platform = current::platform()?;
        Ok([platform.device(self.to_device)?, platform.device(self.from_device)?])
    }

    fn transfer(&self) -> Result<Transfer> {
        const DEVICE_TO_DEVICE: u32 = 3;
        self.devices()?;
        let PeerParameters { from, to, extent, .. } = *self;
        Parameters3d { from, to, extent, kind: DEVICE_TO_DEVICE }.transfer()
    }
}

fn between_devices(copy: &PeerParameters) -> Result {
    super::copy::run_between(copy.devices()?.map(current::primary), copy.transfer()?)
}

impl BatchEnd {
    fn array(&self) -> Result<Option<Arc<Array>>> {
        Status::InvalidValue.unless(matches!(self.kind, 1 | 2))?;
        (self.kind == 2).then(|| Handle::from_raw(self.memory as usize).get()).transpose()
    }

    /// A length of zero means that of the box.
    fn end(&self, array: Option<Arc<Array>>, scale: Scale, extent: [u64; 3]) -> End {
        let Some(array) = array else {
            let length = |axis: usize| {
                if self.numbers[axis] == 0 { extent[axis] } else { self.numbers[axis] }
            };
            let [pitch, height, _] = scale.apply([length(0), length(1), 1]);
            let pointer = PitchedPointer { address: self.memory, pitch, width: 0, height };
            return End::Memory { pointer, corner: [0; 3], side: Side::Any };
        };
        Scale::at(array, self.numbers)
    }
}

impl BatchCopy {
    fn transfer(&self) -> Result<Transfer> {
        let (to, from) = (self.to.array()?, self.from.array()?);
        let (scale, extent) = (Scale::of([&from, &to])?, self.extent);
        copy(
            self.to.end(to, scale, extent),
            self.from.end(from, scale, extent),
            scale.apply(extent),
        )
    }
}

fn batch(
    count: usize,
    copies: ffi::Array<BatchCopy>,
    failure_index: Option<Out<usize>>,
    _flags: u64,
    stream: Arc<Stream>,
) -> Result {
    let mut transfers = Vec::new();
    for (index, copy) in copies.take(count)?.iter().enumerate() {
        Out::offer(failure_index, index)?;
        transfers.push(copy.transfer()?);
    }
    Out::offer(failure_index, usize::MAX)?;
    transfers.into_iter().try_for_each(|transfer| stream.transfer_async(transfer))
}
