import numpy as np

from harness.case import Case, Out, Rng, uniform


def case(rng: Rng) -> Case:
    n, slope = 40_000_100, np.float32(0.1)
    values = uniform(rng, -1, 1, n)
    expected = np.where(values > 0, values, slope * values)
    return Case((128,), (256,), [np.int32(n), slope, values, Out(expected)])
