"""Does a little work with the framework that its argument names, and prints the result."""

import sys


def run_torch() -> object:
    """cuBLAS, cuDNN, PyTorch's own kernels, and a captured graph."""
    import torch

    square = torch.arange(64.0, device="cuda").reshape(8, 8)
    image = square.reshape(1, 1, 8, 8)
    total = (square @ square).sum() + torch.conv2d(image, image[..., :3, :3]).sum()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        total += 1
    graph.replay()
    return total.item()


def run_cupy() -> object:
    """NVRTC, and CUB through a static runtime."""
    import cupy

    return int(cupy.sort(cupy.arange(1000)[::-1] * 3).cumsum()[-1])


def run_triton() -> object:
    """A cubin, and a launcher that is linked against the driver."""
    import torch
    import triton
    import triton.language as tl

    globals()["tl"] = tl

    @triton.jit
    def double(pointer):  # type: ignore[no-untyped-def]
        places = pointer + tl.arange(0, 64)
        tl.store(places, tl.load(places) * 2)

    values = torch.arange(64, device="cuda")
    double[(1,)](values)
    return values.sum().item()


def run_numba() -> object:
    """nvJitLink, and the driver through cuda-bindings."""
    import numpy

    # numba-cuda 0.30 uses a name that numpy 2.5 dropped.
    vars(numpy).setdefault("row_stack", numpy.vstack)
    import numba.cuda

    @numba.cuda.jit
    def double(values):  # type: ignore[no-untyped-def]
        values[numba.cuda.threadIdx.x] *= 2

    values = numba.cuda.to_device(numpy.arange(64))
    double[1, 64](values)
    return values.copy_to_host().sum()


def run_jax() -> object:
    """XLA, which opens every library by hand."""
    import jax.numpy

    return float(jax.numpy.arange(64.0).sum()), jax.default_backend()


print(globals()[f"run_{sys.argv[1]}"]())
