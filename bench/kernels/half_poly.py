import numpy as np

from harness.case import Case, Out, Rng, blocks, uniform


def case(rng: Rng) -> Case:
    n = 4_000_100
    x = uniform(rng, -1, 1, n, 2).astype(np.float16)
    total = np.ones_like(x)
    for _ in range(8):  # a double holds each step exactly, so this rounds once, as the kernel does
        total = (total.astype(np.float64) * x + 1).astype(np.float16)
    return Case((blocks(n, 256),), (256,), [np.int32(n), x, Out(total)])
