"""cuBLAS."""

from itertools import product
from typing import Any

import numpy as np

from harness import (
    LEFT,
    LOWER,
    RIGHT,
    UPPER,
    H,
    Library,
    N,
    T,
    at,
    close,
    code,
    managed,
    matrix,
    mirrored,
    noise,
    op,
    padded,
    real,
    run,
    triangle,
    wide,
    zeros,
)

blas = Library("libcublas.so.13", "cublas")
INVALID_VALUE, NOT_SUPPORTED = 7, 15


def vector(dtype: Any, length: int, step: int) -> tuple[np.ndarray, tuple[np.ndarray, int]]:
    """Its elements, and its two arguments."""
    whole = managed(noise(dtype, (length - 1) * abs(step) + 1))
    return whole[::step], (whole, step)


def factors(dtype: Any) -> tuple[Any, Any]:
    return tuple(noise(dtype, 2))


def test_vectors(letter: str, dtype: Any) -> None:
    mixed = {"C": "Sc", "Z": "Dz"}.get(letter, letter)
    for n, step in product([1, 37, 300_001], [1, -2]):
        (x, xs), (y, ys), (alpha, _) = vector(dtype, n, 3), vector(dtype, n, step), factors(dtype)
        expected = alpha * wide(x) + y
        blas(f"{letter}axpy", n, alpha, *xs, *ys)
        close(y, expected)
        out, size, index = np.zeros(1, dtype), np.zeros(1, real(dtype)), np.zeros(1, np.int64)
        blas(f"{letter}dot{'c' * (letter in 'CZ')}", n, *xs, *ys, out)
        close(out, np.vdot(wide(x), y))
        blas(f"{mixed}nrm2", n, *xs, size)
        close(size, np.linalg.norm(wide(x)))
        blas(f"{mixed}asum", n, *xs, size)
        sizes = abs(x.real) + abs(x.imag)
        close(size, wide(sizes).sum())
        for name, find in [("amax", np.argmax), ("amin", np.argmin)]:
            blas(f"I{letter.lower()}{name}_v2_64", n, *xs, index)
            assert index[0] == find(sizes) + 1
        old_x, old_y, cos = wide(x), wide(y), real(dtype)(0.6)
        blas(f"{letter}rot", n, *xs, *ys, cos, alpha)
        close(x, cos * old_x + alpha * old_y)
        close(y, cos * old_y - np.conj(alpha) * old_x)
        old_x, old_y = wide(x), wide(y)
        blas(f"{letter}swap", n, *xs, *ys)
        blas(f"{letter}scal", n, alpha, *xs)
        close(x, alpha * old_y)
        close(y, old_x, 0)
        blas(f"{letter}copy", n, *xs, *ys)
        close(y, x, 0)


def test_rotations(letter: str, dtype: Any) -> None:
    a, b = noise(dtype, 2, 1)
    r, z, cos, sin = a.copy(), b.copy(), np.zeros(1, real(dtype)), np.zeros(1, dtype)
    blas(f"{letter}rotg", r, z, cos, sin)
    close(r, cos * a + sin * b)
    close(cos * b - sin.conj() * a, 0)
    for weights in [(2, 3), (3, 0.1), (1e-9, 1e9)] if letter in "SD" else []:
        d1, d2, x, y = np.array([*weights, 0.5, 0.7], dtype)[:, None]
        first, second, before = managed(x), managed(y), d1 * x * x + d2 * y * y
        parameters = np.zeros(5, dtype)
        blas(f"{letter}rotmg", d1, d2, x, y, parameters)
        blas(f"{letter}rotm", 1, first, 1, second, 1, parameters)
        close(first, x)
        close(second, 0)
        close(d1 * x * x, before)


