"""Markdown, and the marked sections of the performance page."""

import os
import platform
import re
from pathlib import Path

from .process import BenchError

PAGE = Path("docs/performance.md")
CHART = Path("docs/performance.svg")
CLIFFS = Path("docs/cliffs.svg")


def table(header: list[str], rows: list[list[str]], text_columns: int = 1) -> str:
    rule = ["---"] * text_columns + ["---:"] * (len(header) - text_columns)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))


def method(runs: int) -> str:
    model = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    huge_pages = Path("/sys/kernel/mm/transparent_hugepage/enabled")
    mode = re.search(r"\[(\w+)\]", huge_pages.read_text()) if huge_pages.exists() else None
    return (
        f"Medians of {runs} interleaved {'round' if runs == 1 else 'rounds'} "
        f"on {model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores, "
        f"Linux {'.'.join(platform.release().split('.')[:2])}, {os.confstr('CS_GNU_LIBC_VERSION')}, "
        f"transparent huge pages `{mode[1] if mode else 'absent'}`."
    )


def replace_section(name: str, text: str) -> None:
    begin, end = f"<!-- begin {name} -->", f"<!-- end {name} -->"
    before, _, rest = PAGE.read_text(encoding="utf-8").partition(begin)
    _, found, after = rest.partition(end)
    if not found:
        raise BenchError(f"{PAGE} lacks the markers {begin} and {end}")
    PAGE.write_text(f"{before}{begin}\n{text}\n{end}{after}", encoding="utf-8")
