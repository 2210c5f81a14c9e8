#!/usr/bin/env bash
# CPython's own tests, with every object from malloc. None of these modules uses the network.
# shellcheck source=tests/programs/real/lib.sh
source "$ROOT/tests/programs/real/lib.sh"

quick=(ctypes thread threading_local dict list struct array zlib mmap)
full=(
    threading threadsignals threadedtempfile queue fork1 wait3 wait4 subprocess popen concurrent_futures
    faulthandler gc weakref weakset finalization tracemalloc exceptions exception_group generators coroutines
    asyncgen context frame sys sys_settrace class descr types typing enum dataclasses functools itertools
    collections deque ordered_dict set tuple range heapq bisect sort bytes unicode memoryview buffer memoryio
    long int float complex math decimal fractions statistics random re json csv pickle marshal copy codecs
    multibytecodec unicodedata ast compile grammar syntax patma fstring dis symtable importlib zipimport
    io fileio bufio tempfile pathlib select bz2 lzma gzip zipfile tarfile binascii base64 hashlib hmac
    pyexpat xml_etree_c minidom sax datetime argparse difflib builtin cmd_line
)
modules=("${quick[@]}")
[ -n "$QUICK" ] || modules+=("${full[@]}")

require_binding python3 /usr/bin/python3 -c pass
unset PYTHONUNBUFFERED
# Tests that fail under any allocator are no concern, so the outcomes count and the status does not.
# Those named test_timeout fail on a busy machine.
PYTHONMALLOC=malloc PYTHONHASHSEED=0 preloaded /usr/bin/python3 -m test -j2 -W --timeout 1200 --ignore test_timeout \
    --tempdir "$PWD/temporary" --junit-xml "$PWD/outcomes.xml" "${modules[@]/#/test_}" >&2 || true
/usr/bin/python3 "$here/outcomes.py" outcomes.xml
