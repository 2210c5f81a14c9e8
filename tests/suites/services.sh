#!/usr/bin/env bash
# The crate's optional features, and the example service.
set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../../scripts/lib.sh"

need_packages build-essential python3
export CARGO_TARGET_DIR=$PWD/target
mixed=tests/programs/services/mixed
scratch=$PWD/target/scratch/mixed

mkdir -p "$scratch"
gcc -shared -fPIC -fno-builtin "$mixed/greeting.c" -o "$scratch/libgreeting.so"
cargo rustc --quiet --locked --release --manifest-path "$mixed/Cargo.toml" -- -L "$scratch" -Clink-arg="-Wl,-rpath,$scratch"
target/release/mixed correct_c
target/release/mixed collections

expect_report() {
    local output
    ! output=$(target/release/mixed "$1" 2>&1) || die "$1 passed unnoticed"
    grep -q "^ravelin: $2" <<<"$output" || die "$1 gave no report of $2: $output"
}
expect_report overflow_in_library 'heap overflow: the 11-byte block'
expect_report double_free_of_strdup 'double free: the 6-byte block'

features=(--quiet --package ravelin --features "allocator-api2,allocator-api2-04,std")
cargo test "${features[@]}" --test allocator_api
cargo test "${features[@]}" --doc -- allocator_api hook::frame

cargo build --quiet --locked --manifest-path examples/service/Cargo.toml
python3 -B tests/servers/service.py target/debug/ravelin-example-service
python3 -B tests/servers/service.py --profile sweep target/debug/ravelin-example-service
