"""Requests a second for a 2 KB file over kept-alive loopback connections. Allocators take turns."""

import argparse
import contextlib
import re
import statistics
import subprocess
from functools import partial

from apache import apache
from nginx import nginx
from server import HOST, Server, library, running

STATIC_APACHE = partial(apache, features=False)
SETUPS = {
    "apache": [
        ("glibc", STATIC_APACHE, ""),
        ("libravelin.so", STATIC_APACHE, library("libravelin.so")),
        ("libravelin_apr.so", STATIC_APACHE, library("libravelin_apr.so")),
    ],
    "nginx": [
        ("glibc", partial(nginx, recipe=False), ""),
        ("libravelin.so", partial(nginx, recipe=False), library("libravelin.so")),
        ("libravelin.so and the recipe", nginx, library("libravelin.so")),
    ],
}


def rate(server: Server, seconds: int) -> float:
    command = ["wrk", "-t1", "-c8", f"-d{seconds}s", f"http://{HOST}:{server.port}/page.txt"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "Non-2xx" not in output, output
    return float(re.findall(r"Requests/sec:\s+([\d.]+)", output)[0])


def compare(name: str, rounds: int, seconds: int) -> None:
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(running(prepare, preload)) for _, prepare, preload in SETUPS[name]]
        table = [[rate(server, seconds) for server in servers] for _ in range(rounds)]
        print(f"| {name} on | requests a second | of glibc's | range | resident MiB |\n" + "| --- " * 5 + "|")
        for column, (label, _, _) in enumerate(SETUPS[name]):
            median = statistics.median(row[column] for row in table)
            shares = [row[column] / row[0] for row in table]
            print(
                f"| {label} | {round(median, -2):,.0f} | {statistics.median(shares):.0%} "
                f"| {min(shares):.0%} to {max(shares):.0%} | {servers[column].anonymous_kib() / 1024:.1f} |"
            )
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=SETUPS)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=int, default=1, help="of each run")
    arguments = parser.parse_args()
    if min(arguments.rounds, arguments.seconds) < 1:
        parser.error("rounds and seconds must be at least 1")
    for name in [arguments.only] if arguments.only else SETUPS:
        compare(name, arguments.rounds, arguments.seconds)


if __name__ == "__main__":
    main()
