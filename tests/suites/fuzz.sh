#!/usr/bin/env bash
# Real fuzzers: short seeded runs against Ravelin itself, and the example harnesses with their planted bugs.
set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../../scripts/lib.sh"
# shellcheck source=fuzz/lib.sh
source fuzz/lib.sh

if command -v cargo-fuzz >/dev/null; then
    cargo fuzz build --sanitizer none --target-dir target/fuzz
else
    # What `cargo fuzz` does, without the minutes that installing it takes.
    flags="--cfg fuzzing -Cdebug-assertions -Ccodegen-units=1 -Cpasses=sancov-module"
    for flag in level=4 inline-8bit-counters pc-table trace-compares; do
        flags+=" -Cllvm-args=-sanitizer-coverage-$flag"
    done
    RUSTFLAGS=$flags cargo build --release --manifest-path fuzz/Cargo.toml --target "$host" --target-dir target/fuzz \
        --config 'profile.release.debug="line-tables-only"'
fi
targets=$PWD/target/fuzz/$host/release

scratch=$PWD/target/scratch/fuzz
rm -rf "$scratch"
mkdir -p "$scratch"
cargo build --quiet --release
link=(-g -O1 -fsanitize=fuzzer -Icapi/include -Ltarget/release "-Wl,-rpath,$PWD/target/release" -lravelin)
clang-19 fuzz/examples/names.c "${link[@]}" -o "$scratch/names"
clang-19 tests/programs/fuzz_over_read.c -fsanitize-coverage=trace-loads,trace-stores "${link[@]}" -o "$scratch/traced"
clang++-19 -std=c++17 fuzz/examples/nesting.cpp "${link[@]}" -o "$scratch/nesting"
clang-19 tests/programs/fuzz_faults.c -g -fsanitize=fuzzer -o "$scratch/faults"
library=$PWD/target/release/libravelin.so
cd "$scratch"

# One of the model's heaps has a trap budget that is meant to run out. Whether it does depends on the inputs.
expected='^ravelin: warning: some blocks cannot be trapped'

# passes RUNS TARGET [FLAG...]
passes() {
    "${@:2}" -seed=1 -runs="$1" >log 2>&1 || die "$2 found something: $(tail -40 log)"
    ! grep -v "$expected" log | grep -A8 '^ravelin:' >&2 || die "$2 made the report above"
    echo "ok: ${2##*/} passes $1 inputs"
}

# finds BUG TARGET: the fuzzer reports BUG, and the input that it saves gives the same report alone.
finds() {
    local found replayed
    rm -f saved
    # The limit is far beyond what any of the bugs needs.
    ! "$2" -seed=1 -runs=50000000 -max_len=64 -exact_artifact_path=saved >log 2>&1 || die "$2 missed: $1"
    found=$(grep -m1 "^ravelin: $1" log) || die "$2 did not report $1: $(tail -40 log)"
    ! "$2" saved >log 2>&1 || die "the input that $2 saved does not reproduce: $1"
    replayed=$(grep -m1 '^ravelin: ' log) || die "$2 gave no report alone: $(tail -40 log)"
    [ "${found%% at 0x*}" = "${replayed%% at 0x*}" ] || die "found '$found', but replayed '$replayed'"
    echo "ok: ${2##*/} finds and replays: $1"
}

passes 1500 "$targets/actions" -len_control=0 -max_len=200
passes 1500 "$targets/misuse" -len_control=0 -max_len=200
passes 3000 "$targets/options"
passes 100000 "$targets/unwind_tables"
passes 50000 "$targets/store"
passes 50000 "$targets/store_commands"

