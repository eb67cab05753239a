"""cuBLASLt."""

from itertools import product
from typing import Any

import numpy as np

from harness import (
    Library,
    N,
    T,
    at,
    close,
    code,
    is_gpu,
    managed,
    matrix,
    noise,
    op,
    run,
    wide,
    zeros,
)

lt = Library("libcublasLt.so.13", "cublasLt")
OP_A, EPILOGUE, BIAS, AUX, AUX_LEADING, POINTER_MODE = 3, 7, 8, 11, 12, 2
ROOM = 1 << 22


def set_attributes(kind: str, descriptor: int, attributes: dict[int, Any]) -> int:
    for number, value in attributes.items():
        value = np.int64(value.ctypes.data) if isinstance(value, np.ndarray) else value
        value = np.int32(value) if isinstance(value, int) else value
        lt(f"{kind}SetAttribute", descriptor, number, value, value.nbytes, handle=False)
    return descriptor


def layout(a: np.ndarray) -> int:
    is_row_major = a.strides[0] > a.strides[1]
    made = lt.new("MatrixLayoutCreate", code(a.dtype), *a.shape, at(a.T if is_row_major else a)[1])
    return set_attributes("MatrixLayout", made, {1: int(is_row_major)})


def matmul(attributes: dict[int, Any], alpha: Any, beta: Any, *matrices: np.ndarray) -> None:
    operation = set_attributes("MatmulDesc", lt.new("MatmulDescCreate", 68, 0), attributes)
    layouts, best, count = (
        list(map(layout, matrices)),
        np.zeros(12, np.int64),
        np.zeros(1, np.int32),
    )
    lt(
        "MatmulAlgoGetHeuristic",
        operation,
        *layouts,
        set_attributes("MatmulPreference", lt.new("MatmulPreferenceCreate"), {1: np.int64(ROOM)}),
        1,
        best,
        count,
    )
    assert count[0] == 1
    a, b, c, d = zip(matrices, layouts, strict=True)
    lt("Matmul", operation, alpha, *a, *b, beta, *c, *d, best, zeros(ROOM, np.uint8), ROOM, 0)


def gelu(x: np.ndarray) -> np.ndarray:
    return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


def test_epilogues() -> None:
    activations = {4: lambda x: x, 6: lambda x: np.maximum(x, 0), 36: gelu, 164: gelu}
    sizes = [(8, 16, 24), (808, 136, 520)]
    for dtype, (m, n, k), epilogue in product([np.float32, np.float16], sizes, activations):
        a, b, c, d = (managed(noise(dtype, *it)) for it in [(k, m), (k, n), (m, n), (m, n)])
        bias, aux = managed(noise(dtype, m)), zeros((m, n), dtype)
        attributes = {OP_A: T, EPILOGUE: epilogue, BIAS: bias}
        attributes |= {AUX: aux, AUX_LEADING: np.int64(m)} if epilogue == 164 else {}
        matmul(attributes, np.float32(0.5), np.float32(2), a, b, c, d)
        before, ulps = wide(a).T @ b / 2 + 2 * c + bias[:, None], 2 if dtype is np.float16 else 200
        close(d, activations[epilogue](before), ulps)
        close(aux, before * (epilogue == 164), ulps)


def test_a_mask_and_the_gradient_of_a_bias() -> None:
    a, b, d = (managed(noise(np.float32, 32, 32)) for _ in range(3))
    mask, gradient, one, zero = (
        zeros((16, 32), np.uint8),
        zeros(32, np.float32),
        *np.float32([1, 0]),
    )
    attributes = {AUX: mask, AUX_LEADING: np.int64(128)}
    matmul({**attributes, EPILOGUE: 130}, one, zero, a, b, d, d)
    expected = (wide(b) @ a) * (d > 0)
    matmul({**attributes, EPILOGUE: 152, BIAS: gradient}, one, zero, b, a, d, d)
    close(d, expected)
    close(gradient, expected.sum(1))


def test_row_major_matrices() -> None:
    a, b, d = (matrix(np.float32, *it).T for it in [(6, 5), (7, 6), (7, 5)])
    matmul({}, np.float32(1), np.float32(0), a, b, d, d)
    close(d, wide(a) @ b)


def test_a_factor_for_each_row() -> None:
    # cuBLASLt 13.1 has no kernel for this on an H100.
    if is_gpu:
        return
    a, b, d = (managed(noise(np.float32, *it)) for it in [(16, 8), (8, 24), (16, 24)])
    alpha = managed(noise(np.float32, 16))
    matmul({POINTER_MODE: 3}, alpha, 0, a, b, d, d)
    close(d, alpha[:, None] * (wide(a) @ b))


def test_transform() -> None:
    for how in N, T:
        a, b, c = (matrix(np.float32, 6, 6) for _ in range(3))
        made = set_attributes(
            "MatrixTransformDesc", lt.new("MatrixTransformDescCreate", 0), {2: how}
        )
        terms = (np.float32(2), a, layout(a), np.float32(3), b, layout(b))
        lt("MatrixTransform", made, *terms, c, layout(c.T), 0)
        close(c.T, 2 * op(a, how) + 3 * b)


run(globals())
