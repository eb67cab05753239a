"""Times Rouge against the CPU OpenCL runtimes. A ratio above 1 means that Rouge is faster."""

import argparse
import os
import runpy
import sys
from pathlib import Path

import numpy as np

from .case import Case
from .engines import NAMES, ROUGE_TIERS, engine
from .measure import HEADER, INCLUDE, measure
from .report import Report, cell

EMPTY_SOURCE = INCLUDE + "\nKERNEL empty() {}\n"


def names(text: str) -> list[str]:
    return list(dict.fromkeys(text.split(",")))


def parse_arguments() -> argparse.Namespace:
    cpus = len(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(prog="run", description=__doc__)
    add = parser.add_argument
    add("--lib", default="target/release/librouge.so", help="path or soname (%(default)s)")
    add("--kernels", type=Path, default=HEADER.parent, metavar="DIR", help="another kernel folder")
    add("--only", type=names, metavar="A,B", help="these kernels only")
    add("--engines", type=names, default=",".join(NAMES), metavar="A,B", help="(%(default)s)")
    add("--threads", type=int, default=cpus, metavar="N", help="CPUs per engine (%(default)s)")
    add("--rounds", type=int, default=5, metavar="N", help="turns per engine (%(default)s)")
    add("--json", action="store_true", help="print JSON instead of the table")
    add("--min-geomean", type=float, metavar="X", help="fail unless --row's mean ratio reaches X")
    add("--row", choices=ROUGE_TIERS, default="rouge", help="(%(default)s)")
    options = parser.parse_args()

    available = sorted(path.stem for path in options.kernels.glob("*.cu"))
    options.only = options.only or available
    if not available:
        parser.error(f"no kernels in {options.kernels}")
    for chosen, known in (options.only, available), (options.engines, NAMES):
        if unknown := set(chosen) - set(known):
            parser.error(f"unknown: {', '.join(sorted(unknown))}; choose from {', '.join(known)}")
    if not 1 <= options.threads <= cpus or options.rounds < 1:
        parser.error(f"--threads must be 1 to {cpus}, and --rounds at least 1")
    if options.min_geomean is not None and options.row not in options.engines:
        parser.error(f"--min-geomean needs {options.row} in --engines")
    if "/" in options.lib or os.path.exists(options.lib):
        options.lib = os.path.abspath(options.lib)
    return options


def main() -> int:
    options = parse_arguments()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])
    engines = [engine(name, options.lib, options.threads) for name in options.engines]

    empty = measure("empty", EMPTY_SOURCE, Case((1,), (1,), []), engines, options.rounds)
    present = [e for e in engines if empty[e.name].status != "missing"]
    kernels, cuda_only = {}, {}
    for name in options.only:
        print(f"measuring {name}", file=sys.stderr)
        source = (options.kernels / f"{name}.cu").read_text()
        case = runpy.run_path(f"{options.kernels / name}.py")["case"](np.random.default_rng(0))
        if INCLUDE in source:
            kernels[name] = empty | measure(name, source, case, present, options.rounds)
        else:
            rouges = [e for e in present if e.api == "cuda"]
            cuda_only[name] = measure(name, source, case, rouges, options.rounds)

    report = Report(options.threads, empty, kernels, cuda_only)
    problems = report.failures() if present else ["every engine is missing"]
    if options.min_geomean is not None:
        geomean = report.geomean(options.row)
        if geomean is None or not geomean >= options.min_geomean:
            found = cell(geomean, "unknown, as a result is missing or failed", 3)
            problems.append(f"{options.row} needs a mean ratio of {options.min_geomean}: {found}")
    for problem in problems:
        print(f"FAILED: {problem}", file=sys.stderr)
    print(report.json() if options.json else report.table())
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
