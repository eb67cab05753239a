//! A kernel in a context: its attributes, and how many of its blocks a multiprocessor holds.
//!
//! A CPU has no register file to run out of, but a launch that a GPU would refuse must fail. So a
//! kernel has the registers that its machine code has.

use std::sync::Arc;

use parking_lot::Mutex;
use rouge_translator::abi::WARP;

use super::library::{Kernel, Preferences};
use super::tiering::compiler;
use super::variables::Variables;
use crate::context::{Context, Generation};
use crate::device::Device;
use crate::model::model;
use crate::{Result, Status};

/// The registers of a kernel with no machine code for the model: the most that allow full
/// occupancy.
const REGISTERS: u32 = 32;
/// The most that a kernel has which does nothing.
const IDLE_REGISTERS: u32 = 4;

pub struct Function {
    generation: Generation,
    kernel: Arc<Kernel>,
    pub(super) variables: Arc<Variables>,
    /// These override the kernel's.
    preferences: Mutex<Preferences>,
}

/// A property of a kernel, numbered as in `CUfunction_attribute`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FunctionAttribute {
    MaxThreads,
    SharedSize,
    ConstSize,
    LocalSize,
    Registers,
    PtxVersion,
    BinaryVersion,
    CacheMode,
    MaxDynamicShared,
    Carveout,
    /// Along an axis, or zero if the kernel requires none.
    RequiredCluster(usize),
    NonPortableCluster,
    /// Any of those about features that this device lacks. It is zero.
    Absent,
}

impl FunctionAttribute {
    const OF_CLUSTERS: [FunctionAttribute; 5] = {
        use FunctionAttribute::*;
        [Absent, RequiredCluster(0), RequiredCluster(1), RequiredCluster(2), NonPortableCluster]
    };

    /// The attribute with this number.
    pub fn from_code(code: u32) -> Option<FunctionAttribute> {
        use FunctionAttribute::*;
        let sizes = [MaxThreads, SharedSize, ConstSize, LocalSize, Registers];
        let others = [PtxVersion, BinaryVersion, CacheMode, MaxDynamicShared, Carveout];
        sizes
            .into_iter()
            .chain(others)
            .chain(Self::OF_CLUSTERS)
            .chain([Absent; 3])
            .nth(code as usize)
    }
}

/// A kernel's attributes, laid out as `cudaFuncAttributes` starts.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct FunctionAttributes {
    /// Of shared, constant and local memory.
    sizes: [u64; 3],
    numbers: [i32; 7],
    cluster: [i32; 6],
}

impl Kernel {
    /// An attribute on a device, which a [`Function`] may override.
    pub fn attribute(&self, attribute: FunctionAttribute, device: &Device) -> i32 {
        self.attribute_with(attribute, self.preferences_on(device))
    }

    /// Sets an attribute for every context of a device.
    pub fn set_attribute(
        &self,
        attribute: FunctionAttribute,
        value: i32,
        device: &Device,
    ) -> Result {
        self.set_preference(
            attribute,
            value,
            self.preferences.lock().entry(device.ordinal()).or_default(),
        )
    }

    /// For each thread.
    pub(super) fn registers(&self) -> u32 {
        self.source.registers.count(self.name().to_bytes()).unwrap_or(REGISTERS)
    }

    /// Whether the program left its body out of the PTX that runs in place of its cubin.
    pub(super) fn is_hollow(&self) -> bool {
        let module = self.source.program.module();
        module.target.sm > model().sm
            && module[self.id].is_empty()
            && self
                .source
                .registers
                .count(self.name().to_bytes())
                .is_some_and(|it| it > IDLE_REGISTERS)
    }

    /// How many of its warps a multiprocessor has the registers for.
    pub(super) fn warps_that_fit(&self) -> u32 {
        model().warps_with(self.registers())
    }

    fn attribute_with(&self, attribute: FunctionAttribute, preferences: Preferences) -> i32 {
        let (program, resources) = (&self.source.program, || compiler().resources(self));
        let value = match attribute {
            FunctionAttribute::MaxThreads => {
                self.signature().max_threads.min(self.warps_that_fit() * WARP)
            }
            FunctionAttribute::SharedSize => resources().shared_size,
            FunctionAttribute::ConstSize => program.const_size(),
            FunctionAttribute::LocalSize => resources().local_size,
            FunctionAttribute::Registers => self.registers(),
            FunctionAttribute::PtxVersion => program.module().target.sm,
            FunctionAttribute::BinaryVersion => model().sm,
            FunctionAttribute::RequiredCluster(axis) => {
                self.signature().required_cluster.map_or(0, |it| it[axis])
            }
            FunctionAttribute::NonPortableCluster => {
                preferences.allows_large_clusters.unwrap_or(false).into()
            }
            FunctionAttribute::CacheMode | FunctionAttribute::Absent => 0,
            FunctionAttribute::MaxDynamicShared => {
                let default = || model().default_shared.saturating_sub(resources().shared_size);
                preferences.max_dynamic_shared.unwrap_or_else(default)
            }
            FunctionAttribute::Carveout => return preferences.carveout.unwrap_or(-1),
        };
        value as i32
    }

