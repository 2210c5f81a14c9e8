#!/usr/bin/env bash
# docs/operating.md: heap profiles as `go tool pprof` reads them, and the operator's way on a real daemon.
set -euo pipefail
# shellcheck source=tests/support/outside.sh
source "$(dirname "$0")/../support/outside.sh"

need_packages build-essential python3 nginx-light
command -v go >/dev/null || need_packages golang-go
quietly cargo build --release
quietly cargo build --package ravelin --example hoard

# holds PROGRAM PROFILE FUNCTION MIB: pprof gives the function that much, within 20%. Chance moves it by 5% or so.
holds() {
    local table found
    table=$(go tool pprof -top -cum -unit=MB -nodefraction=0 "$1" "$2" 2>&1) || die "$table"
    found=$(awk -v name="$3" '$0 ~ name { found = int($4) } END { print found + 0 }' <<<"$table")
    echo "$3: $found MiB of $4"
    ((found * 10 >= $4 * 8 && found * 10 <= $4 * 12)) || die "$table"
}

library=$PWD/target/release/libravelin.so
cc -w -g -fno-builtin -Icapi/include tests/programs/fleet/hoard.c "$library" -o "$work/hoard"
for profile in default typed; do
    LD_PRELOAD=$library RAVELIN_OPTIONS=profile=$profile,heap_profile=$work/at-exit "$work/hoard" "$work/halfway"
    holds "$work/hoard" "$work/halfway" frees_later 300
    holds "$work/hoard" "$work/at-exit" frees_later 0
    holds "$work/hoard" "$work/at-exit" keeps_small 300
    holds "$work/hoard" "$work/at-exit" keeps_large 100
    holds "$work/hoard" "$work/at-exit" keeps_grown 300
done
target/debug/examples/hoard >"$work/rust"
holds target/debug/examples/hoard "$work/rust" keeps_300_mib 300
holds target/debug/examples/hoard "$work/rust" keeps_nothing 0

# What `ravelin profile` saves needs no program, and gives the bytes to the function that asked for them.
target/release/ravelin profile --save "$work/rust.pb" "$work/rust" >"$work/table"
grep -m1 ' MiB  *[0-9]*%' "$work/table" | grep -q ' hoard::keeps_300_mib at ' || die "$(cat "$work/table")"
table=$(go tool pprof -top -nodecount=1 "$work/rust.pb" 2>&1) || die "$table"
grep -q keeps_300_mib <<<"$table" || die "$table"

apart=(as_root unshare --mount --pid --fork --kill-child --mount-proc)
if ! "${apart[@]}" true; then
    skip sandbox "/etc, /dev/log and status --all are tested only in namespaces of their own"
    exit
fi
chmod 755 "$work"
"${apart[@]}" python3 -B tests/servers/fleet.py "$(readlink /proc/self/ns/mnt)" "$work"
