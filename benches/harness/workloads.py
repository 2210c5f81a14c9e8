"""The macro benchmarks. Each takes an allocator and returns one sample."""

import re
import select
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from . import databases
from .allocators import Allocator
from .build import OUTPUT, RUST_PROGRAMS, SOURCES
from .process import TIMEOUT_SECONDS, BenchError, ProgramFailed, Sample, output_of

SERVER = "server"
LOOPBACK = "127.0.0.1"


def _batch(command: tuple[str, ...], allocator: Allocator) -> Sample:
    # A direct child's peak would start at this interpreter's own, so GNU time goes in between.
    with tempfile.NamedTemporaryFile("r") as peak:
        start = time.perf_counter()
        output = output_of(["time", "-f", "%M", "-o", peak.name, *allocator.wrap(command)])
        return Sample(output, time.perf_counter() - start, int(peak.read()))


def _field(pattern: str, text: str) -> re.Match[str]:
    found = re.search(pattern, text)
    if not found:
        raise BenchError(f"expected /{pattern}/ in:\n{text}")
    return found


def _seconds(after: str, report: str) -> float:
    number, unit = _field(after + r"\s+([\d.]+)(us|ms|s)", report).groups()
    return float(number) * {"us": 1e-6, "ms": 1e-3, "s": 1}[unit]


def _answers(port: int) -> str:
    """Warms the server up, and gives answers to compare between allocators."""
    connection = HTTPConnection(LOOPBACK, port, timeout=TIMEOUT_SECONDS)
    answers = []
    try:
        for _ in range(200):
            connection.request("GET", "/order")
            answers.append(connection.getresponse().read().decode())
    except (OSError, HTTPException) as error:
        raise BenchError(f"the server did not answer: {error}") from None
    finally:
        connection.close()
    return "\n".join(answers)


def _load(server: "subprocess.Popen[str]") -> Sample:
    assert server.stdout
    if not select.select([server.stdout], [], [], TIMEOUT_SECONDS)[0]:
        raise BenchError("the server did not start")
    port = int(_field(r"\d+", server.stdout.readline())[0])
    answers = _answers(port)
    report = output_of(["wrk", "-t1", "-c32", "-d1s", "--latency", f"http://{LOOPBACK}:{port}/order"])
    if "Socket errors" in report or "Non-2xx" in report:
        raise BenchError(f"requests failed:\n{report}")
    rate = float(_field(r"Requests/sec:\s+([\d.]+)", report)[1])
    p99, slowest = _seconds(r"99%", report), _seconds(r"Latency\s+\S+\s+\S+", report)
    peak = int(_field(r"VmHWM:\s+(\d+)", Path(f"/proc/{server.pid}/status").read_text())[1])
    return Sample(answers, 1 / rate, peak, p99, slowest)


def _serve(allocator: Allocator) -> Sample:
    command = allocator.wrap((str(RUST_PROGRAMS / "server"),))
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            return _load(server)
        finally:
            # The server's own last words explain a failure better than the client's error does.
            died = server.poll() is not None
            server.kill()
            errors = server.communicate()[1]
            if died or errors:
                raise ProgramFailed(command, server.returncode, errors)


_PYTHON = ("PYTHONMALLOC=malloc", "PYTHONHASHSEED=0", "/usr/bin/python3")

COMMANDS: dict[str, tuple[str, ...]] = {
    "json": (str(RUST_PROGRAMS / "json"),),
    "tokio": (str(RUST_PROGRAMS / "pipeline"),),
    "c++": (str(OUTPUT / "search_index"),),
    "python": (*_PYTHON, str(SOURCES / "syntax_trees.py")),
    "perl": ("PERL_HASH_SEED=0", "perl", str(SOURCES / "access_log.pl")),
}

_MANUAL = "/usr/share/doc/bash/bashref.pdf"

_OUTSIDE: dict[str, tuple[str, ...]] = {
    "z3": ("/usr/bin/z3", str(SOURCES / "factors.smt2")),
    "ghostscript": ("/usr/bin/gs", "-q", "-dBATCH", "-dNOPAUSE", "-sDEVICE=nullpage", _MANUAL),
    "gcc": ("PATH=/usr/bin", "g++", "-O2", "-S", "-o", "/dev/null", str(SOURCES / "search_index.cpp")),
}

_HABITS: dict[str, tuple[str, ...]] = {
    label: ("OPENBLAS_NUM_THREADS=1", "/usr/bin/python3", str(SOURCES / "habits.py"), name)
    for label, name in {"pool": "pool", "numpy": "temporaries", "BytesIO": "bytes_io", "os.read": "short_reads"}.items()
}

WORKLOADS: dict[str, Callable[[Allocator], Sample]] = {
    **{name: partial(_batch, command) for name, command in (COMMANDS | _OUTSIDE | _HABITS).items()},
    SERVER: _serve,
    "redis": databases.redis,
    "postgresql": databases.postgresql,
}

BY_SUITE = {
    "programs": [*COMMANDS, SERVER],
    "defences": list(COMMANDS),
    "outside": [*_OUTSIDE, "redis"],
    "habits": [*_HABITS, "postgresql"],
}
