"""How throughput follows the number of threads, and cost the number of live blocks."""

from collections import defaultdict
from statistics import median

from .allocators import Allocator
from .build import OUTPUT
from .document import table
from .measure import Estimate, rounds
from .process import ProgramFailed, output_of

OUT_OF_MEMORY = 3  # as in programs/scaling.h
MILLIONS = (2, 20)
THREAD_REPEATS = 3


def _figures(allocator: Allocator, program: str, count: int) -> list[float]:
    return [float(word) for word in output_of(allocator.wrap((str(OUTPUT / program), str(count)))).split()]


def threads(allocators: list[Allocator], runs: int) -> str:
    rates: dict[Allocator, list[list[float]]] = defaultdict(list)
    for order in rounds(allocators, runs):
        for allocator in order * THREAD_REPEATS:
            rates[allocator].append([_figures(allocator, "threads", count)[0] / 1e6 for count in (1, 2)])
    rows = [
        [
            allocator.name,
            *(Estimate.of(list(column)).show(".1f") for column in zip(*rates[allocator], strict=True)),
            f"**{Estimate.of([two / one for one, two in rates[allocator]]).show()}**",
        ]
        for allocator in allocators
    ]
    return table(["million replacements a second", "one thread", "two threads", "ratio"], rows)


def _growth(small: list[list[float]], large: list[list[float]], column: int) -> str:
    if not small:
        return "out of memory"
    before = median(figures[column] for figures in small)
    if not large:
        return f"{before:.1f} → out of memory"
    after = median(figures[column] for figures in large)
    return f"{before:.1f} → {after:.1f} (**{after / before:.2f}**)"


def live_blocks(allocators: list[Allocator], runs: int) -> str:
    samples: dict[tuple[Allocator, int], list[list[float]]] = defaultdict(list)
    for order in rounds(allocators, runs):
        for allocator in order:
            for millions in MILLIONS:
                try:
                    samples[allocator, millions].append(_figures(allocator, "live_blocks", millions * 1_000_000))
                except ProgramFailed as failure:
                    if failure.status != OUT_OF_MEMORY:
                        raise
    few, many = MILLIONS
    rows = [
        [allocator.name, *(_growth(samples[allocator, few], samples[allocator, many], column) for column in range(3))]
        for allocator in allocators
    ]
    header = [f"{few} → {many} million live blocks", "allocation, ns", "replacement, ns", "overhead, bytes a block"]
    return table(header, rows)
