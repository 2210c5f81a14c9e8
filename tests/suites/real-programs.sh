#!/usr/bin/env bash
# The quick part of the comparison with glibc on real programs.
set -euo pipefail
compare=("$(dirname "$0")/../../scripts/real-programs" --quick)
"${compare[@]}" python git redis nginx java go php chromium valkey
RAVELIN_OPTIONS=profile=sweep "${compare[@]}" redis nginx java go
