#!/usr/bin/env bash
# On another system or CPU, the first error says what is supported.
set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../../scripts/lib.sh"
# shellcheck source=tests/programs/platforms/lib.sh
source tests/programs/platforms/lib.sh

use_cross_rust
for target in x86_64-pc-windows-msvc powerpc64le-unknown-linux-gnu; do
    if output=$(cargo check --quiet --package ravelin --target $target 2>&1); then
        die "the crate compiled for $target"
    fi
    [[ $output = "error: Ravelin supports Linux on "* ]] || die "for $target: $(head -20 <<<"$output")"
done
