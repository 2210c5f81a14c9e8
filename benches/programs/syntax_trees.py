"""Generates modules, then parses, rewrites, prints and compiles them, as a code formatter would."""

import ast
import random
import zlib

generator = random.Random(1)


def expression(depth: int) -> str:
    if depth == 0:
        return f"name_{generator.randrange(200)}"
    shape = generator.choice(["({} + {})", "call({}, key={})", "[{}, {}]", "{{'k': {}, 'v': {}}}"])
    return shape.format(expression(depth - 1), expression(generator.randrange(depth)))


def main() -> None:
    trees = []
    checksum = 0
    for _ in range(9):
        tree = ast.parse("".join(f"def f{n}(a, b):\n    return {expression(6)}\n" for n in range(80)))
        for node in ast.walk(tree):
            if isinstance(node, ast.Name):
                node.id = node.id.upper()
        text = ast.unparse(tree)
        checksum = zlib.crc32(text.encode(), checksum)
        trees.append((tree, compile(text, "generated", "exec")))
    print(len(trees), checksum)


main()
