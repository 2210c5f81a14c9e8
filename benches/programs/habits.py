"""habits.py NAME: one way in which ordinary Python programs use threads or big buffers."""

import io
import json
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

THREADS = 200


def pool() -> int:
    """Every thread of a pool answers some requests, and then waits for the others."""
    all_have_worked = threading.Barrier(THREADS)

    def serve(seed: int) -> int:
        total = 0
        for request in range(40):
            rows = [{"id": row, "text": "x" * ((seed + request * row) * 37 % 9000)} for row in range(20)]
            total += len(json.loads(json.dumps(rows)))
        all_have_worked.wait()
        return total

    with ThreadPoolExecutor(THREADS) as executor:
        return sum(executor.map(serve, range(THREADS)))


def temporaries() -> int:
    """Each operator of an expression makes an array of 1.6 to 8 MB."""
    import numpy  # type: ignore[import-not-found,unused-ignore]  # noqa: PLC0415

    total = 0.0
    for length in (200_000, 500_000, 1_000_000):
        a, b = numpy.arange(length, dtype=float), numpy.ones(length)
        for _ in range(100_000_000 // length):
            total += ((a + b) * (a - b) + a * b)[7]
    return int(total)


def bytes_io() -> int:
    total, chunk = 0, bytes(range(256)) * 16
    for _ in range(3000):
        buffer = io.BytesIO()
        for _ in range(500):
            buffer.write(chunk)
        total += len(buffer.getvalue())
    return total


def short_reads() -> int:
    """`os.read` allocates all that it may read, and then shrinks the block."""
    reader, writer = os.pipe()
    return sum(os.write(writer, b"a short line") + len(os.read(reader, 256 << 10)) for _ in range(50_000))


if __name__ == "__main__":
    print({habit.__name__: habit for habit in (pool, temporaries, bytes_io, short_reads)}[sys.argv[1]]())