def test_gemv(letter: str, dtype: Any) -> None:
    for (m, n), how, step in product([(1, 9), (33, 17), (1100, 900)], [N, T, H], [1, -2]):
        a, (alpha, beta) = matrix(dtype, m, n), factors(dtype)
        rows, cols = op(a, how).shape
        (x, xs), (y, ys) = vector(dtype, cols, step), vector(dtype, rows, step)
        expected = alpha * op(wide(a), how) @ x + beta * y
        blas(f"{letter}gemv", how, m, n, alpha, *at(a), *xs, beta, *ys)
        close(y, expected)


def band(a: np.ndarray, below: int, above: int) -> np.ndarray:
    stored = np.full((below + above + 1, a.shape[1]), np.nan, a.dtype)
    for row, col in np.ndindex(a.shape):
        if -above <= row - col <= below:
            stored[above + row - col, col] = a[row, col]
    return padded(stored)


def storages(a: np.ndarray, fill: int) -> Any:
    """A triangle in full, as a band and packed: its letter, the part that it has, its arguments."""
    rows, cols = np.indices(a.shape)
    yield "", a, at(padded(a))
    yield "b", a * (abs(rows - cols) <= 2), (2, *at(band(a, *[(2, 0), (0, 2)][fill])))
    yield "p", a, (managed(a.T[(rows >= cols if fill == LOWER else rows <= cols).T]),)


def test_structured_matrices_by_vectors(letter: str, dtype: Any) -> None:
    n, (alpha, beta), how = 11, factors(dtype), H if letter in "CZ" else T
    a = noise(dtype, n, n) / 4 + np.eye(n, dtype=dtype)
    for fill in LOWER, UPPER:
        for kind, kept, arguments in storages(a, fill):
            (x, xs), (y, ys) = vector(dtype, n, -1), vector(dtype, n, 2)
            expected = alpha * mirrored(kept, fill, how) @ x + beta * y
            name = f"h{kind or 'e'}" if how == H else f"s{kind or 'y'}"
            width, stored = arguments[: kind == "b"], arguments[kind == "b" :]
            blas(f"{letter}{name}mv", fill, n, *width, alpha, *stored, *xs, beta, *ys)
            close(y, expected)
            for turn, unit in product([N, T, H], [0, 1]):
                old = wide(x)
                blas(f"{letter}t{kind or 'r'}mv", fill, turn, unit, n, *arguments, *xs)
                close(x, op(triangle(kept, fill, unit), turn) @ old)
                blas(f"{letter}t{kind or 'r'}sv", fill, turn, unit, n, *arguments, *xs)
                close(x, old)
        c, term = padded(a), alpha * np.outer(x, y.conj())
        blas(f"{letter}{'her2' if how == H else 'syr2'}", fill, n, alpha, *xs, *ys, *at(c))
        close(
            triangle(c, fill),
            triangle(mirrored(a, fill, how) + term + op(term, H), fill),
            dtype=dtype,
        )
    c = padded(a)
    blas(f"{letter}ger{'c' * (how == H)}", n, n, alpha, *xs, *ys, *at(c))
    close(c, a + term)
    expected = alpha * np.triu(np.tril(a, 3), -1).T @ x + beta * y
    blas(f"{letter}gbmv", T, n, n, 1, 3, alpha, *at(band(a, 1, 3)), *xs, beta, *ys)
    close(y, expected)


def test_gemm(letter: str, dtype: Any) -> None:
    small = product([(1, 1, 1), (5, 1, 7), (1, 6, 3), (17, 33, 9), (4, 4, 0)], [N, T, H], [N, T, H])
    large = [
        ((300, 270, 1100), N, N),
        ((3, 5, 70_000), T, N),
        ((700, 2, 900), H, T),
        ((130, 900, 70), N, H),
    ]
    for (m, n, k), first, second in [*small, *large]:
        a = matrix(dtype, *((k, m) if first else (m, k)))
        b = matrix(dtype, *((n, k) if second else (k, n)))
        c, (alpha, beta) = matrix(dtype, m, n), factors(dtype)
        term = alpha * op(wide(a), first) @ op(b, second)
        expected = term + beta * c
        blas(f"{letter}gemm", first, second, m, n, k, alpha, *at(a), *at(b), beta, *at(c))
        close(c, expected)
        c[...] = np.nan
        blas(f"{letter}gemm_v2_64", first, second, m, n, k, alpha, *at(a), *at(b), dtype(0), *at(c))
        close(c, term)


