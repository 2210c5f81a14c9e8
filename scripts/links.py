"""Checks that each relative link in the given Markdown files leads to a file, and to a heading if it names one."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

FENCED = re.compile(r"^```.*?^```", re.MULTILINE | re.DOTALL)
CODE = re.compile(r"`[^`\n]*`")
LINK = re.compile(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)")
HEADING = re.compile(r"^#+ (.*)", re.MULTILINE)


def prose(page: Path) -> str:
    return FENCED.sub("", page.read_text())


def anchors(page: Path) -> set[str]:
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in HEADING.findall(prose(page))}


def dead_links(page: Path) -> Iterator[str]:
    for file, anchor in LINK.findall(CODE.sub("", prose(page))):
        target = page.parent / file if file else page
        if not target.exists():
            yield f"{page}: there is no {file}"
        elif anchor and anchor not in anchors(target):
            yield f"{page}: {target} has no heading #{anchor}"


if __name__ == "__main__":
    dead = [link for name in sys.argv[1:] for link in dead_links(Path(name))]
    sys.exit("\n".join(dead) or 0)
