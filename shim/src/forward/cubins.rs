//! Has the driver compile PTX, and keeps the cubins in Rouge's cache.
//!
//! A cubin's key holds all that decides it: the image, the options, the GPU's architecture and the
//! driver. A library is loaded for every GPU at once, so GPUs of several architectures get no
//! cache.

use std::os::unix::ffi::OsStrExt;
use std::sync::LazyLock;

use rouge_cache::{Cache, Key};
use rouge_device::profile::{self, Executor, Note};
use rouge_ptx::image::{self, Kind};

use super::check;

static CACHE: LazyLock<Cache> = LazyLock::new(Cache::from_env);

/// The `CUjit_option`s of a load that change its machine code.
#[derive(Default)]
pub struct JitOptions {
    keys: Vec<u32>,
    values: Vec<usize>,
}

impl JitOptions {
    /// None if an option needs the driver to see the PTX in the load itself, or is unknown.
    pub fn of(options: impl Iterator<Item = (u32, usize)>) -> Option<JitOptions> {
        const MAX_REGISTERS: u32 = 0;
        const WALL_TIME: u32 = 2;
        const ERROR_LOG_SIZE: u32 = 6;
        const OPTIMIZATION_LEVEL: u32 = 7;
        const TARGET_FROM_CONTEXT: u32 = 8;
        const DEBUG_INFO: u32 = 11;
        const LOG_VERBOSE: u32 = 12;
        const LINE_INFO: u32 = 13;
        const CACHE_MODE: u32 = 14;
        let mut kept = JitOptions::default();
        for (key, value) in options {
            let number = value as u32;
            match key {
                WALL_TIME..=ERROR_LOG_SIZE | TARGET_FROM_CONTEXT => {}
                LOG_VERBOSE if number == 0 => {}
                MAX_REGISTERS | OPTIMIZATION_LEVEL | DEBUG_INFO | LINE_INFO | CACHE_MODE => {
                    kept.keys.push(key);
                    kept.values.push(number as usize);
                }
                _ => return None,
            }
        }
        Some(kept)
    }
}

/// The machine code for an image that has only PTX for this GPU.
pub fn cubin(image: &[u8], options: &JitOptions) -> Option<Vec<u8>> {
    let sm = architecture()?;
    if CACHE.config().limit == 0 || !image::needs_compiling(image, sm) {
        return None;
    }
    let mut version = 0_u32;
    // SAFETY: the pointer is to an integer.
    check(unsafe { real!(cuDriverGetVersion(&raw mut version)) })?;
    let settings = format!("cubin sm_{sm} {version} {:?} {:?}", options.keys, options.values);
    // The driver's file is named for its build.
    let key = Key::of([settings.as_bytes(), super::driver_path()?.as_os_str().as_bytes(), image]);
    let name = format!("{:.16}", key.to_string());
    let start = profile::now();
    let note = |is_cached| {
        profile::note(|| {
            let (name, time) = (format!("module {name}"), profile::now() - start);
            let (executor, remarks) = (Executor::Gpu, Vec::new());
            Note::Code(profile::Code { name, executor, is_cached, start, time, remarks })
        })
    };
    if let Some(cubin) = CACHE.get(&key) {
        note(true);
        tracing::info!("module {name} (sm_{sm}) came from the cache");
        return Some(cubin);
    }
    let cubin = compile(image, options)?;
    let time = profile::now() - start;
    tracing::info!("compiled module {name} (sm_{sm}) with the driver in {time:.1?}");
    note(false);
    CACHE.put(&key, &cubin);
    Some(cubin)
}

/// The compute capability that all the GPUs have, as 90 for 9.0.
pub fn architecture() -> Option<u32> {
    const MAJOR: u32 = 75;
    const MINOR: u32 = 76;
    let attribute = |which: u32, device: i32| {
        let mut value = 0_u32;
        // SAFETY: the pointer is to an integer.
        check(unsafe { real!(cuDeviceGetAttribute(&raw mut value, which, device)) })?;
        Some(value)
    };
    let of = |device| Some(10 * attribute(MAJOR, device)? + attribute(MINOR, device)?);
    let mut count = 0_i32;
    // SAFETY: the pointer is to an integer.
    check(unsafe { real!(cuDeviceGetCount(&raw mut count)) })?;
    of(0).filter(|&first| (1..count).all(|device| of(device) == Some(first)))
}

/// The driver's linker is the one way to its compiler's output. It needs a current context.
fn compile(image: &[u8], options: &JitOptions) -> Option<Vec<u8>> {
    const INPUT_PTX: u32 = 1;
    const INPUT_FATBIN: u32 = 2;
    let kind = if Kind::of(image) == Kind::Fatbin { INPUT_FATBIN } else { INPUT_PTX };
    let input = [image, b"\0"].concat();
    let (count, mut values) = (options.keys.len() as u32, options.values.clone());
    let (mut link, mut cubin, mut size) = (0_usize, std::ptr::null::<u8>(), 0_usize);
    // SAFETY: every buffer outlives the link, and the cubin is copied before that is destroyed.
    let outcome = unsafe {
        let (keys, values, none) = (options.keys.as_ptr(), values.as_mut_ptr(), 0_usize);
        check(real!(cuLinkCreate_v2(count, keys, values, &raw mut link))).and_then(|()| {
            let (data, length, name) = (input.as_ptr(), input.len(), c"module".as_ptr());
            let linked =
                check(real!(cuLinkAddData_v2(link, kind, data, length, name, 0_u32, none, none)))
                    .and_then(|()| {
                        check(real!(cuLinkComplete(link, &raw mut cubin, &raw mut size)))
                    })
                    .map(|()| std::slice::from_raw_parts(cubin, size).to_vec());
            real!(cuLinkDestroy(link));
            linked
        })
    };
    if outcome.is_none() {
        tracing::debug!("the driver's linker refused a module, which is loaded as it is");
    }
    outcome
}
