"""A templated kernel, compiled to a cubin and launched by cuda.core."""

import numpy as np
from cuda.core import (
    Device,
    LaunchConfig,
    LegacyPinnedMemoryResource,
    Program,
    ProgramOptions,
    launch,
)

SOURCE = """
template <typename T> __global__ void smooth(const T *in, T *out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n - 2)
        out[i] = (in[i] + in[i + 1] + in[i + 2]) / 3;
}
"""


def main() -> None:
    device = Device()
    device.set_current()
    stream = device.create_stream()
    program = Program(SOURCE, "c++", ProgramOptions(arch=f"sm_{device.arch}"))
    cubin = program.compile("cubin", name_expressions=["smooth<double>"])

    n = 10_000
    buffers = [LegacyPinnedMemoryResource().allocate(8 * size) for size in (n, n - 2)]
    signal, smoothed = (np.from_dlpack(buffer).view(np.float64) for buffer in buffers)
    signal[:] = np.random.default_rng(0).random(n)
    config = LaunchConfig(grid=n // 256 + 1, block=256)
    launch(stream, config, cubin.get_kernel("smooth<double>"), *buffers, np.int32(n))
    stream.sync()

    np.testing.assert_array_equal(smoothed, (signal[:-2] + signal[1:-1] + signal[2:]) / 3)
    print("cuda_core: ok")


if __name__ == "__main__":
    main()
