#!/usr/bin/env bash
# The quick part of the comparison with glibc on real programs.
exec "$(dirname "$0")/../../scripts/real-programs" --quick python git redis nginx java go php chromium valkey
