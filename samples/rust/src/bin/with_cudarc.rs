//! Compiles CUDA C++ with NVRTC, and launches it through cudarc.

use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};

const SOURCE: &str = r#"
extern "C" __global__ void hypotenuse(const float *a, const float *b, float *c, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        c[i] = sqrtf(fmaf(a[i], a[i], b[i] * b[i]));
}"#;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let context = CudaContext::new(0)?;
    let stream = context.default_stream();
    let module = context.load_module(cudarc::nvrtc::compile_ptx(SOURCE)?)?;
    let kernel = module.load_function("hypotenuse")?;

    let n = 5000u32;
    let (a, b): (Vec<f32>, Vec<f32>) = (0..n).map(|i| (i as f32, 0.3 * (n - i) as f32)).unzip();
    let (device_a, device_b) = (stream.clone_htod(&a)?, stream.clone_htod(&b)?);
    let mut device_c = stream.alloc_zeros::<f32>(a.len())?;
    let mut launch = stream.launch_builder(&kernel);
    launch.arg(&device_a).arg(&device_b).arg(&mut device_c).arg(&n);
    // SAFETY: the arguments match the kernel's parameters, and each array has `n` elements.
    unsafe { launch.launch(LaunchConfig::for_num_elems(n)) }?;

    let expected: Vec<_> = a.iter().zip(&b).map(|(a, b)| a.mul_add(*a, b * b).sqrt()).collect();
    assert_eq!(stream.clone_dtoh(&device_c)?, expected);
    println!("cudarc: ok");
    Ok(())
}
