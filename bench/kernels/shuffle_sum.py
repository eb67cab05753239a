import numpy as np

from harness.case import Case, Out, Rng, blocks


def case(rng: Rng) -> Case:
    n = 20_000_100
    values = rng.integers(0, 2**32, n, np.uint32)
    total = Out(values.sum(dtype=np.uint32, keepdims=True), initial=np.zeros(1, np.uint32))
    return Case((blocks(n, 256),), (256,), [np.int32(n), values, total])
