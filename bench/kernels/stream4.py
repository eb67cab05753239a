import numpy as np

from harness.case import Case, Out, Rng, blocks, uniform


def case(rng: Rng) -> Case:
    n = 8_000_100
    a, b = uniform(rng, -1, 1, n, 4), uniform(rng, -1, 1, n, 4)
    return Case((blocks(n, 256),), (256,), [np.int32(n), a, b, Out(a + b)])
