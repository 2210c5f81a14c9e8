"""Checks that each layer of `src` uses only lower ones, and that no folder's modules form a cycle."""

import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

SRC = Path("src")
TEST_CODE = re.compile(r"\b(tests|races|corners|properties|model|mock)\b")
PATH = re.compile(r"(?<![$\w:])(crate|super(?:::super)*)::([\w:]*)(\{[^;]*\})?")

Module = tuple[str, ...]


def module_of(file: Path) -> Module:
    return tuple(part for part in file.relative_to(SRC).with_suffix("").parts if part not in ("mod", "lib"))


def uses(file: Path) -> Iterator[Module]:
    """The paths that a file's code names, from the root of the crate."""
    code = re.sub(r"//.*", "", file.read_text()).split("#[cfg(test)]\nmod tests {")[0]
    for root, middle, group in PATH.findall(code):
        base = () if root == "crate" else module_of(file)[: -root.count("super")]
        for leaf in re.findall(r"\w[\w:]*", group) or [""]:
            yield base + tuple(filter(None, (middle + leaf).split("::")))


def problems() -> Iterator[str]:
    layers = re.findall(r"^mod (\w+);", (SRC / "lib.rs").read_text(), re.MULTILINE)
    files = [file for file in sorted(SRC.rglob("*.rs")) if not TEST_CODE.search(str(file))]
    modules = {module_of(file) for file in files}
    siblings: TopologicalSorter[str] = TopologicalSorter()
    for file in files:
        user = module_of(file)
        for used in uses(file) if user else ():
            if used[0] not in layers[: layers.index(user[0]) + 1]:
                yield f"{file}: `{'::'.join(used)}` is not in a lower layer"
            depth = next((at + 1 for at, (one, other) in enumerate(zip(user, used)) if one != other), 0)
            if depth and used[:depth] in modules:
                siblings.add("::".join(user[:depth]), "::".join(used[:depth]))
    try:
        siblings.prepare()
    except CycleError as error:
        yield f"these modules form a cycle: {' <- '.join(error.args[1])}"


if __name__ == "__main__":
    sys.exit("\n".join(problems()) or None)