def test_batches_and_numbers_on_the_device(letter: str, dtype: Any) -> None:
    a, b, c = matrix(dtype, 20, 30, 50), matrix(dtype, 30, 9), matrix(dtype, 20, 9, 50)
    alpha, one = managed(noise(dtype, 1)), managed(np.ones(1, dtype))
    old, term = wide(c), alpha * np.einsum("ikb,kj->ijb", wide(a), b)
    blas("SetPointerMode", 1)
    strided = (*at(a), 23 * 30, *at(b), 0, one, *at(c), 23 * 9)
    blas(f"{letter}gemmStridedBatched", N, N, 20, 9, 30, alpha, *strided, 50)
    a_list, c_list = (list(np.moveaxis(it, 2, 0)) for it in (a, c))
    blas(
        f"{letter}gemmBatched",
        N,
        N,
        20,
        9,
        30,
        alpha,
        a_list,
        23,
        [b] * 50,
        33,
        one,
        c_list,
        23,
        50,
    )
    blas("SetPointerMode", 0)
    close(c, old + 2 * term)


def test_mixed_precisions() -> None:
    half, single, whole = np.float16, np.float32, np.int32
    kinds = [
        (half, half, 68, single),
        (half, single, 68, single),
        (half, half, 64, half),
        (np.int8, whole, 72, whole),
    ]
    for (given, result, compute, scale), (m, n, k), how in product(
        kinds, [(8, 4, 12), (900, 132, 800)], [N, T]
    ):
        shapes = [(k, m) if how else (m, k), (k, n), (m, n)]
        a, b, c = (noise(single, *it) * (100 if scale is whole else 1) for it in shapes)
        a, b, c = (
            padded(a.astype(given), 4),
            padded(b.astype(given), 4),
            padded(c.astype(result), 4),
        )
        expected = 2 * op(wide(a), how) @ wide(b) - wide(c)
        a_, b_, c_ = ((it, code(it.dtype), at(it)[1]) for it in (a, b, c))
        blas("GemmEx", how, N, m, n, k, scale(2), *a_, *b_, scale(-1), *c_, compute, -1)
        close(c, expected, 4 if result is half else 200)


def test_tf32_rounds_its_factors() -> None:
    a = managed(np.full((64, 64), 1 + 2**-12, np.float32))
    c, one, zero = zeros((64, 64), np.float32), np.float32(1), np.float32(0)
    for mode, expected in [(3, 64), (0, 64 + 2**-5)]:
        blas("SetMathMode", mode)
        blas("Sgemm", N, N, 64, 64, 64, one, *at(a), *at(a), zero, *at(c))
        close(c, expected, 8)


def test_symmetric_and_triangular_products(letter: str, dtype: Any) -> None:
    kinds = [("sy", T), ("he", H)][: 1 + (letter in "CZ")]
    for (m, n), fill, side in product([(5, 7), (260, 150)], [LOWER, UPPER], [LEFT, RIGHT]):
        size, (alpha, beta), b = (m, n)[side], factors(dtype), matrix(dtype, m, n)
        a = padded(noise(dtype, size, size) / size + np.eye(size, dtype=dtype))
        for name, how in kinds:
            c, full = matrix(dtype, m, n), mirrored(a, fill, how)
            expected = alpha * (b @ full if side else full @ b) + beta * c
            blas(f"{letter}{name}mm", side, fill, m, n, alpha, *at(a), *at(b), beta, *at(c))
            close(c, expected)
            c, scale = matrix(dtype, size, size), beta.real if how == H else beta
            square = op(wide(b), how) @ b if side else wide(b) @ op(b, how)
            expected = triangle(scale * (square + mirrored(c, fill, how)), fill)
            expected += triangle(c, 1 - fill, 1) - np.eye(size)
            blas(
                f"{letter}{name}rk",
                fill,
                how * side,
                size,
                (n, m)[side],
                scale,
                *at(b),
                scale,
                *at(c),
            )
            close(c, expected)
        for how, unit in product([N, T, H], [0, 1]):
            c, full = matrix(dtype, m, n), op(triangle(a, fill, unit), how)
            blas(f"{letter}trmm", side, fill, how, unit, m, n, alpha, *at(a), *at(b), *at(c))
            close(c, alpha * (b @ full if side else full @ b))
            blas(f"{letter}trsm", side, fill, how, unit, m, n, beta, *at(a), *at(c))
            close(c, alpha * beta * b)


