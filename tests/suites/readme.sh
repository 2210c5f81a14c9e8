#!/usr/bin/env bash
# The README's first command, and the threaded example.
set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../../scripts/lib.sh"

output=$(scripts/demo 2>&1) || die "the demo failed: $output"
grep -q '^200000 records' <<<"$output" || die "Python gave the wrong answer: $output"
grep -q '^ravelin: heap overflow: the 12-byte block at 0x' <<<"$output" || die "no report: $output"

output=$(cargo run --quiet --example threads)
[ "$output" = "400000 words, 500 distinct; 0 damaged blocks" ] || die "the example said: $output"
