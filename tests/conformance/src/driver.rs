//! Runs probes through the CUDA driver API.

use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr::null_mut;

use libloading::Library;
use rayon::prelude::*;

use crate::{Probe, Result};

/// How many kernels share a module. NVIDIA's compiler is slow to start.
const BATCH: usize = 32;

/// The first device of whichever `libcuda.so.1` the dynamic linker finds.
pub struct Driver {
    library: Library,
    context: usize,
}

/// Calls a function of the driver, whose parameters have the types given, and checks its result.
macro_rules! call {
    ($driver:expr, $name:ident($($arg:expr => $ty:ty),*)) => {{
        // SAFETY: each use gives the function's signature in cuda.h, and pointers that outlive it.
        let code = unsafe {
            let symbol = stringify!($name).as_bytes();
            $driver.library.get::<unsafe extern "C" fn($($ty),*) -> i32>(symbol)?($($arg),*)
        };
        if code == 0 { Ok(()) } else { Err(format!("{} gave error {code}", stringify!($name))) }
    }};
}

impl Driver {
    pub fn open() -> Result<Driver> {
        // SAFETY: a CUDA driver's initialisers ask nothing of the program that loads it.
        let library = unsafe { Library::new("libcuda.so.1")? };
        let mut driver = Driver { library, context: 0 };
        call!(driver, cuInit(0 => u32))?;
        call!(driver, cuDevicePrimaryCtxRetain(&mut driver.context => *mut usize, 0 => i32))?;
        Ok(driver)
    }

    /// The device's name, and the driver's version of CUDA.
    pub fn describe(&self) -> Result<String> {
        let (mut name, mut version) = ([0u8; 256], 0);
        call!(self, cuDeviceGetName(name.as_mut_ptr() => *mut u8, 255 => i32, 0 => i32))?;
        call!(self, cuDriverGetVersion(&mut version => *mut i32))?;
        let name = CStr::from_bytes_until_nul(&name)?.to_string_lossy();
        Ok(format!("{name}, CUDA {}.{}", version / 1000, version % 1000 / 10))
    }

    /// The output of each probe. One that does not compile fails alone.
    pub fn run(&self, probes: &[Probe]) -> Vec<Result<Vec<u8>>> {
        probes.par_chunks(BATCH).flat_map_iter(|batch| self.run_batch(batch)).collect()
    }

    fn run_batch(&self, probes: &[Probe]) -> Vec<Result<Vec<u8>>> {
        match (self.load(probes), probes) {
            (Ok(module), _) => probes
                .iter()
                .enumerate()
                .map(|(index, probe)| self.launch(module, index, probe))
                .collect(),
            (Err(error), [_]) => vec![Err(error)],
            (Err(_), _) => probes.chunks(1).flat_map(|probe| self.run_batch(probe)).collect(),
        }
    }

    fn load(&self, probes: &[Probe]) -> Result<usize> {
        let (text, mut module) = (CString::new(Probe::module(probes))?, 0);
        call!(self, cuCtxSetCurrent(self.context => usize))?;
        call!(self, cuModuleLoadData(&mut module => *mut usize, text.as_ptr() => *const c_char))?;
        Ok(module)
    }

    fn launch(&self, module: usize, index: usize, probe: &Probe) -> Result<Vec<u8>> {
        let (name, mut kernel) = (CString::new(format!("probe{index}"))?, 0);
        call!(self, cuModuleGetFunction(
            &mut kernel => *mut usize, module => usize, name.as_ptr() => *const c_char
        ))?;
        let mut output = vec![0; probe.output_size];
        let mut buffers = [self.upload(&probe.input)?, self.upload(&output)?];
        let mut params = buffers.each_mut().map(|address| address as *mut u64);
        call!(self, cuLaunchKernel(
            kernel => usize,
            probe.blocks => u32, 1 => u32, 1 => u32,
            probe.threads => u32, 1 => u32, 1 => u32,
            0 => u32, null_mut() => *mut c_void,
            params.as_mut_ptr() => *mut *mut u64, null_mut() => *mut c_void
        ))?;
        call!(self, cuMemcpyDtoH_v2(
            output.as_mut_ptr() => *mut u8, buffers[1] => u64, output.len() => usize
        ))?;
        for address in buffers {
            call!(self, cuMemFree_v2(address => u64))?;
        }
        Ok(output)
    }

    fn upload(&self, bytes: &[u8]) -> Result<u64> {
        let mut address = 0;
        call!(self, cuMemAlloc_v2(&mut address => *mut u64, bytes.len().max(1) => usize))?;
        call!(self, cuMemcpyHtoD_v2(address => u64, bytes.as_ptr() => *const u8, bytes.len() => usize))?;
        Ok(address)
    }
}
