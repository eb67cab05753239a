"""Ratios, and the table and JSON that show them."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from statistics import geometric_mean, median

from .engines import PEERS, ROUGE_TIERS
from .measure import Result

Row = dict[str, Result]  # by engine


def ratio(row: Row, rouge: str) -> float | None:
    """The fastest peer's time over Rouge's; none unless all of them gave the right answer."""
    peers = [row[name].ms or 0.0 for name in PEERS if name in row]
    ours = row[rouge].ms
    return min(peers) / ours if ours and peers and all(peers) else None


def over_all(
    summary: Callable[[list[float]], float], values: Sequence[float | None]
) -> float | None:
    """A summary never skips a kernel: one gap voids it."""
    known = [value for value in values if value is not None]
    return summary(known) if known and len(known) == len(values) else None


def cell(value: float | None, gap: str = "-", digits: int = 2) -> str:
    return gap if value is None else f"{value:.{digits}f}"


@dataclass(frozen=True)
class Report:
    threads: int
    empty: Row  # the empty kernel
    kernels: dict[str, Row]
    cuda_only: dict[str, Row]  # no peer can run these, so they count in no summary

    @property
    def rouges(self) -> list[str]:
        return [name for name in self.empty if name in ROUGE_TIERS]

    def geomean(self, rouge: str) -> float | None:
        return over_all(geometric_mean, [ratio(row, rouge) for row in self.kernels.values()])

    def summary(self, engine: str) -> dict[str, float | None]:
        results = [row[engine] for row in self.kernels.values()]
        launch_ms = self.empty[engine].ms
        return {
            "cold_ms": over_all(median, [result.cold_ms for result in results]),
            "warm_ms": over_all(median, [result.warm_ms for result in results]),
            "launch_us": launch_ms and launch_ms * 1e3,
            "geomean_ms": over_all(geometric_mean, [result.ms for result in results]),
        }

    def failures(self) -> list[str]:
        rows = {"the empty kernel": self.empty} | self.kernels | self.cuda_only
        return [
            f"{engine} on {name}: {result.status}: {result.detail}"
            for name, row in rows.items()
            for engine, result in row.items()
            if result.status not in ("ok", "missing")
        ]

    def json(self) -> str:
        engines = {
            name: {"status": result.status, "detail": result.detail, **self.summary(name)}
            for name, result in self.empty.items()
        }
        kernels = {
            name: {
                "engines": {engine: asdict(result) for engine, result in row.items()},
                "ratio": {rouge: ratio(row, rouge) for rouge in self.rouges},
            }
            for name, row in self.kernels.items()
        }
        cuda_only = {
            name: {"engines": {engine: asdict(result) for engine, result in row.items()}}
            for name, row in self.cuda_only.items()
        }
        geomean = {rouge: self.geomean(rouge) for rouge in self.rouges}
        report = dict(threads=self.threads, engines=engines, kernels=kernels, geomean=geomean)
        return json.dumps(report | {"cuda_only": cuda_only}, indent=2)

    def table(self) -> str:
        def summary(label: str, key: str, digits: int) -> list[str]:
            gaps = {e: "missing" if r.status == "missing" else "-" for e, r in self.empty.items()}
            return [label, *(cell(self.summary(e)[key], gap, digits) for e, gap in gaps.items())]

        lines = [
            ["", *self.empty, *(f"ratio {rouge}" for rouge in self.rouges)],
            summary("cold start, median ms", "cold_ms", 0),
            summary("warm start, median ms", "warm_ms", 0),
            summary("empty launch, us", "launch_us", 1),
            [],
        ]
        for name, row in self.kernels.items():
            times = [cell(result.ms, result.status) for result in row.values()]
            lines.append([f"{name}, ms", *times, *(cell(ratio(row, r)) for r in self.rouges)])
        ratios = [cell(self.geomean(rouge)) for rouge in self.rouges]
        lines.append(summary("geometric mean", "geomean_ms", 2) + ratios)
        lines += [[]] if self.cuda_only else []
        for name, row in self.cuda_only.items():
            times = [cell(row[e].ms, row[e].status) if e in row else "-" for e in self.empty]
            lines.append([f"{name}, ms", *times])

        widths = [max(len(title), 7) + 2 for title in lines[0][1:]]
        first = max(len(line[0]) for line in lines if line)
        text = [f"threads: {self.threads}"]
        text += [f"{engine}: {result.detail}" for engine, result in self.empty.items()]
        text.append("")
        for line in lines:
            text.append(
                line[0].ljust(first) + "".join(map(str.rjust, line[1:], widths)) if line else ""
            )
        return "\n".join(text)
