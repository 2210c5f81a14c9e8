"""Redis and PostgreSQL, each under its own benchmark, on a socket in a temporary folder."""

import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .allocators import Allocator
from .process import BenchError, Sample, output_of

REDIS_REQUESTS = 200_000
CLIENTS = 16


@contextmanager
def _serving(command: list[str], socket: Path, user: str | None = None) -> Iterator[int]:
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, stdout=quiet, stderr=quiet, user=user, cwd=socket.parent) as server:
        try:
            for _ in range(200):
                time.sleep(0.05)
                if socket.exists():
                    time.sleep(0.2)
                    yield server.pid
                    return
            raise BenchError(f"`{' '.join(command)}` did not start")
        finally:
            server.terminate()


def _kib(pid: int | str, file: str, field: str) -> int:
    found = re.search(rf"^{field}:\s+(\d+)", Path(f"/proc/{pid}/{file}").read_text(), re.MULTILINE)
    return int(found[1]) if found else 0


def redis(allocator: Allocator) -> Sample:
    """Debian links Redis with jemalloc, but it calls plain `malloc`, so the baseline preloads glibc itself."""
    with tempfile.TemporaryDirectory() as folder:
        socket = Path(folder, "socket")
        command = allocator.wrap(("redis-server", "--port", "0", "--unixsocket", str(socket), "--save", ""))
        with _serving([word + "libc.so.6" if word == "LD_PRELOAD=" else word for word in command], socket) as pid:
            start = time.perf_counter()
            load = f"-q -n {REDIS_REQUESTS} -r 1000000 -P 16 -d 100 -t set,lpush,sadd,hset,zadd"
            output_of(["redis-benchmark", "-s", str(socket), *load.split()])
            return Sample("", time.perf_counter() - start, _kib(pid, "status", "VmHWM"))


def postgresql(allocator: Allocator) -> Sample:
    """The time is that of a transaction. The memory is the proportional share of all its processes, under load."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        if allocator.library:
            # The server's user may be unable to read the checkout.
            copy = Path(folder, allocator.library.name)
            copy.write_bytes(allocator.library.read_bytes())
            allocator = Allocator(allocator.name, copy, allocator.options)
        create = [str(programs / "initdb"), "--no-sync", "--locale=C", "--auth=trust", "--username=bench", "data"]
        subprocess.run(create, user=user, cwd=folder, check=True, capture_output=True)
        command = (str(programs / "postgres"), "-F", "-D", "data", "-k", folder, "-h", "")
        with _serving(allocator.wrap(command), Path(folder, ".s.PGSQL.5432"), user) as pid:
            bench = [str(programs / "pgbench"), "-h", folder, "-U", "bench", "postgres"]
            subprocess.run([*bench, "-i", "-s", "2"], check=True, capture_output=True)
            with subprocess.Popen([*bench, "-n", f"-c{CLIENTS}", "-T2"], stdout=subprocess.PIPE, text=True) as load:
                time.sleep(1.6)
                children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
                memory = sum(_kib(each, "smaps_rollup", "Pss") for each in [str(pid), *children])
                rate = re.search(r"tps = ([\d.]+)", load.communicate()[0])
            if not rate:
                raise BenchError(f"pgbench failed on {allocator.name}")
            return Sample("", 1 / float(rate[1]), memory)
