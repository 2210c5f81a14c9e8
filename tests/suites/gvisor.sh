#!/usr/bin/env bash
# gVisor, a kernel that sandboxes run on: heap bugs and real programs in every production profile.
set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../../scripts/lib.sh"
# shellcheck source=tests/programs/platforms/lib.sh
source tests/programs/platforms/lib.sh

here=$built/gvisor
library=$PWD/target/release/libravelin.so

# Each system call is slow there, so these programs make few. They print what must not depend on the allocator.
real_programs() {
    PYTHONMALLOC=malloc "$@" /usr/bin/python3 -S "$programs/workload.py"
    "$@" sqlite3 :memory: "CREATE TABLE t AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 30000)
        SELECT i, printf('%.*c', i * 7919 % 500, 'x') AS s FROM n; CREATE INDEX by_text ON t(s, i);
        DELETE FROM t WHERE i % 3; VACUUM; SELECT count(*), length(group_concat(s)) FROM t"
    "$@" jq -n '[range(20000) | {key: "k\(. * 7919 % 5003)", value: [range(. % 9)]}] | from_entries | tojson | length'
}

if [ "${1:-}" = --inside ]; then
    preloaded=(env "LD_PRELOAD=$library")
    for profile in default lean strict sweep typed; do
        export RAVELIN_OPTIONS=profile=$profile
        expect 0 correct "${preloaded[@]}" "$here/c" correct
        check_c_bugs "${preloaded[@]}" "$here/c"
        real_programs "${preloaded[@]}" 2>&1 | diff "$here/results" -
    done
    unset RAVELIN_OPTIONS
    check_cpp "${preloaded[@]}" "$here/cpp"
    for size in 4000 $((16 << 20)); do
        expect 0 "" "${preloaded[@]}" "$here/peaks" "$size"
    done
    exit
fi

need_packages runsc build-essential python3 sqlite3 jq
rm -rf "$here" && mkdir "$here"
# The sandbox has loopback alone, and its writes stay in it.
sandbox=(as_root runsc --root "$here/state" --network=none --ignore-cgroups --platform=ptrace "do")
"${sandbox[@]}" true </dev/null 2>&1 | cat || { skip sandbox "gVisor does not start here" && exit; }

cargo build --quiet --release --package libravelin
gcc "${c_flags[@]}" "$programs/program.c" -o "$here/c"
gcc "${c_flags[@]}" "$programs/peaks.c" -o "$here/peaks"
g++ "${c_flags[@]}" "$programs/program.cpp" -o "$here/cpp"
real_programs env >"$here/results"
# Through a pipe, since gVisor would write to a file from its start.
"${sandbox[@]}" env "PATH=$PATH" tests/suites/gvisor.sh --inside </dev/null 2>&1 | cat
