#!/usr/bin/env bash
# The ordinary x86-64 library on emulated CPUs that lack AES, AVX or both.
set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../../scripts/lib.sh"
# shellcheck source=tests/programs/platforms/lib.sh
source tests/programs/platforms/lib.sh

need_packages qemu-user build-essential
cargo build --quiet --release --package libravelin
gcc "${c_flags[@]}" "$programs/program.c" -o "$built/c"
g++ "${c_flags[@]}" "$programs/program.cpp" -o "$built/cpp"

# SSE2 only; AES without AVX; AVX without AVX2; AVX2 without AES; and AVX that the kernel does not save.
for cpu in qemu64,-sse3,-cx16 Westmere max,-avx2,-bmi1,-bmi2 max,-aes,-vaes max,-xsave; do
    echo "$cpu"
    qemu=(qemu-x86_64 -cpu "$cpu" -E "LD_PRELOAD=$PWD/target/release/libravelin.so")
    if [[ $cpu = qemu64* ]]; then
        check_c 4096 "${qemu[@]}" "$built/c"
    else
        expect 0 correct "${qemu[@]}" "$built/c" correct
    fi
    check_cpp "${qemu[@]}" "$built/cpp"
done
