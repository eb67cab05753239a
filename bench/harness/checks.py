"""Times the kernels under `rouge check` and `profile --gpu`, as multiples of a plain run's."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import geometric_mean
from typing import Any

ENGINE = "rouge-cranelift"
CHOICES = ("memory", "memory,uninit", "memory,uninit,race,sync")


def measure(prefix: list[str], arguments: list[str]) -> dict[str, Any]:
    """Each kernel's result. It fails if one is wrong, or if a check finds anything."""
    command = [*prefix, sys.executable, "-m", "harness", "--json", "--engines", ENGINE, *arguments]
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    rows = report["kernels"] | report["cuda_only"]
    return {name: row["engines"][ENGINE] for name, row in rows.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options are those of run.")
    parser.add_argument("--build", type=Path, default="target/release", metavar="DIR")
    options, arguments = parser.parse_known_args()
    arguments += ["--lib", str(options.build / "librouge.so")]
    check = [str(options.build / "rouge"), "check", "--checks"]
    plain = measure([], arguments)
    checked = [measure([*check, choice, "--"], arguments) for choice in CHOICES]
    profile = [str(options.build / "rouge"), "profile", "--gpu", "-o", os.devnull, "--"]

    columns = [(run, "ms") for run in checked] + [(checked[-1], "private_mb")]
    columns.append((measure(profile, arguments), "ms"))
    rows = {
        name: [run[name][key] / result[key] for run, key in columns]
        for name, result in plain.items()
    }
    rows["geometric mean"] = [geometric_mean(column) for column in zip(*rows.values(), strict=True)]
    print("| Kernel | `memory` | `memory,uninit` | All | Memory use, with all | `profile --gpu` |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, ratios in rows.items():
        print(f"| {name} |", " | ".join(f"{ratio:.1f}" for ratio in ratios), "|")


if __name__ == "__main__":
    main()
