"""The tables of the macro benchmarks."""

from .allocators import Allocator
from .document import table
from .measure import Estimate, Metric, Results, memory_of, time_of
from .workloads import SERVER


def _ratios(results: Results, title: str, metric: Metric, baseline: list[str]) -> str:
    rows = [[results.allocators[0].name, *baseline, "1"]]
    for allocator in results.allocators[1:]:
        cells = [results.ratio(workload, allocator, metric).show() for workload in results.workloads]
        rows.append([allocator.name, *cells, f"**{results.geomean(allocator, metric).show()}**"])
    return table([title, *results.workloads, "geomean"], rows)


def _duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.01 else f"{seconds * 1e6:.1f} µs"


def _server(results: Results) -> str:
    rows = [
        [
            allocator.name,
            results.absolute(SERVER, allocator, lambda sample: 1 / sample.seconds).show(",.0f"),
            results.absolute(SERVER, allocator, lambda sample: sample.p99_seconds * 1e3).show(),
            results.absolute(SERVER, allocator, lambda sample: sample.slowest_seconds * 1e3).show(".1f"),
        ]
        for allocator in results.allocators
    ]
    return table(["server", "requests a second", "99th percentile, ms", "slowest request, ms"], rows)


def comparison(results: Results) -> str:
    def baseline(metric: Metric) -> list[float]:
        return [results.absolute(workload, results.allocators[0], metric).value for workload in results.workloads]

    tables = [
        _ratios(results, "time", time_of, [_duration(seconds) for seconds in baseline(time_of)]),
        _ratios(results, "peak memory", memory_of, [f"{kib / 1024:.0f} MiB" for kib in baseline(memory_of)]),
    ]
    if SERVER in results.workloads:
        tables.append(_server(results))
    return "\n\n".join(tables)


def defences(results: Results) -> str:
    def change(allocator: Allocator, metric: Metric) -> str:
        ratio = results.geomean(allocator, metric)
        return Estimate((ratio.value - 1) * 100, ratio.spread * 100).show("+.1f")

    def options(allocator: Allocator) -> str:
        return f"`{allocator.options}`" if allocator.options.count(",") < 3 else ""

    rows = [
        [allocator.name, options(allocator), change(allocator, time_of), change(allocator, memory_of)]
        for allocator in results.allocators[1:]
    ]
    header = ["switched off", "`RAVELIN_OPTIONS`", "time, %", "peak memory, %"]
    return f"{table(header, rows, text_columns=2)}\n\nGeometric means over {', '.join(results.workloads)}."
