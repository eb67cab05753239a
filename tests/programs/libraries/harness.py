"""Calls NVIDIA's libraries, or their stand-ins, on managed memory, to compare them with NumPy.

A file of cases ends with `run(globals())`. That prints a digest of all results, which must not
depend on the number of workers.
"""

import ctypes
import hashlib
import sys
from typing import Any

import numpy as np

TYPES = {"S": np.float32, "D": np.float64, "C": np.complex64, "Z": np.complex128}
CODES = {"f4": 0, "f8": 1, "f2": 2, "i1": 3, "c8": 4, "c16": 5, "i4": 10}
N, T, H = range(3)
LOWER, UPPER = LEFT, RIGHT = range(2)
# What lies between the columns of a matrix.
GAP = 77

driver = ctypes.CDLL("libcuda.so.1")
random = np.random.default_rng(17)
digest = hashlib.sha256()
blocks: list[int] = []
gaps: list[np.ndarray] = []


def convert(argument: Any) -> Any:
    """An array is passed by address, a list as an array of addresses, and a NumPy number by an
    address on the host."""
    if isinstance(argument, list):
        argument = managed(np.array([it.ctypes.data for it in argument], np.uint64))
    if isinstance(argument, np.generic):
        return ctypes.create_string_buffer(argument.tobytes())
    if isinstance(argument, np.ndarray):
        return ctypes.c_void_p(argument.ctypes.data)
    return ctypes.c_int64(argument) if isinstance(argument, int) else argument


class Library:
    def __init__(self, soname: str, prefix: str, has_handle: bool = True) -> None:
        self.library, self.prefix, self.handle = ctypes.CDLL(soname), prefix, ()
        if has_handle:
            self.handle = (self.new("Create_v2" if prefix == "cublas" else "Create"),)

    def status(self, name: str, *arguments: Any, handle: bool = True) -> int:
        function = getattr(self.library, f"{self.prefix}{name}_v2", None)
        function = function or getattr(self.library, self.prefix + name)
        status = function(*map(convert, (*self.handle[: int(handle)], *arguments)))
        assert driver.cuCtxSynchronize() == 0, name
        return status

    def __call__(self, name: str, *arguments: Any, handle: bool = True) -> None:
        status = self.status(name, *arguments, handle=handle)
        assert status == 0, f"{name} gave {status}"

    def room(self, name: str, *arguments: Any) -> np.ndarray:
        """A buffer of the size that a query gives."""
        size = np.zeros(1, np.int64)
        self(name, *arguments, size)
        return zeros(size[0], np.uint8)

    def new(self, name: str, *arguments: Any) -> int:
        out = np.zeros(1, np.int64)
        self(name, out, *arguments, handle=False)
        return int(out[0])


def managed(array: Any) -> np.ndarray:
    """A column-major copy."""
    array, address = np.asarray(array), ctypes.c_uint64()
    size = ctypes.c_size_t(max(array.nbytes, 1))
    assert driver.cuMemAllocManaged(ctypes.byref(address), size, 1) == 0
    blocks.append(address.value)
    memory = (ctypes.c_char * array.nbytes).from_address(address.value)
    copy = np.ndarray(array.shape, array.dtype, memory, order="F")
    copy[...] = array
    return copy


def zeros(shape: Any, dtype: Any) -> np.ndarray:
    return managed(np.zeros(shape, dtype))


def noise(dtype: Any, *shape: int) -> np.ndarray:
    real, imaginary = random.uniform(-1, 1, (2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def padded(values: np.ndarray, gap: int = 3) -> np.ndarray:
    """A matrix with a gap after each column, which must stay as it is."""
    whole = managed(np.full((len(values) + gap, *values.shape[1:]), GAP, values.dtype))
    whole[: len(values)] = values
    gaps.append(whole[len(values) :])
    return whole[: len(values)]


def matrix(dtype: Any, *shape: int) -> np.ndarray:
    return padded(noise(dtype, *shape))


def at(a: np.ndarray) -> tuple[np.ndarray, int]:
    """A matrix and its leading dimension."""
    return a, a.strides[1] // a.itemsize


def code(dtype: Any) -> int:
    return CODES[np.dtype(dtype).str[1:]]


def real(dtype: Any) -> Any:
    return np.finfo(dtype).dtype.type


def wide(a: Any) -> np.ndarray:
    return np.array(a, np.result_type(a, np.float64))


def op(a: np.ndarray, how: int) -> np.ndarray:
    return (a, a.T, a.T.conj())[how]


def triangle(a: np.ndarray, fill: int, unit: int = 0) -> np.ndarray:
    part = np.triu(a, unit) if fill == UPPER else np.tril(a, -unit)
    return wide(part) + unit * np.eye(*a.shape)


def mirrored(a: np.ndarray, fill: int, how: int) -> np.ndarray:
    """The symmetric or Hermitian matrix that a triangle stands for."""
    half = triangle(a, fill)
    diagonal = np.diag(np.diag(half))
    return half - diagonal + op(half - diagonal, how) + (diagonal.real if how == H else diagonal)


def close(got: np.ndarray, expected: Any, ulps: float = 200, dtype: Any = None) -> None:
    digest.update(np.ascontiguousarray(got).tobytes() if dtype is None else b"")
    step = np.finfo(dtype or got.dtype).eps if got.dtype.kind in "fc" else 0
    limit = ulps * float(step) * max(1, np.abs(expected).max(initial=0))
    error = np.abs(wide(got) - expected).max(initial=0)
    assert error <= limit, f"off by {error}, where {limit} is allowed"


def record(*arrays: np.ndarray) -> None:
    for array in arrays:
        digest.update(np.ascontiguousarray(array).tobytes())


def run(names: dict[str, Any]) -> None:
    """Runs each `test_` function, or those that are named; for each type if it takes one."""
    for name, test in names.items():
        if name.startswith("test_") and name in (sys.argv[1:] or [name]):
            for letter_and_type in TYPES.items() if test.__code__.co_argcount else [()]:
                test(*letter_and_type)
                assert all((gap == GAP).all() for gap in gaps), f"{name} wrote between columns"
                gaps.clear()
                while blocks:
                    driver.cuMemFree_v2(ctypes.c_uint64(blocks.pop()))
            print(name, digest.hexdigest()[:16])


context = ctypes.c_void_p()
assert driver.cuInit(0) == driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
driver.cuCtxSetCurrent(context)
device_name = ctypes.create_string_buffer(256)
driver.cuDeviceGetName(device_name, 256, 0)
is_gpu = device_name.value.startswith(b"NVIDIA")
