"""What `profile=typed` costs with each source of context. Run it with `scripts/bench-typed`."""

import argparse
import sys
from dataclasses import dataclass
from pathlib import Path

from .allocators import DEFAULT, RAVELIN, Allocator
from .build import OUTPUT, SOURCES
from .measure import Estimate, memory_of, rounds, time_of
from .process import BenchError, Sample, output_of
from .workloads import WORKLOADS, _batch

TYPED = Allocator("typed", RAVELIN, "profile=typed")
LINK = ["-Ltarget/release", "-lravelin", f"-Wl,-rpath,{RAVELIN.parent.resolve()}", "-Wl,--allow-shlib-undefined"]


@dataclass(frozen=True)
class Row:
    """`baseline` runs on the default profile, and `command` under `typed`. Without them, `program` is a workload."""

    program: str
    source: str
    baseline: tuple[str, ...] = ()
    command: tuple[str, ...] = ()

    def sample(self, allocator: Allocator) -> Sample:
        if not self.command:
            return WORKLOADS[self.program](allocator)
        return _batch(self.command if allocator == TYPED else self.baseline, allocator)


def compiled_rows(new_clang: Path, rebuild: bool) -> list[Row]:
    """Each baseline comes from the same compiler and flags, without the instrumentation."""
    lua = Path(output_of(["pass/lua-source"]).strip())
    lua_inputs = ["-DLUA_USE_POSIX", f"-I{lua}", *map(str, sorted(lua.glob("*.c"))), "pass/tests/lua.c", "-lm"]
    programs = {
        "lua": ("clang", "pass/cc", lua_inputs, (str(SOURCES / "inventory.lua"),)),
        "c++": ("clang++", "pass/c++", [str(SOURCES / "search_index.cpp")], ()),
    }
    rows = []
    for name, (clang, wrapper, inputs, arguments) in programs.items():
        builds = {
            "old": [f"{clang}-19", "-flto=full", "-fuse-ld=lld-19", *inputs],
            "pass": [wrapper, *inputs],
            "new": [str(new_clang / clang), *inputs],
            "tokens": [str(new_clang / clang), "-fsanitize=alloc-token", *inputs, *LINK],
        }
        run = {build: (str(OUTPUT / f"typed-{name}-{build}"), *arguments) for build in builds}
        for build, command in builds.items():
            if rebuild or not Path(run[build][0]).exists():
                output_of([*command, "-O2", "-o", run[build][0]])
        rows += [
            Row(name, "stack", run["old"], run["old"]),
            Row(name, "pass", run["old"], run["pass"]),
            Row(name, "tokens", run["new"], run["tokens"]),
        ]
    return rows


def report(row: Row, runs: int) -> str:
    pairs = [{allocator: row.sample(allocator) for allocator in order} for order in rounds([DEFAULT, TYPED], runs)]
    if len({sample.output for pair in pairs for sample in pair.values()}) != 1:
        raise BenchError(f"{row.program}: the output differs with the {row.source}")
    cells = (Estimate.of([of(pair[TYPED]) / of(pair[DEFAULT]) for pair in pairs]).show() for of in (time_of, memory_of))
    return f"| {' | '.join([row.program, row.source, *cells])} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench-typed", description=__doc__)
    parser.add_argument("--clang", type=Path, required=True, help="the folder of Clang 22 or later")
    parser.add_argument("--runs", type=int, default=15, help="pairs of runs for each row; 0 only builds")
    parser.add_argument("--only", nargs="+", help="these programs or sources alone")
    parser.add_argument("--no-build", action="store_true", help="use the programs that are already built")
    args = parser.parse_args()
    OUTPUT.mkdir(parents=True, exist_ok=True)
    rows = [Row("python", "stack"), Row("perl", "stack"), *compiled_rows(args.clang, not args.no_build)]
    print("| program | source of context | time | peak memory |\n| --- | --- | --- | --- |")
    for row in rows:
        if args.runs > 0 and (not args.only or {row.program, row.source} & set(args.only)):
            print(report(row, args.runs), flush=True)


if __name__ == "__main__":
    try:
        main()
    except BenchError as error:
        sys.exit(f"error: {error}")
