"""Measures the figures in docs/trap.md, and prints them as Markdown."""

import argparse
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, median

from . import build
from .allocators import DEFAULT, GLIBC, RAVELIN, Allocator
from .process import BenchError, ProgramFailed, output_of
from .workloads import COMMANDS

TRAP = Allocator("trap", RAVELIN, "profile=trap")
SAMPLED = Allocator("sampled", RAVELIN, "trap_sample=5000")
MEMCHECK = ("valgrind", "--log-file=/dev/null")
PAIRS = {"few live blocks": ("50000000", "100"), "two million live blocks": ("2000000", "2000000")}
PAIRS_TIMEOUT_SECONDS = 900

Command = tuple[str, ...]


@dataclass(frozen=True)
class Cost:
    output: bytes
    seconds: float
    """CPU time, user plus system."""
    peak_kib: int
    """PSS plus page tables."""


def _footprint_kib(pid: int) -> int:
    try:
        text = Path(f"/proc/{pid}/smaps_rollup").read_text() + Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return 0
    return sum(map(int, re.findall(r"^(?:Pss|VmPTE):\s+(\d+)", text, re.MULTILINE)))


def _cost(command: list[str], watch_memory: bool = True) -> Cost:
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        child = subprocess.Popen(command, stdout=output, stderr=errors)
        peak, started = 0, time.monotonic()
        while not (ended := os.wait4(child.pid, os.WNOHANG if watch_memory else 0))[0]:
            start = time.process_time()
            peak = max(peak, _footprint_kib(child.pid))
            # A reading walks the page tables, and must not disturb the program much.
            time.sleep(max(0.01, 10 * (time.process_time() - start), (time.monotonic() - started) / 200))
        child.returncode = os.waitstatus_to_exitcode(ended[1])
        output.seek(0)
        errors.seek(0)
        if (complaints := errors.read().decode(errors="replace")) or child.returncode:
            raise ProgramFailed(command, child.returncode, complaints)
        return Cost(output.read(), ended[2].ru_utime + ended[2].ru_stime, peak)


def _under_memcheck(command: Command) -> list[str]:
    program = next(index for index, word in enumerate(command) if not re.match(r"\w+=", word))
    return GLIBC.wrap((f"PATH={os.defpath}", *command[:program], *MEMCHECK, *command[program:]))


def _print_table(heading: list[str], rows: dict[str, list[float]], form: str) -> None:
    means = [geometric_mean(column) for column in zip(*rows.values(), strict=True)]
    print("| program |", " | ".join(heading), "|\n|" + " --- |" * (len(heading) + 1))
    for name, figures in {**rows, "geometric mean": means}.items():
        print(f"| {name} |", " | ".join(format(figure, form) for figure in figures), "|")


def pairs(_commands: dict[str, Command], _runs: int) -> None:
    build.native("gcc", "trap_pairs.c")
    for name, arguments in PAIRS.items():
        command = TRAP.wrap((str(build.OUTPUT / "trap_pairs"), *arguments))
        print(f"{name}: {output_of(command, PAIRS_TIMEOUT_SECONDS)}", end="")


def programs(commands: dict[str, Command], _runs: int) -> None:
    rows = {}
    for name, command in commands.items():
        base, *tools = map(_cost, (GLIBC.wrap(command), TRAP.wrap(command), _under_memcheck(command)))
        if any(tool.output != base.output for tool in tools):
            raise BenchError(f"{name}: the output differs from glibc's")
        rows[name] = [tool.seconds / base.seconds for tool in tools] + [tool.peak_kib / base.peak_kib for tool in tools]
        print(name, base.seconds, base.peak_kib, rows[name], file=sys.stderr)
    _print_table(["time, `trap`", "time, Memcheck", "memory, `trap`", "memory, Memcheck"], rows, ".1f")


def sampling(commands: dict[str, Command], runs: int) -> None:
    # Two runs that take turns on one core meet the same noise.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

    def ratio(command: Command) -> float:
        with ThreadPoolExecutor(2) as pool:
            sampled, base = pool.map(lambda each: _cost(each.wrap(command), False).seconds, (SAMPLED, DEFAULT))
        return sampled / base

    rows = {name: [median(ratio(command) for _ in range(runs))] for name, command in commands.items()}
    _print_table([f"time with `{SAMPLED.options}`"], rows, ".3f")


def main() -> None:
    parts = {part.__name__: part for part in (pairs, programs, sampling)}
    parser = argparse.ArgumentParser(prog="scripts/bench-trap", description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--runs", type=int, default=15, help="rounds for `sampling`")
    parser.add_argument("--program", nargs=2, action="append", metavar=("NAME", "COMMAND"), help="measure this instead")
    arguments = parser.parse_args()
    try:
        build.libraries([DEFAULT])
        commands = {name: tuple(shlex.split(command)) for name, command in arguments.program or []}
        if not commands and arguments.part != "pairs":
            build.workloads()
        parts[arguments.part](commands or COMMANDS, arguments.runs)
    except BenchError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