def test_sums_and_scalings(letter: str, dtype: Any) -> None:
    for (m, n), how in product([(3, 5), (700, 450)], [N, T, H]):
        a, b, (alpha, beta) = (
            matrix(dtype, *((n, m) if how else (m, n))),
            matrix(dtype, m, n),
            factors(dtype),
        )
        expected = alpha * op(a, how) + beta * b
        blas(f"{letter}geam", how, N, m, n, alpha, *at(a), beta, *at(b), *at(b))
        close(b, expected)
        x, xs = vector(dtype, n, 2)
        blas(f"{letter}dgmm", RIGHT, m, n, *at(b), *xs, *at(b))
        close(b, expected * x)


def test_batched_factorisations(letter: str, dtype: Any) -> None:
    n, count, status = 12, 5, np.ones(1, np.int32)
    old = noise(dtype, count, n, n)
    old[3, :, 4] = 0
    a, inverse, b = (list(map(padded, old)) for _ in range(3))
    pivots, info = zeros(n * count, np.int32), zeros(count, np.int32)
    blas(f"{letter}getrfBatched", n, a, n + 3, pivots, info, count)
    assert list(info) == [0, 0, 0, 5, 0]
    blas(f"{letter}getriBatched", n, a, n + 3, pivots, inverse, n + 3, info, count)
    assert list(info) == [0, 0, 0, 5, 0]
    close(inverse[1], np.linalg.inv(wide(old[1])), 2000)
    blas(f"{letter}getrsBatched", N, n, n, a, n + 3, pivots, b, n + 3, status, 3)
    close(b[2], np.eye(n), 2000)
    tall, sides = [matrix(dtype, 9, 4) for _ in range(2)], [matrix(dtype, 9, 2) for _ in range(2)]
    expected = np.linalg.lstsq(wide(tall[1]), wide(sides[1]))[0]
    blas(f"{letter}gelsBatched", N, 9, 4, 2, tall, 12, sides, 12, status, info, 2)
    close(sides[1][:4], expected)
    assert status[0] == 0


def test_wrong_arguments() -> None:
    a, one = matrix(np.float32, 4, 4), np.float32(1)
    good = [N, N, 4, 4, 4, one, *at(a), *at(a), one, *at(matrix(np.float32, 4, 4))]
    for place, value in [(0, 9), (2, -1), (7, 3), (12, 0)]:
        assert blas.status("Sgemm", *good[:place], value, *good[place + 1 :]) == INVALID_VALUE
    assert blas.status("Sgemm", 0, *good, handle=False) == 1
    assert (
        blas.status("GemmEx", N, N, 2, 2, 2, one, a, 0, 4, a, 2, 4, one, a, 0, 4, 68, -1)
        == NOT_SUPPORTED
    )


def test_xt_takes_operands_in_either_memory(letter: str, dtype: Any) -> None:
    xt = Library("libcublas.so.13", "cublasXt")
    a, b, c = (
        np.asfortranarray(noise(dtype, 30, 20)),
        matrix(dtype, 20, 9),
        np.zeros((9, 30), dtype).T,
    )
    xt("DeviceSelect", 1, np.int32([0]))
    xt(f"{letter}gemm", N, N, 30, 9, 20, dtype(1), *at(a), *at(b), dtype(0), *at(c))
    close(c, wide(a) @ b)


run(globals())
