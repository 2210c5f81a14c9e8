#!/usr/bin/env bash
# gcore reads a Python with a heap of 200 MiB from outside. Every record must be in the dump.
# shellcheck source=tests/programs/real/lib.sh
source "$ROOT/tests/programs/real/lib.sh"

require_binding python3 /usr/bin/python3 -c pass
PYTHONMALLOC=malloc LD_PRELOAD=$ALLOCATOR /usr/bin/python3 "$here/records.py" hold >ready &
holder=$!
trap 'kill $holder' EXIT
await test -s ready
gcore -o core $holder >&2
/usr/bin/python3 "$here/records.py" find "core.$holder"