# minimises BUG LINE: what is left of the saved input fails under any seed, at the named line of the store.
minimises() {
    local seed
    finds "$1" "$targets/store"
    # `cargo fuzz tmin` runs this.
    "$targets/store" -seed=1 -minimize_crash=1 -runs=1000 -exact_artifact_path=least saved >log 2>&1 ||
        die "could not minimise: $(tail -40 log)"
    [ "$(wc -c <least)" -le "$(wc -c <saved)" ] || die "the minimised input has grown"
    for seed in 1 2 3 4; do
        ! RAVELIN_OPTIONS=seed=$seed "$targets/store" least >log 2>&1 || die "the minimised input passes: $1"
        grep -q "^ravelin: $1" log || die "the minimised input is not reported as $1: $(tail -40 log)"
    done
    grep -qE " $2 at .*/planted/mod.rs:[0-9]+\$" log || die "no frame names $2: $(cat log)"
}
PLANTED=read-after-free minimises "read after free" apply
PLANTED=under-read minimises "heap under-read" last_byte
PLANTED=over-read minimises "heap over-read" checksum
PLANTED=copy-over-read minimises "heap over-read" copy_to
PLANTED=input-over-read minimises "heap over-read" apply
PLANTED=overflow finds "heap overflow" "$targets/store"
PLANTED=write-after-free finds "write after free" "$targets/store"
PLANTED=double-free finds "double free" "$targets/store"
PLANTED=oversized finds "oversized allocation" "$targets/store"
PLANTED=leak finds "memory leak" "$targets/store_commands"
# `cargo fuzz` shows a structured input this way.
RUST_LIBFUZZER_DEBUG_PATH=shown "$targets/store_commands" saved >log 2>&1
grep -q '^    "+' shown || die "the saved input is not shown as commands: $(cat shown)"

# request TEXT: runs the library that has its own allocator and options on that input.
request() {
    printf %s "$1" >request
    "$targets/library" request >log 2>&1
}
request big || die "the library's limit is in force: $(cat log)"
grep -q 'configure!. is ignored' log || die "no note on the library's options: $(cat log)"
! request panic || die "a panic passed"
grep -q 'the reply is wrong' log || die "a panic lost its message: $(cat log)"
! request damage || die "damage passed"
grep -A2 '^ravelin: heap underflow' log | grep -q 'the check before a panic' || die "a panic hid damage: $(cat log)"
echo "ok: a library with its own allocator and options, and damage before a panic"

finds "heap overflow" ./names
finds "write after free" ./nesting
finds "heap over-read" ./traced

# saves OPTIONS FAULT TEXT: the fuzzer keeps the input that faults, though Ravelin's handler was there before its own.
saves() {
    rm -f saved
    # Clang links a sanitizer's handler for faults, which a Rust harness does not have.
    ! UBSAN_OPTIONS=handle_segv=0 LD_PRELOAD=$library RAVELIN_OPTIONS=$1 FAULT=$2 \
        ./faults -seed=1 -runs=100 -exact_artifact_path=saved >log 2>&1 || die "no fault of kind $2 under $1"
    [ -s saved ] || die "the input was not saved under $1, for a fault of kind $2: $(tail -40 log)"
    grep -q "$3" log || die "no '$3' under $1: $(tail -40 log)"
    echo "ok: the input is saved under $1, for a fault of kind $2"
}
for options in explain_faults profile=trap trap_sample=100; do
    saves "$options" null "libFuzzer: deadly signal"
    saves "$options" large "^ravelin: write after free"
done
saves profile=trap small "^ravelin: write after free"

# Coverage of the allocator would slow every harness down, and mislead its fuzzer.
is_instrumented() {
    objdump --disassemble="$1" "$targets/store" >code
    grep -q ret code || die "no code for $1"
    grep -qE '__sancov|__sanitizer_cov' code
}
is_instrumented rust_fuzzer_test_input || die "instrumentation cannot be recognised"
for function in alloc dealloc place release turn take_guarded of_input set_guarding; do
    symbol=$(nm "$targets/store" | grep -o "__sanitizer_ravelin_.*_$function\$") || die "no symbol for $function"
    ! is_instrumented "$symbol" || die "$symbol is instrumented"
done

# libFuzzer must be spared the allocator's counters, and none of the harness's.
"$targets/store" -runs=0 >log 2>&1
watched=$(sed -n 's/^INFO: Loaded .* modules *(\([0-9]*\) inline.*/\1/p' log)
all=$((0x$(objdump --section-headers "$targets/store" | awk '$2 == "__sancov_cntrs" { print $3 }')))
[ $((4 * watched)) -lt $all ] || die "libFuzzer watches $watched of $all counters"
