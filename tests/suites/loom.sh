#!/usr/bin/env bash
# Runs the lock, the slots' words and the hand-over between caches and bags through loom's interleavings.
set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../../scripts/lib.sh"

# The models are small, so building them is most of the time.
export RUSTFLAGS="--cfg loom" CARGO_TARGET_DIR=target/loom CARGO_PROFILE_DEV_OPT_LEVEL=0 CARGO_PROFILE_DEV_DEBUG=0
output=$(cargo test --quiet --package ravelin --lib races::) || die "$output"
grep '^test result: ok. [1-9]' <<<"$output" || die "no test ran"
