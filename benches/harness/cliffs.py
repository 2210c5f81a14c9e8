"""The search for cliffs: each habit at each size or number of threads, drawn as two grids of ratios."""

import math
from dataclasses import dataclass
from statistics import median

from .allocators import Allocator
from .build import OUTPUT
from .chart import INK, MUTED, picture, text
from .measure import rounds
from .process import output_of

SIZES = [8, 64, 512, 4 << 10, 32 << 10, 256 << 10, 2 << 20, 16 << 20, 64 << 20]
THREADS = [1, 2, 4, 8, 32, 64, 200, 500, 2000]
BY_SIZE = {
    "filled": "filled, freed at once",
    "eighth": "an eighth touched",
    "head": "64 bytes touched",
    "zeroed": "calloc, 64 bytes touched",
    "line_aligned": "aligned to 64",
    "page_aligned": "aligned to 4 KiB",
    "replaced": "many live, one replaced",
    "in_waves": "many live, all freed",
    "doubled": "grown by doubling",
    "appended": "grown in 64 steps",
    "shrunk": "shrunk to 100 bytes",
}
BY_THREADS = {"busy": "threads, all busy", "waiting": "threads that then wait"}
HABITS = BY_SIZE | BY_THREADS

LABELS, CELL, ROW, GAP, TOP = 170, 38, 22, 24, 44
PANEL = CELL * len(SIZES)


@dataclass(frozen=True)
class Cell:
    habit: str
    amount: int
    time: float
    memory: float

    def __str__(self) -> str:
        amount = f"{self.amount} threads" if self.habit in BY_THREADS else f"{_short(self.amount)} bytes"
        return f"{HABITS[self.habit]}, at {amount}"


def _short(size: int) -> str:
    return f"{size >> 20}M" if size >> 20 else f"{size >> 10}K" if size >> 10 else str(size)


def _run(allocator: Allocator, habit: str, amount: int) -> list[float]:
    return [float(word) for word in output_of(allocator.wrap((str(OUTPUT / "cliffs"), habit, str(amount)))).split()]


def survey(habits: list[str], baseline: Allocator, allocator: Allocator, runs: int) -> list[Cell]:
    places = [(habit, amount) for habit in habits for amount in (THREADS if habit in BY_THREADS else SIZES)]
    ratios: dict[tuple[str, int], list[list[float]]] = {place: [] for place in places}
    for order in rounds([baseline, allocator], runs):
        for place in places:
            figures = {each: _run(each, *place) for each in order}
            ratios[place].append([own / base for own, base in zip(figures[allocator], figures[baseline], strict=True)])
    return [Cell(*place, *map(median, zip(*ratios[place], strict=True))) for place in places]


def _figure(ratio: float) -> str:
    return f"{ratio:.1f}" if ratio < 9.95 else f"{ratio:.0f}"


def as_text(cells: list[Cell]) -> str:
    """For the terminal: time/memory, with a line for each habit."""
    lines: dict[str, str] = {}
    for cell in cells:
        lines[cell.habit] = lines.get(cell.habit, "") + f"{_figure(cell.time)}/{_figure(cell.memory)}".rjust(9)
    return "\n".join(f"{habit:14}{line}" for habit, line in lines.items())


def worst(cells: list[Cell]) -> str:
    slowest, biggest = max(cells, key=lambda cell: cell.time), max(cells, key=lambda cell: cell.memory)
    return (
        f"The worst time is {_figure(slowest.time)} times glibc's ({slowest}). "
        f"The worst peak memory is {_figure(biggest.memory)} times ({biggest})."
    )


def _square(x: float, y: float, ratio: float) -> list[str]:
    redness = min(max(math.log(ratio, 64), 0), 1)
    shade = f"hsl(8,85%,{98 - 52 * redness:.0f}%)"
    return [
        f'<rect x="{x}" y="{y}" width="{CELL - 1}" height="{ROW - 1}" fill="{shade}"/>',
        text(x + CELL / 2, y + 15, _figure(ratio), 'text-anchor="middle" font-size="11"', INK),
    ]


def draw(cells: list[Cell]) -> str:
    lefts, y = (LABELS, LABELS + PANEL + GAP), TOP
    bold, small = 'font-size="15" font-weight="600"', 'text-anchor="middle" font-size="11"'
    parts = [text(lefts[0], 28, "Time", bold), text(lefts[1], 28, "Peak memory", bold)]
    for habits, headings in ((BY_SIZE, [_short(size) for size in SIZES]), (BY_THREADS, list(map(str, THREADS)))):
        for left in lefts:
            for column, heading in enumerate(headings):
                parts.append(text(left + (column + 0.5) * CELL, y + 15, heading, small, MUTED))
        for habit, label in habits.items():
            y += ROW
            parts.append(text(LABELS - 8, y + 15, label, 'text-anchor="end" font-size="12"'))
            for column, cell in enumerate(cell for cell in cells if cell.habit == habit):
                parts += _square(lefts[0] + column * CELL, y, cell.time)
                parts += _square(lefts[1] + column * CELL, y, cell.memory)
        y += ROW + 6
    return picture("Time and peak memory as ratios to glibc", lefts[1] + PANEL + 16, y + 8, parts)
