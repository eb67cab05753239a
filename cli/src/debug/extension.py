"""What `rouge debug` adds to gdb."""

import re
from contextlib import suppress
from typing import Any

import gdb

WANTED = "*(long *)&rouge_debug_wanted"

previews: list[str] = []
# The addresses that each breakpoint had when it was last looked at.
settled: dict[int, list[int]] = {}


def quietly(command: str) -> str:
    return str(gdb.execute(command, to_string=True))


def preview(path: str) -> None:
    """Reads the kernels that the program will announce, so that breakpoints can be checked."""
    quietly(f"with confirm off -- add-symbol-file {path}")
    previews.append(path)


def prepare_to_run() -> None:
    while previews:
        quietly(f"with confirm off -- remove-symbol-file {previews.pop()}")
    quietly("handle SIGSEGV SIGBUS nostop noprint pass")


class HostFault(gdb.Breakpoint):  # type: ignore[misc]
    """The host is about to make a bad access again. Those of kernels are for Rouge to handle."""

    def stop(self) -> bool:
        quietly("handle SIGSEGV SIGBUS stop print pass")
        return False


def leave_host_stubs(point: Any) -> None:
    """nvcc gives the host a function with each kernel's name and lines, which only launches it."""
    places = getattr(point, "locations", [])
    addresses = [place.address for place in places]
    if settled.get(point.number) == addresses:
        return
    settled[point.number] = addresses
    symbols = [quietly(f"info symbol {address}") for address in addresses]
    names = [re.split(r"( \+ \d+)? in section ", symbol)[0] for symbol in symbols]
    kernels = {name for name, symbol in zip(names, symbols, strict=True) if " .kernels" in symbol}
    # gdb remembers by the function's name that a condition made no sense on the host.
    if kernels and point.condition:
        quietly(f"condition -force {point.number} {point.condition}")
    for place, name, symbol in zip(places, names, symbols, strict=True):
        if name in kernels:
            with suppress(gdb.error):
                place.enabled = " .kernels" in symbol


class Arrival(gdb.Breakpoint):  # type: ignore[misc]
    """The thread that was asked for is shown."""

    def stop(self) -> bool:
        return int(gdb.parse_and_eval(WANTED)) < 0


def triple(name: str) -> list[int]:
    return [int(gdb.parse_and_eval(name)[axis]) for axis in "xyz"]


class Thread(gdb.Command):  # type: ignore[misc]
    """Show or change the thread of the block that a kernel has stopped in.
    Usage: cuda thread [X [Y [Z]]]"""

    def invoke(self, argument: str, _from_tty: bool) -> None:
        if gdb.selected_thread() is None or gdb.selected_thread().name != "cuda":
            raise gdb.GdbError("No kernel has stopped here.")
        words = re.sub("[(),]", " ", argument).split()
        if len(words) > 3 or not all(word.isdigit() for word in words):
            raise gdb.GdbError("Usage: cuda thread [X [Y [Z]]]")
        if words:
            self.switch([int(word) for word in [*words, "0", "0"][:3]])
        print(f"[block {tuple(triple('blockIdx'))}, thread {tuple(triple('threadIdx'))}]")
        gdb.execute("frame")

    def switch(self, wanted: list[int]) -> None:
        (x, y, z), size = wanted, triple("blockDim")
        if any(index >= limit for index, limit in zip(wanted, size, strict=True)):
            raise gdb.GdbError(f"The block has {tuple(size)} threads.")
        thread = x + size[0] * (y + size[1] * z)
        address = int(gdb.parse_and_eval(f"((long *)&rouge_debug_arrivals)[{thread}]"))
        if not address:
            raise gdb.GdbError("That thread has exited.")
        arrival = Arrival(f"*{address}", internal=True)
        arrival.silent = True
        quietly(f"set var {WANTED} = {thread}")
        try:
            quietly("continue")
        finally:
            arrival.delete()


quietly("set breakpoint pending on")
quietly("set print thread-events off")
for start in ("run", "start", "starti"):
    quietly(f"define hook-{start}\npython prepare_to_run()\nend")
quietly("python HostFault('rouge_debug_host_fault', internal=True)")
gdb.events.breakpoint_created.connect(leave_host_stubs)
gdb.events.breakpoint_modified.connect(leave_host_stubs)
gdb.Command("cuda", gdb.COMMAND_RUNNING, prefix=True)
Thread("cuda thread", gdb.COMMAND_RUNNING)
