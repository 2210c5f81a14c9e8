#!/usr/bin/env bash
# The compiler pass: its lints and unit tests, the tokens of small programs, and a build of Lua.
set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../../scripts/lib.sh"

need_packages build-essential clang-19 lld-19 llvm-19-dev jq

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd pass
strict=(-Wall -Wextra -Werror)
recorder=(-L"$work" -lrecorder "-Wl,-rpath,$work")

run() {
    echo "$1"
    timeout 60 "$work/$1" || die "$1 failed"
}

check_tokens() {
    local level
    for level in -O0 -O2; do
        ./cc "${strict[@]}" $level -g tests/paths.c tests/wrapper.c "${recorder[@]}" -o "$work/paths$level"
        run "paths$level"
        ./c++ "${strict[@]}" $level -g tests/exceptions.cpp "${recorder[@]}" -o "$work/exceptions$level"
        run "exceptions$level"
    done

    # The context crosses from one instrumented module to another.
    ./cc "${strict[@]}" -O2 -shared -fPIC tests/wrapper.c -o "$work/libwrapper.so"
    ./cc "${strict[@]}" -O2 -c tests/paths.c -o "$work/paths.o"
    ./cc "${strict[@]}" -O2 "$work/paths.o" -lwrapper "${recorder[@]}" -o "$work/two-modules"
    run two-modules

    ./c++ "${strict[@]}" -O2 tests/own_new.cpp "${recorder[@]}" -o "$work/own-new"
    run own-new
    ./cc "${strict[@]}" -static tests/early.c -o "$work/early"
    run early
}

# A stack depth of zero leaves the pass alone to do the work.
check_isolation() {
    local programs=../tests/programs/typed
    ./cc "${strict[@]}" -O2 $programs/sites.c -o "$work/sites-c"
    ./c++ "${strict[@]}" -O2 $programs/sites.cpp -o "$work/sites-c++"
    diff <(RAVELIN_OPTIONS=profile=typed,context_depth=0 "$work/sites-c") - <<<$'loop: bounded\ndirect: apart\nwrapped: apart\ngrown: apart'
    diff <(RAVELIN_OPTIONS=profile=typed,context_depth=0 "$work/sites-c++") - <<<$'loop: bounded\ndirect: apart\nwrapped: apart'
    RAVELIN_OPTIONS=profile=default "$work/sites-c" | grep -c overlaps | grep -qx 3 || die "the spray hits nothing"
}

check_lua() {
    local lua pools
    lua=$(./lua-source)
    [ "$(cat "$lua"/*.c | wc -l)" -ge 20000 ] || die "$lua is smaller than expected"

    clang-19 -DLUA_USE_POSIX -I"$lua" "$lua"/*.c tests/lua.c -lm -o "$work/lua-plain"
    ./cc -O2 -DLUA_USE_POSIX -I"$lua" "$lua"/*.c tests/lua.c -lm -o "$work/lua-pass"
    "$work/lua-plain" tests/workload.lua >"$work/expected"
    pools=$(RAVELIN_OPTIONS=profile=typed,context_depth=0,verify_at_exit "$work/lua-pass" tests/workload.lua --pools \
        2>&1 >"$work/found") || die "Lua failed: $pools"
    diff "$work/expected" "$work/found" || die "Lua's output differs under the pass"
    echo "Lua: same output, $pools pools"
    # All of Lua's allocations come from one call to realloc, and the script makes about 300,000.
    ((pools >= 200 && pools <= 10000)) || die "expected 200 to 10,000 pools"
}

(cd .. && cargo build --quiet --release)
cargo test --quiet --release --locked -p ravelin-pass-graph
clang-19 "${strict[@]}" -O1 -fexceptions -shared -fPIC tests/recorder.c -o "$work/librecorder.so"
check_tokens
check_isolation
check_lua
