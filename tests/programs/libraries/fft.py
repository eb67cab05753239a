"""cuFFT."""

from itertools import product
from typing import Any

import numpy as np

from harness import Library, close, managed, noise, run, zeros

fft = Library("libcufft.so.12", "cufft", has_handle=False)
KINDS = {"S": "R2C", "D": "D2Z", "C": "C2C", "Z": "Z2Z"}
CODES = {"R2C": 0x2A, "C2R": 0x2C, "C2C": 0x29, "D2Z": 0x6A, "Z2D": 0x6C, "Z2Z": 0x69}
SHAPES = [
    (1,),
    (2,),
    (97,),
    (1 << 17,),
    (3 * 5 * 7 * 1024,),
    (6, 1),
    (12, 35),
    (300, 256),
    (5, 6, 7),
    (40, 32, 50),
]


def rows(array: np.ndarray) -> np.ndarray:
    """A row-major copy in managed memory."""
    return managed(array.T).T


def transform(
    kind: str, shape: tuple[int, ...], ends: Any, x: Any, y: Any, direction: int = -1
) -> None:
    plan = fft.new("PlanMany", len(shape), np.int32(shape), *ends, CODES[kind], len(x))
    fft(f"Exec{kind}", plan, x, y, direction)
    fft("Destroy", plan)


def test_packed(letter: str, dtype: Any) -> None:
    kind, is_real = KINDS[letter], letter in "SD"
    for shape, count, is_in_place in product(SHAPES, [1, 3], [False, True]):
        signal, axes = noise(dtype, count, *shape), tuple(range(1, len(shape) + 1))
        expected = (np.fft.rfftn if is_real else np.fft.fftn)(signal, axes=axes)
        y = rows(np.zeros_like(expected, order="C"))
        x = y.view(dtype)[..., : shape[-1]] if is_in_place else rows(signal)
        x[...] = signal
        transform(kind, shape, [0] * 6, x, y)
        close(y, expected, 20)
        transform(kind[::-1], shape, [0] * 6, y, x, 1)
        close(x, signal * np.prod(shape), 20)


def test_embedded(letter: str, dtype: Any) -> None:
    whole = rows(noise(dtype, 4, 9, 12, 2))
    signal = whole[:, :6, :10, 0]
    expected = (np.fft.rfft2 if letter in "SD" else np.fft.fft2)(signal)
    out = rows(np.zeros((7, 11, 4), expected.dtype))
    ends = [np.int32([9, 12]), 2, 9 * 12 * 2, np.int32([7, 11]), 4, 1]
    transform(KINDS[letter], (6, 10), ends, signal, out)
    close(np.moveaxis(out, 2, 0)[:, :6, : expected.shape[2]], expected, 20)
    assert np.count_nonzero(out) == expected.size


def test_half_precision() -> None:
    plan, size, x = fft.new("Create"), np.zeros(1, np.int64), managed(noise(np.float16, 128))
    y, complex_half = zeros(128, np.float16), 6
    ends = (0, 1, 1, complex_half)
    fft("XtMakePlanMany", plan, 1, np.int64([64]), *ends, *ends, 1, size, complex_half)
    fft("XtExec", plan, x, y, -1)
    close(y, np.fft.fft(np.float64(x).view(np.complex128)).view(np.float64), 4)


def test_wrong_arguments() -> None:
    plan, x = np.zeros(1, np.int32), zeros(8, np.complex64)
    assert fft.status("Plan1d", plan, 0, CODES["C2C"], 1) == 8
    assert fft.status("ExecC2C", 12345, x, x, -1) == 1


run(globals())
