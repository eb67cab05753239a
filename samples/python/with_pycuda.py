"""A kernel that PyCUDA compiles with nvcc, and one of its own reductions."""

import numpy as np
import pycuda.autoinit  # noqa: F401 (importing it makes the context)
from pycuda import gpuarray
from pycuda.compiler import SourceModule

SOURCE = """
__global__ void reverse_blocks(int *data) {
    __shared__ int tile[128];
    int *block = data + blockIdx.x * 128;
    tile[threadIdx.x] = block[threadIdx.x];
    __syncthreads();
    block[threadIdx.x] = tile[127 - threadIdx.x];
}
"""


def main() -> None:
    host = np.random.default_rng(0).integers(0, 1000, (50, 128), np.int32)
    device = gpuarray.to_gpu(host)
    SourceModule(SOURCE).get_function("reverse_blocks")(device, grid=(50, 1), block=(128, 1, 1))
    np.testing.assert_array_equal(device.get(), host[:, ::-1])
    np.testing.assert_equal(gpuarray.sum(device).get(), host.sum())
    print("pycuda: ok")


if __name__ == "__main__":
    main()
