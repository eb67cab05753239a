//! A launch: a function with its shape and arguments, checked as a GPU checks it, and compiled.

use std::sync::Arc;

use rouge_translator::abi::{MAX_THREADS, SHARED_WINDOW, WARP};

use super::function::{Function, FunctionAttribute};
use super::tiering::compiler;
use super::variant::Variant;
use crate::allocation::is_tolerated;
use crate::check::checks;
use crate::model::model;
use crate::profile::Occupancy;
use crate::settings::Limit;
use crate::{Error, Result, Status};

/// The shape of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LaunchConfig {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// The blocks of a cluster, unless that is left to the kernel.
    pub cluster: Option<[u32; 3]>,
    /// The bytes of dynamic shared memory.
    pub dynamic_shared: u64,
    /// Whether all the blocks must be resident together.
    pub cooperative: bool,
}

impl LaunchConfig {
    /// How many blocks there are, in a grid that has been checked.
    pub(super) fn blocks(&self) -> u64 {
        self.grid.iter().map(|&n| u64::from(n)).product()
    }
}

pub struct Launch {
    function: Arc<Function>,
    config: LaunchConfig,
    arguments: Vec<u8>,
    /// The code for when all addresses have one bias.
    pub(super) variant: Arc<Variant>,
    pub(super) cluster: [u32; 3],
    pub(super) stack_size: u32,
}

impl Launch {
    /// Checks a launch, and compiles its kernel if there is no code for it yet. `arguments` are
    /// laid out as the kernel's signature says.
    pub fn new(
        function: Arc<Function>,
        config: LaunchConfig,
        arguments: Vec<u8>,
    ) -> Result<Arc<Launch>> {
        function.check()?;
        let kernel = function.kernel();
        let blame = |it: Error| it.in_kernel(kernel.name());
        let explain =
            |it: Error| blame(it.status.because(format!("cannot launch `{kernel}`: {it}")));
        check_shape(&function, &config).map_err(explain)?;
        let cluster = function.cluster_for(&config).map_err(explain)?;
        check_code(&function).map_err(explain)?;
        let variant =
            compiler().variant(kernel, (config.block, &arguments), false).map_err(blame)?;
        check_resources(&function, &config).map_err(explain)?;
        let stack_size = function.context().limit(Limit::StackSize) as u32;
        Ok(Arc::new(Launch { function, config, arguments, variant, cluster, stack_size }))
    }

    /// Fails if it needs more multiprocessors than this.
    pub(crate) fn check_fits(&self, multiprocessors: u32) -> Result {
        check_resident(&self.function, &self.config, multiprocessors)
    }

    /// The code to run it with now, and whether all addresses have one bias. Even if they do not,
    /// most kernels can be seen to reach no others.
    pub(super) fn choose_variant(&self) -> Result<(Arc<Variant>, bool)> {
        let (context, symbols) = (self.function.context(), &self.function.variables.symbols);
        let arguments = self.arguments.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
        let has_host_pointer = arguments.clone().any(is_tolerated);
        if context.is_linear() && !has_host_pointer {
            return Ok((self.variant.clone(), true));
        }
        let translates = has_host_pointer
            || self.variant.executable().code.layout().loads_pointers
            || arguments.chain(symbols.iter().copied()).any(|word| context.may_need_lookup(word));
        let launch = (self.config.block, &self.arguments[..]);
        Ok((compiler().variant(self.function.kernel(), launch, translates)?, false))
    }

    /// Where a block's shared memory ends. The sanitizer spreads it over the whole window.
    pub(super) fn shared_limit(&self) -> u32 {
        let size = compiler().resources(self.function.kernel()).shared_size
            + self.config.dynamic_shared as u32;
        if checks().is_some() {
            SHARED_WINDOW
        } else {
            size.next_multiple_of(model().shared_granularity)
        }
    }

