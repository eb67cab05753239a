"""Five Triton kernels, from a vector add to fused attention, checked against numpy."""

from typing import Any

import numpy as np
import triton
import triton.language as tl
from cuda.bindings import driver

rng = np.random.default_rng(0)


def check(returned: tuple[Any, ...]) -> Any:
    """Unpacks what a driver call returns."""
    status, *values = returned
    if status != driver.CUresult.CUDA_SUCCESS:
        raise RuntimeError(status)
    return values[0] if values else None


class Tensor:
    """A copy of an array on the device. Triton needs only `dtype` and `data_ptr`, and no torch."""

    def __init__(self, array: np.ndarray) -> None:
        self.array, self.dtype = array, array.dtype
        self.pointer = check(driver.cuMemAlloc(array.nbytes))
        check(driver.cuMemcpyHtoD(self.pointer, array, array.nbytes))

    def data_ptr(self) -> int:
        return int(self.pointer)

    def get(self) -> np.ndarray:
        result = np.empty_like(self.array)
        check(driver.cuMemcpyDtoH(result, self.pointer, result.nbytes))
        return result


@triton.jit
def add(a, b, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(a + i, i < n) + tl.load(b + i, i < n), i < n)


@triton.jit
def softmax(x, out, n, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    i = tl.program_id(0) * n + column
    row = tl.load(x + i, column < n, other=-float("inf"))
    weights = tl.exp(row - tl.max(row))
    tl.store(out + i, weights / tl.sum(weights), column < n)


@triton.jit
def layer_norm(x, out, n, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    i = tl.program_id(0) * n + column
    row = tl.load(x + i, column < n, other=0.0)
    centred = tl.where(column < n, row - tl.sum(row) / n, 0.0)
    tl.store(out + i, centred * tl.rsqrt(tl.sum(centred * centred) / n + 1e-5), column < n)


@triton.jit
def matmul(a, b, out, n, TILE: tl.constexpr):
    step = tl.arange(0, TILE)
    rows = (tl.program_id(0) * TILE + step)[:, None]
    columns = (tl.program_id(1) * TILE + step)[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for k in range(0, n, TILE):
        a_tile = tl.load(a + rows * n + (k + step)[None, :])
        b_tile = tl.load(b + (k + step)[:, None] * n + columns)
        total = tl.dot(a_tile, b_tile, total)
    tl.store(out + rows * n + columns, total)


@triton.jit
def attention(q, k, v, out, n, scale, TILE: tl.constexpr, DEPTH: tl.constexpr):
    """softmax(scale q k') v, by a running maximum and sum, so that no score is ever stored."""
    tile = tl.arange(0, TILE)[:, None] * DEPTH + tl.arange(0, DEPTH)[None, :]
    own = tl.program_id(0) * TILE * DEPTH + tile
    queries = tl.load(q + own)
    peak = tl.full((TILE,), -float("inf"), tl.float32)
    mass = tl.zeros((TILE,), tl.float32)
    total = tl.zeros((TILE, DEPTH), tl.float32)
    for start in range(0, n, TILE):
        scores = tl.dot(queries, tl.trans(tl.load(k + start * DEPTH + tile))) * scale
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights, decay = tl.exp(scores - new_peak[:, None]), tl.exp(peak - new_peak)
        values = tl.load(v + start * DEPTH + tile)
        total = tl.dot(weights.to(tl.float16), values, total * decay[:, None])
        peak, mass = new_peak, mass * decay + tl.sum(weights, 1)
    tl.store(out + own, total / mass[:, None])


def compare(
    kernel: Any,
    grid: tuple[int, ...],
    inputs: list[np.ndarray],
    scalars: list[Any],
    expected: np.ndarray,
    tolerance: float,
) -> None:
    out = Tensor(np.zeros(expected.shape, np.float32))
    kernel[grid](*map(Tensor, inputs), out, *scalars)
    np.testing.assert_allclose(out.get(), expected, atol=tolerance, err_msg=kernel.__name__)


def numpy_softmax(x: np.ndarray) -> np.ndarray:
    weights = np.exp(x - x.max(1, keepdims=True))
    return np.asarray(weights / weights.sum(1, keepdims=True))


def main() -> None:
    check(driver.cuInit(0))
    check(driver.cuCtxSetCurrent(check(driver.cuDevicePrimaryCtxRetain(0))))

    x, y = rng.standard_normal((2, 40, 300), np.float32)
    compare(add, (triton.cdiv(x.size, 1024),), [x, y], [x.size, 1024], x + y, 0)
    compare(softmax, (40,), [x], [300, 512], numpy_softmax(x), 1e-6)
    normal = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
    compare(layer_norm, (40,), [x], [300, 512], normal, 1e-5)

    a, b = rng.standard_normal((2, 128, 128)).astype(np.float16)
    compare(matmul, (4, 4), [a, b], [128, 32], a.astype(float) @ b, 1e-3)
    q, k, v = rng.standard_normal((3, 128, 32)).astype(np.float16)
    attended = numpy_softmax(0.2 * q.astype(float) @ k.T) @ v
    compare(attention, (4,), [q, k, v], [128, 0.2, 32, 32], attended, 2e-3)
    print("triton: ok")


if __name__ == "__main__":
    main()
