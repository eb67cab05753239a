//! What is known of an address.

use rouge_device::memory::{self, Allocation, Kind};
use rouge_device::{Address, Result, Status};

use super::memory::allocation;
use crate::current;
use crate::ffi::{Array, Handle, Out};

/// `cudaInvalidDeviceId`
pub const NO_DEVICE: i32 = -2;

/// The start of `cudaPointerAttributes`, which is all that CUDA 12 has of it.
#[repr(C)]
pub struct PointerAttributes {
    pub memory_type: u32,
    pub device: i32,
    pub device_pointer: Address,
    pub host_pointer: Address,
}

exports! {
    cudaPointerGetAttributes => runtime_attributes,
    cuPointerGetAttribute => get_attribute,
    cuPointerGetAttributes => get_attributes,
    cuPointerSetAttribute => set_attribute,
}

fn runtime_attributes(out: Out<PointerAttributes>, address: Address) -> Result {
    current::context()?;
    let allocation = memory::find(address);
    let (memory_type, device_pointer, host_pointer) = match allocation.as_ref().map(|it| it.kind())
    {
        None => (0, 0, address),
        Some(Kind::Host(_)) => (1, address, address),
        Some(Kind::Device) => (2, address, 0),
        Some(Kind::Managed) => (3, address, address),
    };
    let device = allocation.map_or(NO_DEVICE, |it| it.device().ordinal() as i32);
    out.set(PointerAttributes { memory_type, device, device_pointer, host_pointer })
}

const HOST_POINTER: u32 = 4;
const SYNC_MEMOPS: u32 = 6;
const DEVICE_ORDINAL: u32 = 9;

/// The value of a `CUpointer_attribute` for an address in an allocation.
fn value(attribute: u32, address: Address, allocation: &Allocation) -> u64 {
    let kind = allocation.kind();
    match attribute {
        1 => allocation.context().map_or(0, |context| Handle::of(context).0 as u64),
        // The memory type: host or device.
        2 => 2 - u64::from(matches!(kind, Kind::Host(_))),
        3 => address,
        HOST_POINTER if kind != Kind::Device => address,
        // Copies are always synchronous enough, and all memory is mapped.
        SYNC_MEMOPS | 13 => 1,
        7 | 20 => allocation.id(),
        8 => (kind == Kind::Managed).into(),
        DEVICE_ORDINAL => allocation.device().ordinal().into(),
        10 => allocation.is_shareable().into(),
        11 | 19 => allocation.range().start,
        12 | 18 => allocation.size(),
        16 => allocation.access() as u64,
        17 => allocation.pool().map_or(0, |pool| Handle::new(pool).0 as u64),
        _ => 0,
    }
}

/// Stores a value in the type that its attribute has.
fn store(out: Out<u8>, attribute: u32, value: u64) -> Result {
    match attribute {
        1 | 3 | 4 | 7 | 11 | 12 | 14 | 17..=20 => out.cast().set(value),
        2 | 6 | 8..=10 | 13 | 15 | 16 | 21 => out.cast().set(value as u32),
        _ => Err(Status::InvalidValue.into()),
    }
}

fn get_attribute(out: Out<u8>, attribute: u32, address: Address) -> Result {
    let value = value(attribute, address, &*allocation(address)?);
    Status::InvalidValue.unless(attribute != HOST_POINTER || value != 0)?;
    store(out, attribute, value)
}

/// Unlike [`get_attribute`], it has defaults for an address that is in no allocation.
fn get_attributes(
    count: u32,
    attributes: Array<u32>,
    outs: Array<Option<Out<u8>>>,
    address: Address,
) -> Result {
    current::platform()?;
    let allocation = memory::find(address);
    for (&attribute, out) in attributes.take(count as usize)?.iter().zip(outs.take(count as usize)?)
    {
        let value = match (&allocation, attribute) {
            (Some(allocation), _) => value(attribute, address, allocation),
            (None, HOST_POINTER) => address,
            (None, DEVICE_ORDINAL) => NO_DEVICE as u64,
            (None, _) => 0,
        };
        store(out.ok_or(Status::InvalidValue)?, attribute, value)?;
    }
    Ok(())
}

fn set_attribute(_: &u8, attribute: u32, address: Address) -> Result {
    allocation(address)?;
    Status::InvalidValue.unless(attribute == SYNC_MEMOPS)
}
