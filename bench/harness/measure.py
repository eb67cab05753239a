"""Runs one kernel on every engine, checking each one's output."""

import multiprocessing
import os
import signal
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from .case import Array, Case, Out
from .engines import TOOLS, Engine, Variant
from .worker import Buffer, Failure, Job, mapped

HEADER = Path(__file__).parent.parent / "kernels/portable.h"
INCLUDE = '#include "portable.h"'  # a kernel without this line is for CUDA only
WORKER = (sys.executable, "-c", "from harness.worker import main; main()")
TIMEOUT_SECONDS = 120


@dataclass
class Result:
    status: str = "ok"  # or: missing, WRONG, ERROR, CRASH, TIMEOUT
    detail: str = ""  # the device, or why the status is not ok
    variant: str = ""
    ms: float | None = None
    cold_ms: float | None = None
    warm_ms: float | None = None
    private_mb: float | None = None  # the resident memory that no file backs
    variants: dict[str, float | str] = field(default_factory=dict)


class Kernel:
    """A source and its case, with the buffers in memory that the workers share."""

    def __init__(self, name: str, source: str, case: Case, stack: ExitStack) -> None:
        self.name, self.case, self.stack = name, case, stack
        self.source = source.replace(INCLUDE, HEADER.read_text())
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rouge-bench-")))
        self.descriptors: list[int] = []
        self.outputs: list[tuple[Out, Array]] = []
        self.args: list[Buffer | bytes] = []
        for arg in case.args:
            if isinstance(arg, np.generic):
                self.args.append(arg.tobytes())
            elif isinstance(arg, Out):
                before = arg.before()
                after = self.share(before)
                self.args.append(Buffer(self.share(before), after))
                actual = np.frombuffer(memoryview(mapped(after)), arg.expected.dtype)
                self.outputs.append((arg, actual))
            else:
                self.args.append(Buffer(self.share(arg)))

    def share(self, array: Array) -> int:
        descriptor = os.memfd_create(self.name)
        self.stack.callback(os.close, descriptor)
        self.descriptors.append(descriptor)
        with open(descriptor, "wb", closefd=False) as file:
            file.write(np.ascontiguousarray(array).data)
        return descriptor

    @cached_property
    def ptx(self) -> str:
        source = self.folder / f"{self.name}.cu"
        source.write_text(self.source)
        nvcc = [str(TOOLS / "cuda/bin/nvcc"), "-ptx", "-arch=compute_80", source.name]
        subprocess.run(nvcc, cwd=self.folder, check=True)
        return source.with_suffix(".ptx").read_text()


class Runner:
    """One variant of one engine. Its process is suspended whenever it is not its turn."""

    def __init__(self, kernel: Kernel, engine: Engine, variant: Variant) -> None:
        self.kernel, self.engine, self.variant = kernel, engine, variant
        self.cache = Path(tempfile.mkdtemp(dir=kernel.folder))
        self.result = Result(variant=variant.name)
        self.samples: list[float] = []

    @contextmanager
    def recording_failure(self) -> Iterator[None]:
        try:
            yield
        except Failure as failure:
            self.result = Result(failure.args[0], failure.args[1], self.variant.name)

    def ask(self, message: Job | str) -> Any:
        self.process.send_signal(signal.SIGCONT)
        try:
            self.worker.send(message)
            if not self.worker.poll(TIMEOUT_SECONDS):
                self.process.kill()
                raise Failure("TIMEOUT", f"no answer in {TIMEOUT_SECONDS} s")
            reply = self.worker.recv()
        except (EOFError, ConnectionError):
            raise Failure("CRASH", f"exit status {self.process.wait()}") from None
        self.process.send_signal(signal.SIGSTOP)
        if isinstance(reply, Failure):
            raise reply
        return reply

    def start(self) -> float:
        """Starts a fresh process and returns the milliseconds to its first, checked, result."""
        kernel, engine = self.kernel, self.engine
        code = kernel.ptx if engine.api == "cuda" else self.variant.prelude + kernel.source
        binary = self.cache / "program" if engine.keep_binary else None
        self.worker, theirs = multiprocessing.Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [*WORKER, str(theirs.fileno())],
                env=engine.environment(self.variant, self.cache),
                cwd=kernel.folder,
                stdout=sys.stderr,
                process_group=0,  # a suspended process in our group could get it hung up
                pass_fds=[theirs.fileno(), *kernel.descriptors],
            )
        kernel.stack.enter_context(self.process)
        kernel.stack.callback(self.process.kill)
        launch = (kernel.case.grid, kernel.case.block, kernel.args)
        job = Job(engine.api, engine.library, binary, kernel.name, code.encode(), *launch)
        seconds, self.result.detail = self.ask(job)
        self.check()
        return float(seconds * 1e3)

    def check(self) -> None:
        for _, actual in self.kernel.outputs:
            actual.view(np.uint8).fill(0xFF)  # or the last engine's answer would still be there
        self.ask("download")
        for out, actual in self.kernel.outputs:
            if mismatch := out.mismatch(actual):
                raise Failure("WRONG", mismatch)

    def private_mb(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("RssAnon:")[2].split()[0]) / 1024

    def stop(self) -> None:
        """Lets the process end by itself, so that it can finish writing its cache."""
        self.ask("stop")
        self.process.send_signal(signal.SIGCONT)
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(TIMEOUT_SECONDS)
        self.process.kill()
        if status := self.process.wait():
            raise Failure("CRASH", f"exit status {status} on leaving")


def working(runners: Sequence[Runner]) -> list[Runner]:
    return [runner for runner in runners if runner.result.status == "ok"]


def fastest(runners: Sequence[Runner]) -> Result:
    """The best of one engine's variants, with its warm start added; or any that failed."""
    variants = {r.variant.name: r.result.ms or r.result.status for r in runners}
    best = min(runners, key=lambda runner: runner.result.ms or 0.0)
    if working([best]):
        with best.recording_failure():
            best.result.warm_ms = best.start()
            best.stop()
    best.result.variants = variants
    return best.result


def measure(
    name: str, source: str, case: Case, engines: Sequence[Engine], rounds: int
) -> dict[str, Result]:
    with ExitStack() as stack:
        kernel = Kernel(name, source, case, stack)
        runners = [Runner(kernel, e, variant) for e in engines for variant in e.variants]
        for runner in runners:
            with runner.recording_failure():
                runner.result.cold_ms = runner.start()
                runner.ask("turn")  # warm-up
        for index in range(rounds):
            for runner in working(runners[::-1] if index % 2 else runners):
                with runner.recording_failure():
                    runner.samples += runner.ask("turn")
        for runner in working(runners):
            with runner.recording_failure():
                runner.check()
                runner.result.private_mb = runner.private_mb()
                runner.stop()
                runner.result.ms = statistics.median(runner.samples) * 1e3
        return {e.name: fastest([r for r in runners if r.engine is e]) for e in engines}
