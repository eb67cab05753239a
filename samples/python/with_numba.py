"""A tiled matrix product in numba-cuda. Usage: with_numba.py [SIZE]"""

import sys
import time

import numpy as np
from numba import cuda, float32

TILE = 16


@cuda.jit
def multiply(a, b, product):
    a_tile = cuda.shared.array((TILE, TILE), float32)
    b_tile = cuda.shared.array((TILE, TILE), float32)
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    column, row = cuda.grid(2)
    total = float32(0)
    for base in range(0, a.shape[1], TILE):
        a_tile[y, x] = a[row, base + x]
        b_tile[y, x] = b[base + y, column]
        cuda.syncthreads()
        for k in range(TILE):
            total += a_tile[y, k] * b_tile[k, x]
        cuda.syncthreads()
    product[row, column] = total


def main() -> None:
    tiles = int(sys.argv[1]) // TILE if len(sys.argv) > 1 else 16
    n = tiles * TILE
    a, b = np.random.default_rng(0).random((2, n, n), np.float32)
    arrays = cuda.to_device(a), cuda.to_device(b), cuda.device_array((n, n), np.float32)
    for launch in ("first", "second"):
        start = time.perf_counter()
        multiply[(tiles, tiles), (TILE, TILE)](*arrays)
        cuda.synchronize()
        print(f"{n} x {n}, {launch} launch: {(time.perf_counter() - start) * 1e3:.2f} ms")
    np.testing.assert_allclose(arrays[2].copy_to_host(), a @ b, rtol=1e-5)
    print("numba: ok")


if __name__ == "__main__":
    main()
