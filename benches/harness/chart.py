"""The chart: a bar for each allocator's geometric mean, and a dot for each workload."""

import math
from html import escape

from .allocators import RAVELIN
from .measure import Metric, Results, memory_of, time_of

WIDTH, LABELS, PANEL, GAP = 860, 150, 280, 75
TOP, ROW, BAR = 62, 32, 20
INK, MUTED, GRID = "#1f2328", "#59636e", "#e4e7eb"
OURS, THEIRS = "#5b9bf0", "#c3c9d1"


def text(x: float, y: float, words: str, style: str = "", colour: str = INK) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" fill="{colour}" {style}>{escape(words)}</text>'


def picture(title: str, width: int, height: int, parts: list[str]) -> str:
    size = f'width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
    head = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="Helvetica, Arial, sans-serif" font-size="13">',
        f"<title>{escape(title)}</title>",
        '<rect width="100%" height="100%" rx="6" fill="#fff"/>',
    ]
    return "\n".join([*head, *parts, "</svg>\n"])


def _middle(row: int) -> float:
    return TOP + (row + 0.5) * ROW


def _panel(results: Results, left: int, title: str, metric: Metric) -> list[str]:
    allocators = results.allocators[1:]
    ratios = [[results.ratio(name, allocator, metric).value for name in results.workloads] for allocator in allocators]
    highest = max(1.0, *map(max, ratios))
    step = 0.5 if highest <= 3 else math.ceil(highest / 6)
    ticks = math.ceil(highest / step)
    bottom = TOP + ROW * len(allocators)

    def x(ratio: float) -> float:
        return round(left + PANEL * ratio / (ticks * step), 1)

    parts = [text(left, 30, title, 'font-size="15" font-weight="600"')]
    for tick in (index * step for index in range(ticks + 1)):
        parts.append(f'<path d="M{x(tick)} {TOP}V{bottom}" stroke="{GRID}"/>')
        parts.append(text(x(tick), bottom + 17, f"{tick:g}×", 'text-anchor="middle" font-size="12"', MUTED))
    for row, allocator in enumerate(allocators):
        mean, y = results.geomean(allocator, metric).value, _middle(row)
        colour = OURS if allocator.library == RAVELIN else THEIRS
        parts.append(f'<path d="M{left} {y}H{x(mean)}" stroke="{colour}" stroke-width="{BAR}"/>')
        parts += [f'<circle cx="{x(ratio)}" cy="{y}" r="2.6" fill="{INK}" opacity=".6"/>' for ratio in ratios[row]]
        parts.append(text(left + PANEL + 10, y + 4.5, f"{mean:.2f}×", 'font-weight="600"'))
    parts.append(f'<path d="M{x(1)} {TOP - 6}V{bottom}" stroke="{INK}" stroke-dasharray="3 3"/>')
    parts.append(text(x(1), TOP - 11, results.allocators[0].name, 'text-anchor="middle" font-size="12"', MUTED))
    return parts


def draw(results: Results) -> str:
    allocators = results.allocators[1:]
    height = TOP + ROW * len(allocators) + 60
    caption = f"Lower is better. Bars: geometric mean. Dots: the workloads ({', '.join(results.workloads)})."
    parts = [
        *(
            text(LABELS - 12, _middle(row) + 4.5, each.name, 'text-anchor="end"')
            for row, each in enumerate(allocators)
        ),
        *_panel(results, LABELS, "Time", time_of),
        *_panel(results, LABELS + PANEL + GAP, "Peak memory", memory_of),
        text(LABELS, height - 14, caption, 'font-size="12"', MUTED),
    ]
    return picture(f"Time and peak memory as ratios to {results.allocators[0].name}", WIDTH, height, parts)
