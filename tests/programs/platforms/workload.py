"""Threads, a forked child, and buffers that grow. Prints checksums."""

import os
import threading
import zlib


def checksum(seed: int) -> int:
    table = {f"key {n * seed % 9973}": [str(n)] * (n % 17) for n in range(20000)}
    text = bytearray()
    for key in sorted(table):
        text += repr((key, table[key])).encode()
    return zlib.crc32(zlib.decompress(zlib.compress(text * 4, 1)))


sums: list[int] = []
threads = [threading.Thread(target=lambda seed: sums.append(checksum(seed)), args=(seed,)) for seed in (3, 5, 7)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
if os.fork() == 0:
    os._exit(checksum(11) % 251)
print(sorted(sums), os.wait()[1])
