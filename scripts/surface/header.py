"""Lists the macros and declarations of C headers, and the layouts that the compiler gives their structs."""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator

# For each size-tagged struct, the first member that each release has added.
GROWN_AT = {"struct ravelin_stats": ["given_up_bytes", "sweeps"]}


def own_lines(header: str) -> Iterator[str]:
    """The header without comments and without what it includes."""
    inside = False
    for line in subprocess.check_output(["cc", "-E", "-dD", header], text=True).splitlines():
        if marker := re.match(r'# \d+ "(.*)"', line):
            inside = marker[1] == header
        elif inside:
            yield line


def declarations(code: str) -> Iterator[str]:
    depth = start = 0
    for end, letter in enumerate(code, 1):
        depth += (letter == "{") - (letter == "}")
        is_body = letter == "}" and re.match(r"\s*static\b", code[start:])
        if depth == 0 and (letter == ";" or is_body):
            yield " ".join(code[start:end].split())
            start = end


def measurements(declaration: str) -> Iterator[str]:
    """C statements that print the layout of a struct, or the values of an enum."""
    found = re.fullmatch(r"(?:typedef )?(struct|union|enum) (\w*) ?\{(.*)\} ?(\w*);", declaration)
    if not found:
        return
    kind, tag, body, alias = found.groups()
    name = alias or f"{kind} {tag}"
    if kind == "enum":
        for constant in re.findall(r"(?:^|,)\s*(\w+)", body):
            yield f'printf("{constant} = %lld\\n", (long long){constant});'
        return
    # The library goes by the caller's `size`, so each size that was ever released stays part of the interface.
    for first_new in GROWN_AT.get(name, []):
        yield f'printf("{name}: size %zu, alignment %zu\\n", offsetof({name}, {first_new}), _Alignof({name}));'
    yield f'printf("{name}: size %zu, alignment %zu\\n", sizeof({name}), _Alignof({name}));'
    # Reduces a function pointer to its name, and drops the lengths of arrays.
    body = re.sub(r"\(\*(\w+)\) ?\([^)]*\)|\[[^]]*\]", lambda part: f" {part[1] or ''}", body)
    for field in re.findall(r"(\w+)\s*[;,]", body):
        place = f"offsetof({name}, {field}), sizeof((({name} *)0)->{field})"
        yield f'printf("{name}: {field} at %zu, size %zu\\n", {place});'


def describe(header: str) -> Iterator[str]:
    lines = list(own_lines(header))
    yield from (line.strip() for line in lines if line.startswith("#"))
    declared = list(declarations(" ".join(line for line in lines if not line.startswith("#"))))
    yield from (re.sub(r"([{;]) ", "\\1\n    ", text).replace("    }", "}") for text in declared)
    statements = "".join(statement for text in declared for statement in measurements(text))
    with tempfile.TemporaryDirectory() as folder:
        includes = [f"--include={name}" for name in ("stddef.h", "stdio.h", header)]
        source = f"int main(void) {{ {statements} }}"
        subprocess.run(["cc", *includes, "-xc", "-", "-o", f"{folder}/layouts"], input=source, text=True, check=True)
        yield from subprocess.check_output([f"{folder}/layouts"], text=True).splitlines()


for path in sys.argv[1:]:
    print(*describe(path), sep="\n")
