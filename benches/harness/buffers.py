"""Habits of big buffers: the time that each takes, and its slowest call."""

from collections import defaultdict
from statistics import median

from .allocators import Allocator
from .build import OUTPUT
from .document import table
from .measure import rounds
from .process import output_of

HABITS = [
    "rising",
    "empty_table",
    "returned_vector",
    "field_by_field",
    "unused",
    "cleared",
    "doubled",
    "huge_aligned",
    "stored",
    "handed_over",
    "small_blocks",
]


def compare(habits: list[str], allocators: list[Allocator], runs: int) -> str:
    samples: dict[tuple[str, Allocator], list[list[float]]] = defaultdict(list)
    for order in rounds(allocators, runs):
        for habit in habits:
            for allocator in order:
                output = output_of(allocator.wrap((str(OUTPUT / "buffers"), habit)))
                samples[habit, allocator].append([1e3 * float(word) for word in output.split()])

    def cells(habit: str, column: int, form: str) -> list[str]:
        return [f"{median(sample[column] for sample in samples[habit, each]):{form}}" for each in allocators]

    names = [allocator.name for allocator in allocators]
    header = ["habit", *(f"ms, {name}" for name in names), *(f"slowest call in ms, {name}" for name in names)]
    return table(header, [[f"`{habit}`", *cells(habit, 0, ".0f"), *cells(habit, 1, ".2f")] for habit in habits])
