"""cuSPARSE's generic API."""

import ctypes
from itertools import product
from typing import Any

import numpy as np

from harness import (
    LOWER,
    UPPER,
    H,
    Library,
    N,
    T,
    at,
    close,
    code,
    convert,
    driver,
    managed,
    matrix,
    noise,
    op,
    random,
    run,
    triangle,
    wide,
    zeros,
)

sparse = Library("libcusparse.so.12", "cusparse")
FORMATS = [("Csr", np.int32, 0), ("Csr", np.int64, 1), ("Csc", np.int32, 1), ("Coo", np.int32, 0)]
OPS = [N, T, H]


def scattered(dtype: Any, rows: int, cols: int, share: float = 0.2) -> np.ndarray:
    return noise(dtype, rows, cols) * (random.random((rows, cols)) < share)


def describe(
    a: np.ndarray, kind: str = "Csr", index: Any = np.int32, base: int = 0
) -> tuple[int, np.ndarray]:
    """A descriptor, and the values."""
    stored = a.T if kind == "Csc" else a
    major, minor = np.nonzero(stored)
    values, types = managed(stored[major, minor]), [np.dtype(index).itemsize // 4 + 1]
    if kind != "Coo":
        major, types = np.searchsorted(major, np.arange(len(stored) + 1)), types * 2
    arrays = [managed(index(it + base)) for it in (major, minor)]
    return sparse.new(
        f"Create{kind}", *a.shape, len(values), *arrays, values, *types, base, code(a.dtype)
    ), values


def dense(a: np.ndarray) -> int:
    if a.ndim == 1:
        return sparse.new("CreateDnVec", len(a), a, code(a.dtype))
    order = 1 + (a.strides[0] > a.strides[1])
    return sparse.new(
        "CreateDnMat", *a.shape, at(a if order == 1 else a.T)[1], a, code(a.dtype), order
    )


def buffer(name: str, *arguments: Any) -> np.ndarray:
    return sparse.room(f"{name}_bufferSize", *arguments)


def call(name: str, *arguments: Any) -> None:
    sparse(name, *arguments, buffer(name, *arguments))


def expand(descriptor: int, like: np.ndarray, dtype: Any) -> np.ndarray:
    out = matrix(dtype, *like.shape)
    call("SparseToDense", descriptor, dense(out), 0)
    return out


def test_products_with_dense_operands(letter: str, dtype: Any) -> None:
    for shape, form, how in product([(9, 14), (1300, 800)], FORMATS, OPS[: 2 + (letter in "CZ")]):
        a, (alpha, beta) = scattered(dtype, *shape), noise(dtype, 2)
        (rows, cols), (descriptor, _) = op(a, how).shape, describe(a, *form)
        x, y = managed(noise(dtype, cols)), managed(noise(dtype, rows))
        expected = alpha * op(wide(a), how) @ x + beta * y
        call("SpMV", how, alpha, descriptor, dense(x), beta, dense(y), code(dtype), 0)
        close(y, expected)
        by_columns = matrix(dtype, cols, 11), matrix(dtype, rows, 11)
        for b, c in by_columns, (matrix(dtype, 11, cols).T, matrix(dtype, 11, rows).T):
            expected = alpha * op(wide(a), how) @ b + beta * c
            call("SpMM", how, N, alpha, descriptor, dense(b), beta, dense(c), code(dtype), 0)
            close(c, expected)


def test_sampled_product(_: str, dtype: Any) -> None:
    a, b, c = matrix(dtype, 90, 40), matrix(dtype, 120, 40), scattered(dtype, 90, 120)
    (descriptor, values), (alpha, beta) = describe(c), noise(dtype, 2)
    call("SDDMM", N, T, alpha, dense(a), dense(b), beta, descriptor, code(dtype), 0)
    close(values, (alpha * wide(a) @ b.T + beta * c)[c != 0])


def allocate(descriptor: int, offsets: np.ndarray, dtype: Any) -> None:
    sizes = np.zeros((3, 1), np.int64)
    sparse("SpMatGetSize", descriptor, *sizes, handle=False)
    arrays = zeros(sizes[2, 0], np.int32), zeros(sizes[2, 0], dtype)
    sparse("CsrSetPointers", descriptor, offsets, *arrays, handle=False)


def empty(dtype: Any, rows: int, cols: int) -> tuple[int, np.ndarray]:
    offsets = zeros(rows + 1, np.int32)
    return sparse.new("CreateCsr", rows, cols, 0, offsets, 0, 0, 2, 2, 0, code(dtype)), offsets


def test_product_of_sparse_matrices(_: str, dtype: Any) -> None:
    for n in 10, 700:
        a, b, (c, offsets) = (
            scattered(dtype, n, n + 5, 0.05),
            scattered(dtype, n + 5, n, 0.05),
            empty(dtype, n, n),
        )
        arguments = (
            N,
            N,
            dtype(2),
            describe(a)[0],
            describe(b)[0],
            dtype(0),
            c,
            code(dtype),
            0,
            sparse.new("SpGEMM_createDescr"),
        )
        for step in "workEstimation", "compute":
            size = np.zeros(1, np.int64)
            sparse(f"SpGEMM_{step}", *arguments, size, 0)
            sparse(f"SpGEMM_{step}", *arguments, size, zeros(size[0], np.uint8))
        allocate(c, offsets, dtype)
        sparse("SpGEMM_copy", *arguments)
        close(expand(c, a @ b, dtype), 2 * wide(a) @ b)


def test_product_with_a_kept_pattern(_: str, dtype: Any) -> None:
    a, (c, offsets) = scattered(dtype, 40, 40), empty(dtype, 40, 40)
    (factor, values), last = describe(a), (0, sparse.new("SpGEMM_createDescr"))
    for step, buffers in ("workEstimation", 1), ("nnz", 3), ("copy", 1):
        if step == "copy":
            allocate(c, offsets, dtype)
        sizes = np.zeros((buffers, 1), np.int64)
        for asks in True, False:
            rooms = [it for size in sizes for it in (size, 0 if asks else zeros(size, np.uint8))]
            sparse(f"SpGEMMreuse_{step}", N, N, factor, factor, c, *last, *rooms)
    for scale in 1, 4:
        arguments = N, N, dtype(1), factor, factor, dtype(0), c, code(dtype), *last
        sparse("SpGEMMreuse_compute", *arguments)
        close(expand(c, a, dtype), scale * wide(a) @ a)
        values *= 2


def test_padded_formats(letter: str, dtype: Any) -> None:
    """Slices of two rows, and blocks of two by two. A column of -1 is padding."""
    values, b, kinds = managed(noise(dtype, 8)), matrix(dtype, 4, 1), (0, code(dtype))
    sliced, blocked = np.zeros((2, 4, 4), dtype)
    sliced[[0, 1, 0, 2, 3], [0, 1, 3, 2, 0]] = values[[0, 1, 2, 4, 5]]
    blocked[:2, 2:], blocked[2:, :2] = values.reshape(2, 2, 2)
    offsets, columns, blocks = (
        managed(np.int32(it)) for it in ([0, 4, 6], [0, 1, 3, -1, 2, 0], [1, 0])
    )
    x, y, c, ends = b[:, 0], zeros(4, dtype), zeros((4, 1), dtype), (code(dtype), 0)
    a = sparse.new("CreateSlicedEll", 4, 4, 5, 6, 2, offsets, columns, values, 2, 2, *kinds)
    call("SpMV", N, dtype(1), a, dense(x), dtype(0), dense(y), *ends)
    close(y, wide(sliced) @ x)
    a = sparse.new("CreateBlockedEll", 4, 4, 2, 2, blocks, values, 2, *kinds)
    arguments = N, N, dtype(1), a, dense(b), dtype(0), dense(c), *ends
    if letter in "CZ":
        assert sparse.status("SpMM", *arguments, zeros(1024, np.uint8)) == 10
        return
    call("SpMM", *arguments)
    close(c, wide(blocked) @ b, 1e4)
    # That is by tensor cores, in TF32.
    assert letter == "D" or abs(c - wide(blocked) @ b).max() > 1e-5


def test_triangular_solves(letter: str, dtype: Any) -> None:
    a = scattered(dtype, 30, 30) / 4 + 2 * np.eye(30, dtype=dtype)
    for fill, unit, how, name in product(
        [LOWER, UPPER], [0, 1], OPS[: 2 + (letter in "CZ")], ["SpSV", "SpSM"]
    ):
        descriptor, shape = (
            describe(triangle(a, fill).astype(dtype))[0],
            (30, 4)[: 1 + (name == "SpSM")],
        )
        for attribute, value in enumerate([fill, unit]):
            sparse("SpMatSetAttribute", descriptor, attribute, np.int32(value), 4, handle=False)
        b, x = managed(noise(dtype, *shape)), zeros(shape, dtype)
        arguments = (
            *(how, N)[: len(shape)],
            dtype(3),
            descriptor,
            dense(b),
            dense(x),
            code(dtype),
            0,
            sparse.new(f"{name}_createDescr"),
        )
        sparse(f"{name}_analysis", *arguments, buffer(name, *arguments))
        sparse(f"{name}_solve", *arguments)
        close(x, np.linalg.solve(op(triangle(a, fill, unit), how), 3 * b))


def test_conversions(_: str, dtype: Any) -> None:
    a = managed(scattered(dtype, 13, 8))
    for form in FORMATS:
        close(expand(describe(a, *form)[0], a, dtype), a, 0)
    descriptor, offsets = empty(dtype, 13, 8)
    room = buffer("DenseToSparse", dense(a), descriptor, 0)
    sparse("DenseToSparse_analysis", dense(a), descriptor, 0, room)
    allocate(descriptor, offsets, dtype)
    sparse("DenseToSparse_convert", dense(a), descriptor, 0, room)
    close(expand(descriptor, a, dtype), a, 0)


def test_a_result_on_the_host_can_be_captured() -> None:
    stream, graph, instance, result = *(ctypes.c_void_p() for _ in range(3)), np.zeros(1)
    x = sparse.new("CreateSpVec", 4, 1, managed(np.int32([2])), managed([3.0]), 2, 0, 1)
    own, y = Library("libcusparse.so.12", "cusparse"), dense(managed(np.arange(4.0)))
    arguments = [convert(it) for it in (*own.handle, N, x, y, result, 1, zeros(1024, np.uint8))]
    driver.cuStreamCreate(ctypes.byref(stream), 1)
    own("SetStream", stream)
    driver.cuStreamBeginCapture_v2(stream, 0)
    assert own.library.cusparseSpVV(*arguments) == 0
    assert driver.cuStreamEndCapture(stream, ctypes.byref(graph)) == 0 and result[0] == 0
    driver.cuGraphInstantiateWithFlags(ctypes.byref(instance), graph, convert(0))
    driver.cuGraphLaunch(instance, stream)
    assert driver.cuStreamSynchronize(stream) == 0 and result[0] == 6


def test_shapes_that_do_not_agree() -> None:
    a, x, one = describe(scattered(np.float32, 4, 5))[0], dense(zeros(4, np.float32)), np.float32(1)
    assert sparse.status("SpMV", N, one, a, x, one, x, 0, 0, zeros(1024, np.uint8)) == 3


run(globals())
