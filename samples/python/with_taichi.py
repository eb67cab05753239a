"""Heat spreading over a plate, and its total, on Taichi's CUDA back end."""

import numpy as np
import taichi as ti

N = 64

ti.init(arch=ti.cuda, enable_fallback=False)
before, after = ti.field(ti.f32, (N, N)), ti.field(ti.f32, (N, N))


@ti.kernel
def diffuse(old: ti.template(), new: ti.template()):
    for i, j in old:
        across = old[(i - 1) % N, j] + old[(i + 1) % N, j]
        new[i, j] = (across + old[i, (j - 1) % N] + old[i, (j + 1) % N]) / 4


@ti.kernel
def total(field: ti.template()) -> ti.f32:
    heat = 0.0
    for i, j in field:
        heat += field[i, j]
    return heat


def main() -> None:
    expected = np.random.default_rng(0).random((N, N), np.float32)
    before.from_numpy(expected)
    for old, new in [(before, after), (after, before)] * 5:
        diffuse(old, new)
        around = [np.roll(expected, shift, axis) for shift in (1, -1) for axis in (0, 1)]
        expected = np.mean(around, axis=0)
    np.testing.assert_allclose(before.to_numpy(), expected, rtol=1e-5)
    np.testing.assert_allclose(total(before), expected.sum(), rtol=1e-4)
    print("taichi: ok")


if __name__ == "__main__":
    main()
