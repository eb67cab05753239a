"""Times PyTorch's operators on device "cuda", which is Rouge, against its own CPU kernels.

None of them calls a closed library. Each result is checked against the CPU's.
"""

import argparse
import ctypes
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

# The seconds for which OpenMP's threads go on spinning, and would take a core from Rouge.
OPENMP_SPIN = 0.25

Tensor = Any
# Each makes its inputs from `x`, a matrix of 2048 by 2048, and `i`, as many numbers below 2048.
Operator = Callable[[Tensor, Tensor], Tensor]


def images(x: Tensor) -> Tensor:
    return x.view(16, 64, 64, 64)


def attention(x: Tensor) -> Tensor:
    heads = x[:64].view(1, 8, 256, 64)
    return functional.scaled_dot_product_attention(heads, heads, heads)


OPERATORS: dict[str, Operator] = {
    "add": lambda x, i: x + x,
    "add, broadcast": lambda x, i: x + x[0],
    "add, transposed": lambda x, i: x + x.t(),
    "exp": lambda x, i: x.exp(),
    "sin": lambda x, i: x.sin(),
    "gelu": lambda x, i: functional.gelu(x),
    "where": lambda x, i: torch.where(i > 1000, x, 0),
    "to bf16": lambda x, i: x.bfloat16(),
    "contiguous": lambda x, i: images(x).permute(0, 2, 3, 1).contiguous(),
    "cat": lambda x, i: torch.cat([x, x], 1),
    "flip": lambda x, i: x.flip(1),
    "tril": lambda x, i: x.tril(),
    "sum": lambda x, i: x.sum(),
    "sum of rows": lambda x, i: x.sum(1),
    "sum of columns": lambda x, i: x.sum(0),
    "variance": lambda x, i: x.var(1),
    "argmax": lambda x, i: x.argmax(1),
    "cumsum": lambda x, i: x.cumsum(1),
    "cumsum, flat": lambda x, i: i.view(-1).cumsum(0),
    "softmax": lambda x, i: x.softmax(1),
    "softmax, short": lambda x, i: x.view(-1, 128).softmax(1),
    "layer norm": lambda x, i: functional.layer_norm(x, [2048]),
    "group norm": lambda x, i: functional.group_norm(images(x), 8),
    "batch norm": lambda x, i: functional.batch_norm(images(x), None, None, training=True),
    "max pool": lambda x, i: functional.max_pool2d(images(x), 3, 2),
    "average pool": lambda x, i: functional.avg_pool2d(images(x), 2),
    "upsample": lambda x, i: functional.interpolate(images(x)[:4], [128, 128], mode="bilinear"),
    "unfold": lambda x, i: functional.unfold(images(x)[:2], 3),
    "cross entropy": lambda x, i: functional.cross_entropy(x, i[0]),
    "embedding": lambda x, i: functional.embedding(i[0], x),
    "gather": lambda x, i: x.gather(1, i),
    "scatter add": lambda x, i: x.scatter_add(1, i, x),
    "index add": lambda x, i: x.index_add(0, i[0], x),
    "mask": lambda x, i: x[i > 1000],
    "bincount": lambda x, i: i.view(-1).bincount(),
    "sort": lambda x, i: x[:256].sort(1).values,
    "sort, flat": lambda x, i: x[:256].view(-1).sort().values,
    "topk": lambda x, i: x[:512].topk(8).values,
    "attention, bf16": lambda x, i: attention(x[:64].bfloat16()),
    "attention, f32": lambda x, i: attention(x),
}


def milliseconds(operator: Operator, inputs: list[Tensor]) -> float:
    """The median of three runs, or of as many as fit in a tenth of a second."""
    times: list[float] = []
    while len(times) < 3 or sum(times) < 0.1:
        start = time.perf_counter()
        operator(*inputs)
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def keep_freed_memory() -> None:
    """Spares the CPU's kernels the page faults that PyTorch's pool spares those on "cuda"."""
    trim_threshold, mmap_max = -1, -4
    ctypes.CDLL(None).mallopt(trim_threshold, 1 << 30)
    ctypes.CDLL(None).mallopt(mmap_max, 0)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="these operators only")
    names = parser.parse_args().names or list(OPERATORS)
    keep_freed_memory()
    torch.backends.cudnn.enabled = False
    torch.manual_seed(0)
    on_cpu = [torch.randn(2048, 2048), torch.randint(2048, (2048, 2048))]
    on_rouge = [tensor.cuda() for tensor in on_cpu]

    ratios = []
    print(f"{'ms':20}{'cpu':>8}{'rouge':>8}{'ratio':>8}")
    for name in names:
        operator = OPERATORS[name]
        expected, first = operator(*on_cpu), operator(*on_rouge).cpu()
        theirs = milliseconds(operator, on_cpu)
        time.sleep(OPENMP_SPIN)
        ours = milliseconds(operator, on_rouge)
        for actual in first, operator(*on_rouge).cpu():
            torch.testing.assert_close(actual, expected, rtol=0.02, atol=0.02)
        ratios.append(theirs / ours)
        print(f"{name:20}{theirs:8.2f}{ours:8.2f}{ratios[-1]:8.2f}", flush=True)
    print(f"{'Geometric mean':36}{statistics.geometric_mean(ratios):8.2f}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
