"""Fills the wheel: it holds no Python, only what `make install` would put under the prefix."""

import os
import platform
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class InstallHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if platform.system() != "Linux":
            raise SystemExit("Rouge runs on Linux only")
        if not shutil.which("cargo"):
            raise SystemExit("building Rouge needs Rust's cargo on PATH: see https://rustup.rs")
        target = Path(self.root, os.environ.get("CARGO_TARGET_DIR") or "target")
        self.run("cargo", "build", "--release", "--locked", "--target-dir", target)

        self.staging = tempfile.TemporaryDirectory(prefix="rouge-wheel-")
        prefix = Path(self.staging.name)
        self.run("bash", "scripts/install", target / "release", prefix)
        command = prefix / "bin/rouge"
        others = [path for path in prefix.rglob("*") if path.is_file() and path != command]
        build_data["shared_scripts"] = {str(command): command.name}
        build_data["shared_data"] = {str(path): str(path.relative_to(prefix)) for path in others}
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-{platform_tag([command, *prefix.rglob('*.so')])}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.staging.cleanup()

    def run(self, *command: str | Path) -> None:
        subprocess.run(command, cwd=self.root, check=True)


def platform_tag(files: list[Path]) -> str:
    """Rouge links only the C runtime, so it runs wherever that has the versions that it names."""
    needs = subprocess.run(["readelf", "-V", *files], capture_output=True, text=True, check=True)
    minors = [int(minor) for minor in re.findall(r"GLIBC_2\.(\d+)", needs.stdout)]
    return f"{f'manylinux_2_{max(minors)}' if minors else 'linux'}_{platform.machine()}"