    fn set_preference(
        &self,
        attribute: FunctionAttribute,
        value: i32,
        into: &mut Preferences,
    ) -> Result {
        let room =
            || model().max_shared().saturating_sub(compiler().resources(self).shared_size) as i32;
        match attribute {
            FunctionAttribute::MaxDynamicShared if (0..=room()).contains(&value) => {
                into.max_dynamic_shared = Some(value as u32);
            }
            FunctionAttribute::Carveout if (-1..=100).contains(&value) => {
                into.carveout = Some(value)
            }
            FunctionAttribute::NonPortableCluster if value == 0 || model().has_clusters() => {
                into.allows_large_clusters = Some(value != 0)
            }
            FunctionAttribute::Absent | FunctionAttribute::RequiredCluster(_) if value == 0 => {}
            _ => return Err(Status::InvalidValue.into()),
        }
        Ok(())
    }
}

impl Function {
    pub(super) fn new(
        context: &Arc<Context>,
        kernel: &Arc<Kernel>,
        variables: &Arc<Variables>,
    ) -> Arc<Function> {
        Arc::new(Function {
            generation: Generation::of(context),
            kernel: kernel.clone(),
            variables: variables.clone(),
            preferences: Mutex::default(),
        })
    }

    pub fn context(&self) -> &Arc<Context> {
        self.generation.context()
    }

    pub fn kernel(&self) -> &Arc<Kernel> {
        &self.kernel
    }

    /// Whether its context has been reset since it was made.
    pub fn is_stale(&self) -> bool {
        self.generation.is_stale()
    }

    /// Fails if its context has been reset, or has failed.
    pub fn check(&self) -> Result {
        Status::InvalidResourceHandle.unless(!self.is_stale())?;
        self.context().check()
    }

    pub fn attribute(&self, attribute: FunctionAttribute) -> i32 {
        let own = *self.preferences.lock();
        let inherited = self.kernel.preferences_on(self.context().device());
        let preferences = Preferences {
            max_dynamic_shared: own.max_dynamic_shared.or(inherited.max_dynamic_shared),
            carveout: own.carveout.or(inherited.carveout),
            allows_large_clusters: own.allows_large_clusters.or(inherited.allows_large_clusters),
        };
        self.kernel.attribute_with(attribute, preferences)
    }

    /// All its attributes.
    pub fn attributes(&self) -> FunctionAttributes {
        use FunctionAttribute::*;
        let numbers = [
            MaxThreads,
            Registers,
            PtxVersion,
            BinaryVersion,
            CacheMode,
            MaxDynamicShared,
            Carveout,
        ];
        FunctionAttributes {
            sizes: [SharedSize, ConstSize, LocalSize].map(|size| self.attribute(size) as u64),
            numbers: numbers.map(|number| self.attribute(number)),
            cluster: [
                Absent,
                RequiredCluster(0),
                RequiredCluster(1),
                RequiredCluster(2),
                Absent,
                NonPortableCluster,
            ]
            .map(|it| self.attribute(it)),
        }
    }

    pub fn set_attribute(&self, attribute: FunctionAttribute, value: i32) -> Result {
        self.kernel.set_preference(attribute, value, &mut self.preferences.lock())
    }

    /// How many blocks a multiprocessor holds at once; zero if such a block cannot be launched.
    pub fn occupancy(&self, threads: u32, dynamic_shared: u64) -> Result<u32> {
        Status::InvalidValue.unless(threads > 0)?;
        let limit = |attribute| self.attribute(attribute) as u64;
        if u64::from(threads) > limit(FunctionAttribute::MaxThreads)
            || dynamic_shared > limit(FunctionAttribute::MaxDynamicShared)
        {
            return Ok(0);
        }
        let shared = (self.fixed_shared() + dynamic_shared)
            .next_multiple_of(model().shared_granularity.into());
        let by_shared = (u64::from(model().shared_per_sm) / shared.max(1)) as u32;
        let warps = self.kernel.warps_that_fit().min(model().threads_per_sm / WARP);
        Ok(model().blocks_per_sm.min(warps / threads.div_ceil(WARP)).min(by_shared))
    }

    /// The most dynamic shared memory with which a multiprocessor still holds `blocks` blocks.
    pub fn dynamic_shared_for(&self, blocks: u32, threads: u32) -> Result<u64> {
        Status::InvalidValue.unless(blocks > 0 && blocks <= self.occupancy(threads, 0)?)?;
        let share = model().shared_per_sm / blocks;
        let share = u64::from(share - share % model().shared_granularity);
        let limit = self.attribute(FunctionAttribute::MaxDynamicShared) as u64;
        Ok((share - self.fixed_shared()).min(limit))
    }

    /// The block size of at most `limit` threads that keeps most threads resident, as the number
    /// of blocks that fill the device and that size. A limit of zero is none.
    pub fn best_block(
        &self,
        limit: u32,
        dynamic_shared: impl Fn(u32) -> u64,
    ) -> Result<(u32, u32)> {
        let most = self.attribute(FunctionAttribute::MaxThreads) as u32;
        let largest = if limit == 0 { most } else { limit.min(most) };
        let mut best = (0, 0);
        for warps in (1..=largest.div_ceil(WARP)).rev() {
            let threads = (warps * WARP).min(largest);
            let blocks = self.occupancy(threads, dynamic_shared(threads))?;
            if blocks * threads > best.0 * best.1 {
                best = (blocks, threads);
            }
        }
        Ok((best.0 * self.context().device().multiprocessors(), best.1))
    }

    /// The shared memory that each block takes apart from the dynamic part.
    fn fixed_shared(&self) -> u64 {
        self.attribute(FunctionAttribute::SharedSize) as u64 + u64::from(model().reserved_shared)
    }
}
