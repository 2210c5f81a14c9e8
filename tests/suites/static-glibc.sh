#!/usr/bin/env bash
# libravelin.a in static and dynamic glibc programs.
set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../../scripts/lib.sh"
# shellcheck source=tests/programs/platforms/lib.sh
source tests/programs/platforms/lib.sh

need_packages build-essential
cargo build --quiet --release --package libravelin

for linking in -static -static-pie -pie; do
    echo "$linking"
    gcc "${c_flags[@]}" $linking "$programs/program.c" target/release/libravelin.a -o "$built/c$linking"
    g++ "${c_flags[@]}" $linking "$programs/program.cpp" target/release/libravelin.a -o "$built/cpp$linking"
    check_c "$(getconf PAGESIZE)" "$built/c$linking"
    check_cpp "$built/cpp$linking"
done

# Without an index to the unwind tables all call sites look alike, and that must be said.
spray=(gcc "${c_flags[@]}" -static -Icapi/include tests/programs/security/reuse.c target/release/libravelin.a -o "$built/reuse")
"${spray[@]}" -Wl,--no-eh-frame-hdr
RAVELIN_OPTIONS=profile=strict expect 0 "ravelin: warning: call sites cannot be told apart" "$built/reuse" spray
"${spray[@]}" -Wl,--eh-frame-hdr
check_buckets "$built/reuse"
