"""Prints what the libraries make of wrong arguments. mistakes.out has a GPU's answers.

It runs every case in this folder. In the first call of each function, each small integer becomes
-1 and then 0, and each buffer becomes null. An answer is the status and any `info`, or `fault`.
"""

import os
import re
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

SCRIPTS = ["blas", "blas_lt", "dnn", "fft", "solver", "solver_sparse", "sparse"]
# No handle is this small, and no operand this large.
SMALL = 1 << 22
# What the cases put in `info`.
UNSET = 99


def wrong_values(argument: Any) -> list[int]:
    if isinstance(argument, np.ndarray):
        return [0] if argument.dtype == np.uint8 or argument.size == SMALL else []
    return [-1, 0][: 1 + (argument > 0)] if isinstance(argument, int) and argument <= SMALL else []


def make_mistakes(script: str, case: str, done: int) -> None:
    """Prints a line for each, but for the first `done`. A fault ends the process in mid-line."""
    import harness

    plain, seen = harness.Library.status, set()

    def status(library: Any, name: str, *arguments: Any, handle: bool = True) -> int:
        nonlocal done
        is_first = library.prefix + name not in seen and "Destroy" not in name
        seen.add(library.prefix + name)
        given = [it for one in arguments for it in (one if isinstance(one, list) else [one])]
        arrays = [it for it in given if isinstance(it, np.ndarray) and it.size < SMALL]
        saved = [it.copy() for it in arrays if is_first]
        infos = [it for it in arrays if it.dtype == np.int32 and list(it.flat[:2]) == [UNSET]]
        for at, argument in enumerate(arguments * is_first):
            for value in wrong_values(argument):
                if (done := done - 1) >= 0:
                    continue
                print(f"{library.prefix}{name} {at}={value}:", end="", flush=True)
                wrong = *arguments[:at], value, *arguments[at + 1 :]
                answer = plain(library, name, *wrong, handle=handle)
                print(answer, *(it.item() for it in infos), sep="/", flush=True)
                for array, old in zip(arrays, saved, strict=True):
                    array[...] = old
        return plain(library, name, *arguments, handle=handle)

    harness.Library.status, harness.close = status, lambda *_, **__: None
    harness.TYPES = {"S": np.float32}
    sys.argv[1:] = [case]
    runpy.run_path(script)


def answers(script: Path, case: str) -> str:
    """A line for each function."""
    cells: list[list[str]] = []
    has_faulted = True
    while has_faulted:
        command = [sys.executable, "-B", __file__, script, case, str(len(cells))]
        output = subprocess.run(command, capture_output=True, text=True).stdout
        # NVIDIA's libraries print their complaints there too.
        output = re.sub(r" \*\* On entry.*\n+", "", output)
        has_faulted = output.endswith(":")
        cells += re.findall(r"^(cu\w+) (\S+)$", output + "fault" * has_faulted, re.MULTILINE)
    return "".join(
        f"{case} {function} {' '.join(it[1] for it in group)}\n"
        for function, group in groupby(cells, lambda it: it[0])
    )


if len(sys.argv) > 1:
    make_mistakes(sys.argv[1], sys.argv[2], int(sys.argv[3]))
else:
    scripts = [Path(__file__).with_name(f"{it}.py") for it in SCRIPTS]
    cases = [(it, case) for it in scripts for case in re.findall(r"def (test_\w+)", it.read_text())]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        print(*pool.map(lambda it: answers(*it), cases), sep="", end="")
