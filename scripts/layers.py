"""Checks that each layer of `src` uses only lower ones, that no folder's modules form a cycle, and that the core
names no mode. Prints the size of the core."""

import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

SRC = Path("src")
TEST_CODE = re.compile(r"\b(tests|races|corners|properties|model|mock)\b")
PATH = re.compile(r"(?<![$\w:])(crate|super(?:::super)*)::([\w:]*)(\{[^;]*\})?")

CORE = ("block", "secret", "config", "space", "home", "heap", "global")
# These join the modes to the core, explain faults where that is asked for, and stand in on other targets.
BESIDE_CORE = ("heap/modes.rs", "global/modes.rs", "global/fault.rs", "global/forwarded.rs")
MODE = re.compile(
    r"\bmode::|\bprofile::|\b(traps?|typed|fuzz|guarded|tagging|sweeps?|heap_sample|guard_sample)(\b|_)",
    re.IGNORECASE,
)

Module = tuple[str, ...]


def module_of(file: Path) -> Module:
    return tuple(part for part in file.relative_to(SRC).with_suffix("").parts if part not in ("mod", "lib"))


def sources() -> list[Path]:
    return [file for file in sorted(SRC.rglob("*.rs")) if not TEST_CODE.search(str(file))]


def core() -> list[Path]:
    return [file for file in sources() if file.parts[1] in CORE and file not in map(SRC.joinpath, BESIDE_CORE)]


def without_tests(file: Path) -> str:
    return file.read_text().split("#[cfg(test)]\nmod tests {")[0]


def code_of(file: Path) -> str:
    return re.sub(r"//.*", "", without_tests(file))


def uses(file: Path) -> Iterator[Module]:
    """The paths that a file's code names, from the root of the crate."""
    for root, middle, group in PATH.findall(code_of(file)):
        base = () if root == "crate" else module_of(file)[: -root.count("super")]
        for leaf in re.findall(r"\w[\w:]*", group) or [""]:
            yield base + tuple(filter(None, (middle + leaf).split("::")))


def problems() -> Iterator[str]:
    for file in core():
        if mode := MODE.search(code_of(file)):
            yield f"{file}: the core names a mode: `{mode[0]}`"
    layers = re.findall(r"^mod (\w+);", (SRC / "lib.rs").read_text(), re.MULTILINE)
    files = sources()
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
    print(f"the core has {sum(without_tests(file).count(chr(10)) for file in core())} lines in {len(core())} files")
    sys.exit("\n".join(problems()) or None)
