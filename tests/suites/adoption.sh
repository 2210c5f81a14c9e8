#!/usr/bin/env bash
# The crate in a team's unoptimised build: options in a library, hooks, a Python module, and debugging tools.
set -euo pipefail
# shellcheck source=tests/support/outside.sh
source "$(dirname "$0")/../support/outside.sh"

need_packages build-essential python3 valgrind jq
checkout=$PWD sources=$PWD/tests/programs/adoption built=$PWD/target/adoption
export CARGO_TARGET_DIR=$built/target

# project NAME LINE...: makes a project with those lines in its manifest, and moves into it.
project() {
    mkdir -p "$built/$1"
    cd "$built/$1"
    cp "$checkout/Cargo.lock" .
    printf '%s\n' "package = { name = '$1', edition = '2024', resolver = '3' }" "${@:2}" \
        'profile.dev = { debug = "limited", package."*".debug = false }' '[workspace]' >Cargo.toml
}

says() {
    grep -qE -- "$1" "$work/said" || die "nothing matches '$1' in: $(cat "$work/said")"
}

echo "configure! in a library, and in two places"
project library "lib.path = '$sources/library.rs'" "dependencies.serde_json = '1'" \
    "dependencies.ravelin = { path = '$checkout', features = ['std', 'serde'] }" \
    "bin = [{ name = 'program', path = '$sources/program.rs' }, { name = 'twice', path = '$sources/twice.rs' }]"
quietly cargo run --bin program limit
fails_with configure_may_be_used_only_once cargo build --bin twice

echo "a hook that needs much stack, at a fault"
status=0
RAVELIN_OPTIONS=profile=trap "$built/target/debug/program" dangling 2>"$work/said" || status=$?
[ $status = $((128 + 6)) ] || die "ended with $status: $(cat "$work/said")"
says '^ravelin: read after free'
says '^backtrace: .*program::read_after_free'
says '^ravelin: note: the stacks of report [0-9a-f]{16}, by name'
says '^ +[0-9]+: .*program::make at .*/program.rs:7$'
! grep -E '^ +[0-9]+: .* at /rustc/.*inlined in' "$work/said" || die "a frame's line holds inlined code of std"
says '^allocated in .*program::make at .*/program.rs:7$'
sed -n 's/^json: //p' "$work/said" | jq -e '.size == 24 and .offset == 5 and .block.end - .block.start == 24
    and any(.freed_at[].symbols[]; .function == "program::read_after_free" and .line == 15)
    and (.frames[0].module | endswith("/program"))' >/dev/null || die "wrong JSON in: $(cat "$work/said")"

echo "who serves"
project serving "dependencies.ravelin.path = '$checkout'" "features = { global = [], options = [], pools = [] }" \
    "bin = [{ name = 'serving', path = '$sources/serving.rs' }, { name = 'unnamed', path = '$sources/unnamed.rs' }]"
serving=$built/target/debug/serving
# serves FEATURES OUTPUT [VARIABLE=VALUE...]: the program prints that, and Ravelin nothing.
serves() {
    quietly cargo build --bin serving --features "$1"
    env "${@:3}" "$serving" >"$work/said" 2>&1
    [ "$(cat "$work/said")" = "$2" ] || die "with '$1', expected '$2' but got: $(cat "$work/said")"
}
serves "" "rust=false malloc=false"
(cd "$checkout" && CARGO_TARGET_DIR=target quietly cargo build --release --package libravelin)
serves "" "rust=true malloc=true" "LD_PRELOAD=$checkout/target/release/libravelin.so"
serves "" "rust=false malloc=false" "LD_PRELOAD=$checkout/target/release/libravelin.so" RAVELIN_OPTIONS=enabled=off
serves global,options "rust=true malloc=false"
# The check at start-up allocates, which must not cost Rust its handler for faults.
RAVELIN_OPTIONS=profile=trap fails_with "has overflowed its stack" "$serving" recurse
quietly cargo run --bin serving --features options
"$serving" 2>"$work/said" >/dev/null
says "^ravelin: warning: .configure!. has no effect on Rust's allocations"
cargo run --quiet --bin serving --features pools 2>"$work/said" >/dev/null
[ "$(grep -c ^ravelin: "$work/said")" = 1 ] || die "more than the limit's line in: $(cat "$work/said")"
says 'memory_limit=1m'
serves options,ravelin/replace-malloc "rust=true malloc=true"
fails_with "use ravelin as _" cargo build --bin unnamed --features options,ravelin/replace-malloc

echo "a Python module"
project hardened "lib = { path = '$sources/module.rs', crate-type = ['cdylib'] }" \
    "dependencies = { ravelin.path = '$checkout', pyo3 = '0.30' }"
PYO3_PYTHON=python3 PYO3_BUILD_EXTENSION_MODULE=1 quietly cargo build
cp "$built/target/debug/libhardened.so" "$work/hardened.so"
PYTHONPATH=$work python3 -c 'import concurrent.futures as futures, hardened
assert set(futures.ThreadPoolExecutor(4).map(hardened.total, [1000] * 8)) == {hardened.total(1000)} == {499500}'
PYTHONPATH=$work is_caught python3 -c 'import hardened; hardened.overflow()'

echo "Valgrind"
project overflow "bin = [{ name = 'overflow', path = '$sources/overflow.rs' }]" "dependencies.ravelin.path = '$checkout'"
quietly cargo build
program=$built/target/debug/overflow
valgrind --quiet --error-exitcode=9 "$program" >"$work/said" 2>&1 || die "a false alarm: $(cat "$work/said")"
says '^ravelin: note: Memcheck watches'
fails_with "0 bytes after a block of size 24" valgrind --quiet --error-exitcode=9 "$program" bug
valgrind --quiet --tool=none "$program" >"$work/said"
says 'own block: true'

echo "AddressSanitizer: in the C code of a program, and then in its Rust code"
LD_PRELOAD=$(gcc -print-file-name=libasan.so) ASAN_OPTIONS=detect_leaks=0 "$program" >"$work/said" 2>&1
says '^ravelin: note: AddressSanitizer watches'
says 'own block: false'
host=$(rustc --print host-tuple)
export RUSTC_BOOTSTRAP=1 RUSTFLAGS=-Zsanitizer=address
quietly cargo build --target "$host"
ASAN_OPTIONS=detect_leaks=0 "$built/target/$host/debug/overflow" >"$work/said"
says 'protected: false'
fails_with "AddressSanitizer: heap-buffer-overflow" "$built/target/$host/debug/overflow" bug
fails_with "Ravelin cannot protect this build" cargo check --target "$host" --features ravelin/require-protection
