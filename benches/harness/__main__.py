"""Measures Ravelin beside glibc and three hardened allocators, and updates docs/performance.md."""

import argparse
import sys

from . import allocators, buffers, build, chart, cliffs, document, scaling, tables
from .allocators import DEFAULT, GLIBC, PEERS, PROFILES, SWITCHED_OFF
from .measure import measure
from .process import BenchError
from .workloads import BY_SUITE

DEFAULT_RUNS = {
    "programs": 5,
    "outside": 5,
    "habits": 3,
    "buffers": 3,
    "cliffs": 3,
    "defences": 5,
    "scaling": 3,
    "micro": 1,
}
SCALING = {"threads": scaling.threads, "live-blocks": scaling.live_blocks}
SUITES = """suites:
  programs  time and peak memory of whole programs (the default)
  outside   the same for z3, Ghostscript, GCC and Redis
  habits    the same for real programs with many threads, many processes or big buffers
  buffers   habits of big buffers, each with its slowest call
  cliffs    a grid of size, share touched, alignment, lifetime, growth and threads
  defences  what each defence costs, by switching it off
  scaling   two threads against one, and 20 million live blocks against 2
  micro     Criterion benchmarks of single operations; prints only"""


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "scripts/bench", description=__doc__, epilog=SUITES, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("suite", nargs="?", choices=DEFAULT_RUNS, default="programs")
    parser.add_argument("--runs", type=int, metavar="N", help="rounds to take the median of (3 or 5)")
    parser.add_argument(
        "--only",
        nargs="+",
        metavar="NAME",
        help="some of the suite's workloads; micro: patterns. Implies --no-write",
    )
    parser.add_argument(
        "--allocator",
        action="append",
        type=allocators.parse,
        metavar="LIB[@OPTIONS]",
        help="measure this library against the baseline instead of the usual set; repeatable. Implies --no-write",
    )
    parser.add_argument("--no-write", action="store_true", help="print the tables and leave docs/ alone")
    parser.add_argument("--build-only", action="store_true", help="install and build, but measure nothing")
    arguments = parser.parse_args()
    if arguments.suite == "micro":
        if arguments.allocator or arguments.runs is not None:
            parser.error("micro takes neither --allocator nor --runs")
        return arguments
    if arguments.runs is None:
        arguments.runs = DEFAULT_RUNS[arguments.suite]
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")
    by_suite = {**BY_SUITE, "scaling": list(SCALING), "cliffs": list(cliffs.HABITS), "buffers": buffers.HABITS}
    known = by_suite[arguments.suite]
    for name in arguments.only or []:
        if name not in known:
            parser.error(f"no workload is named {name}: choose from {', '.join(known)}")
    return arguments


def _micro(arguments: argparse.Namespace) -> None:
    build.libraries([DEFAULT])
    build.criterion(*(["--no-run"] if arguments.build_only else ["--", "|".join(arguments.only or ["."])]))


def _cliffs(arguments: argparse.Namespace) -> None:
    compared = arguments.allocator or [DEFAULT]
    build.libraries(compared)
    build.native("gcc", "cliffs.c")
    for allocator in [] if arguments.build_only else compared:
        cells = cliffs.survey(arguments.only or list(cliffs.HABITS), GLIBC, allocator, arguments.runs)
        text = f"{cliffs.worst(cells)}\n\n{document.method(arguments.runs)}"
        print(f"{allocator.name}\n{cliffs.as_text(cells)}\n\n{text}")
        if not (arguments.no_write or arguments.only or arguments.allocator):
            document.CLIFFS.write_text(cliffs.draw(cells), encoding="utf-8")
            document.replace_section("cliffs", f"![Ratios to glibc for each habit]({document.CLIFFS.name})\n\n{text}")


def _compare(arguments: argparse.Namespace) -> None:
    suite, runs, only = arguments.suite, arguments.runs, list(dict.fromkeys(arguments.only or []))
    baseline, usual = {
        "programs": (GLIBC, PROFILES + PEERS),
        "outside": (GLIBC, PROFILES + PEERS),
        "habits": (GLIBC, [*PROFILES, PEERS[1]]),
        "buffers": (GLIBC, [DEFAULT]),
        "defences": (DEFAULT, SWITCHED_OFF),
        "scaling": (GLIBC, [DEFAULT, *PEERS[:2]]),
    }[suite]
    compared = list(dict.fromkeys([baseline, *(arguments.allocator or usual)]))
    build.libraries(compared)
    if suite == "scaling":
        build.scaling_programs()
    elif suite == "buffers":
        build.native("gcc", "buffers.c")
    elif suite in ("programs", "defences"):
        build.workloads()
    if arguments.build_only:
        return

    drawing = None
    if suite == "scaling":
        text = "\n\n".join(SCALING[name](compared, runs) for name in only or SCALING)
    elif suite == "buffers":
        text = buffers.compare(only or buffers.HABITS, compared, runs)
    elif suite == "defences":
        text = tables.defences(measure(only or BY_SUITE[suite], compared, runs))
    else:
        results = measure(only or BY_SUITE[suite], compared, runs)
        text, drawing = tables.comparison(results), chart.draw(results) if suite == "programs" else None
    text += f"\n\n{document.method(runs)}"
    print(text)

    if arguments.no_write or only or arguments.allocator:
        return
    if drawing:
        document.CHART.write_text(drawing, encoding="utf-8")
        text = f"![Time and peak memory as ratios to glibc]({document.CHART.name})\n\n{text}"
    document.replace_section(suite, text)


def main() -> None:
    arguments = _arguments()
    try:
        {"micro": _micro, "cliffs": _cliffs}.get(arguments.suite, _compare)(arguments)
    except (BenchError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
