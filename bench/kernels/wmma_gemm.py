import numpy as np

from harness.case import Case, Out, Rng, uniform


def case(rng: Rng) -> Case:
    n = 512
    a, b = uniform(rng, -1, 1, 2, n, n).astype(np.float16)
    product = a.astype(np.float32) @ b.astype(np.float32)
    return Case((n // 64, n // 64), (128, 4), [np.int32(n), a, b, Out(product, atol=1e-3)])
