"""`hold` keeps 200 MiB of numbered records in memory. `find CORE` counts those that a dump holds in full."""

import ctypes
import mmap
import re
import signal
import sys

SIZES = [40] * 60 + [300] * 30 + [2_000] * 8 + [20_000, 100_000]
BIG = 3 << 20
PR_SET_PTRACER = 0x59616D61


def sizes() -> list[int]:
    return SIZES * 1300 + [BIG] * 8


def record(number: int, size: int) -> bytes:
    return (b"<record %d>" % number).ljust(size, b".")


def hold() -> None:
    records = [record(number, size) for number, size in enumerate(sizes())]
    # Under Yama, only an ancestor could attach otherwise.
    ctypes.CDLL(None).prctl(PR_SET_PTRACER, ctypes.c_long(-1), 0, 0, 0)
    print(len(records), flush=True)
    signal.pause()


def find(path: str) -> None:
    wanted = sizes()
    found = set()
    with open(path, "rb") as file:
        core = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
    for match in re.finditer(rb"<record (\d+)>", core):
        number, start = int(match[1]), match.start()
        if core[start : start + wanted[number]] == record(number, wanted[number]):
            found.add(number)
    print(f"{len(found)} of {len(wanted)} records, which take {sum(wanted) >> 20} MiB")


if sys.argv[1] == "hold":
    hold()
else:
    find(sys.argv[2])
