#!/usr/bin/env bash
# Debian's Apache on libravelin_apr.so, and the recipe for nginx.
set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../../scripts/lib.sh"

need_packages build-essential python3 apache2-bin nginx-light
cargo build --quiet --release

python3 -B tests/servers/apache.py
python3 -B tests/servers/nginx.py