    /// Starts to count a run of it.
    pub(super) fn open_counters(&self) {
        let (kernel, threads) = (self.function.kernel(), self.config.block.iter().product());
        let blocks = self.function.occupancy(threads, self.config.dynamic_shared).unwrap_or(0);
        let occupancy = Occupancy {
            warps: blocks * threads.div_ceil(WARP),
            most_warps: model().threads_per_sm / WARP,
            blocks,
            threads,
            registers: kernel.registers(),
            shared_bytes: u64::from(compiler().resources(kernel).shared_size)
                + self.config.dynamic_shared,
        };
        let (name, sites) = (kernel.name().to_string_lossy(), &self.variant.executable().counted);
        kernel
            .counters
            .open((&name, kernel.source.digest()), sites, occupancy, |it| kernel.place(it));
    }

    pub fn function(&self) -> &Arc<Function> {
        &self.function
    }

    pub fn config(&self) -> &LaunchConfig {
        &self.config
    }

    pub fn arguments(&self) -> &[u8] {
        &self.arguments
    }
}

fn check_shape(function: &Function, LaunchConfig { grid, block, .. }: &LaunchConfig) -> Result {
    for (what, shape, most) in
        [("grid", grid, model().max_grid), ("block", block, model().max_block)]
    {
        if shape.iter().zip(most).any(|(&size, most)| size == 0 || size > most) {
            let cause = format!("the {what} is {shape:?}, and must be from [1, 1, 1] to {most:?}");
            return Err(Status::InvalidConfiguration.because(cause));
        }
    }
    let (threads, signature) = (block.iter().product::<u32>(), function.kernel().signature());
    if threads > signature.max_threads {
        let status =
            if threads > MAX_THREADS { Status::InvalidConfiguration } else { Status::InvalidValue };
        let most = signature.max_threads;
        return Err(status.because(format!("a block has {threads} threads, and may have {most}")));
    }
    let required = signature.required_block.unwrap_or(*block);
    let cause = format_args!("the block is {block:?}, and must be {required:?}");
    Status::InvalidValue.ensure(required == *block, cause)
}

fn check_code(function: &Function) -> Result {
    let cause = "its cubin has code, but its only PTX is for a newer GPU and is empty";
    Status::NoKernelImageForDevice.ensure(!function.kernel().is_hollow(), cause)
}

fn check_resources(function: &Function, config: &LaunchConfig) -> Result {
    let (kernel, warps) = (function.kernel(), config.block.iter().product::<u32>().div_ceil(WARP));
    // A small block fits with any count, which then need not be unpacked.
    if warps > model().warps_with(u8::MAX.into()) && warps > kernel.warps_that_fit() {
        let (registers, most) = (kernel.registers(), kernel.warps_that_fit() * WARP);
        let cause = format!("each thread takes {registers} registers, so a block may have {most}");
        return Err(Status::LaunchOutOfResources.because(cause));
    }
    let asked = config.dynamic_shared;
    let allowed = || function.attribute(FunctionAttribute::MaxDynamicShared) as u64;
    if asked > 0 && asked > allowed() {
        let cause = format!(
            "it asks for {asked} bytes of dynamic shared memory, and its attribute \
             MaxDynamicSharedMemorySize is {}",
            allowed()
        );
        return Err(Status::InvalidValue.because(cause));
    }
    check_resident(function, config, function.context().device().multiprocessors())
}

/// Fails if a launch is cooperative, and too large for so many multiprocessors.
fn check_resident(function: &Function, config: &LaunchConfig, multiprocessors: u32) -> Result {
    if !config.cooperative {
        return Ok(());
    }
    let each = function.occupancy(config.block.iter().product(), config.dynamic_shared);
    let (blocks, resident) = (config.blocks(), each.unwrap_or(0) * multiprocessors);
    let cause = format_args!("it has {blocks} blocks, and {resident} can be resident");
    Status::CooperativeLaunchTooLarge.ensure(blocks <= resident.into(), cause)
}
