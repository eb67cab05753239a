//! Launches the kernel in `kernel.rs` through cudarc. Its one argument is the PTX file.

#[path = "../collatz.rs"]
mod collatz;

use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};
use cudarc::nvrtc::Ptx;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let ptx = Ptx::from_file(std::env::args().nth(1).ok_or("usage: with_rustc KERNEL.ptx")?);
    let context = CudaContext::new(0)?;
    let kernel = context.load_module(ptx)?.load_function("collatz")?;

    let (stream, n) = (context.default_stream(), 10_000u32);
    let mut steps = stream.alloc_zeros::<u32>(n as usize)?;
    let config = LaunchConfig::for_num_elems(n);
    // SAFETY: the arguments match the kernel's parameters, and the array has `n` elements.
    unsafe { stream.launch_builder(&kernel).arg(&mut steps).arg(&n).launch(config) }?;

    let expected: Vec<_> = (1..=n.into()).map(collatz::steps).collect();
    assert_eq!(stream.clone_dtoh(&steps)?, expected);
    println!("rustc: ok");
    Ok(())
}
