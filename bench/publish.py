#!/usr/bin/env python3
"""Reads `bench/run --json` on standard input, prints a Markdown table, and draws a chart."""

import argparse
import json
import math
import sys
from pathlib import Path
from typing import Any

Report = dict[str, Any]

COLOURS = {"rouge": "#b3123c", "rouge-cranelift": "#f0a3b1", "intel": "#3b6ea5", "pocl": "#a5adb8"}
SUMMARIES = [
    ("Cold start, median ms", "cold_ms", 0),
    ("Warm start, median ms", "warm_ms", 0),
    ("Empty launch, µs", "launch_us", 1),
]
WIDTH, LEFT, RIGHT, TOP, BAR, GAP = 760, 130, 50, 64, 10, 12


def number(value: float | None, digits: int = 1) -> str:
    return "-" if value is None else f"{value:.{digits}f}"


def table(report: Report) -> str:
    engines, rouges = report["engines"], report["geomean"]
    rows = [
        ["Kernel, ms", *engines, *(f"ratio: {rouge}" for rouge in rouges)],
        ["---", *["---:"] * (len(engines) + len(rouges))],
    ]

    def add(label: str, values: list[float | None], ratios: Report, digits: int = 1) -> None:
        cells = [number(value, digits) for value in values]
        rows.append([label, *cells, *(number(ratios.get(rouge), 2) for rouge in rouges)])

    def times(kernel: Report) -> list[float | None]:
        return [kernel["engines"].get(engine, {}).get("ms") for engine in engines]

    for name, kernel in report["kernels"].items():
        add(name, times(kernel), kernel["ratio"])
    add("**Geometric mean**", [engine["geomean_ms"] for engine in engines.values()], rouges)
    for name, kernel in report.get("cuda_only", {}).items():
        add(f"{name} (CUDA only)", times(kernel), {})
    for label, key, digits in SUMMARIES:
        add(label, [engine[key] for engine in engines.values()], {}, digits)
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def speeds(report: Report) -> dict[str, dict[str, float]]:
    """Each charted engine's speed on each kernel, as a multiple of the fastest peer's."""
    groups = {}
    for name, kernel in report["kernels"].items():
        ms = {engine: result["ms"] for engine, result in kernel["engines"].items() if result["ms"]}
        if peers := [time for engine, time in ms.items() if engine not in report["geomean"]]:
            groups[name] = {engine: min(peers) / ms[engine] for engine in COLOURS if engine in ms}
    return groups


def text(x: float, y: float, words: str, anchor: str = "start", size: int = 12) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" font-size="{size}">{words}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def chart(groups: dict[str, dict[str, float]]) -> str:
    engines = [engine for engine in COLOURS if any(engine in group for group in groups.values())]
    most = math.ceil(max(speed for group in groups.values() for speed in group.values()))
    scale, pitch = (WIDTH - LEFT - RIGHT) / most, BAR * len(engines) + GAP
    bottom = TOP + pitch * len(groups)

    shapes = [box(0, 0, WIDTH, bottom + 24, "white")]
    shapes.append(text(LEFT, 22, "Speed, as a multiple of the faster OpenCL runtime's", size=15))
    for index, engine in enumerate(engines):
        left = LEFT + 130 * index
        shapes += [box(left, 35, BAR, BAR, COLOURS[engine]), text(left + 15, 44, engine)]
    for tick in range(most + 1):
        x, colour = LEFT + tick * scale, "#555" if tick == 1 else "#e4e4e4"
        shapes.append(box(x, TOP - 6, 1, bottom - TOP, colour))
        shapes.append(text(x, bottom + 10, str(tick), "middle"))
    for row, (name, group) in enumerate(groups.items()):
        top = TOP + row * pitch
        shapes.append(text(LEFT - 8, top + (pitch - GAP) / 2 + 4, name, "end"))
        for engine, speed in group.items():
            y = top + BAR * engines.index(engine)
            shapes.append(box(LEFT, y, speed * scale, BAR - 1, COLOURS[engine]))
            shapes.append(text(LEFT + speed * scale + 4, y + BAR - 2, f"{speed:.2f}", size=9))

    size = f'width="{WIDTH}" height="{bottom + 24}"'
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif">'
    return "\n".join([svg, *shapes, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chart", type=Path, help="the SVG file to write")
    path = parser.parse_args().chart
    report = json.load(sys.stdin)
    print(table(report))
    if not (groups := speeds(report)):
        sys.exit("no peer ran, so there is nothing to chart")
    path.write_text(chart(groups))


if __name__ == "__main__":
    main()
