#!/usr/bin/env bash
# One program of heap bugs on Linux and under Wine, and the example service under Wine.
set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../../scripts/lib.sh"
# shellcheck source=tests/programs/platforms/lib.sh
source tests/programs/platforms/lib.sh

need_packages build-essential python3 wine wine64 gcc-mingw-w64-x86-64-win32
use_cross_rust
target=x86_64-pc-windows-gnu
binaries=$built/$target/debug

misuse=$(rust_program_manifest misuse)
cargo run --quiet --manifest-path "$misuse"

# conda-forge has no standard library for this target. The two objects that come with one are empty on x86-64.
mkdir -p "$binaries" "$built/objects"
for object in rsbegin.o rsend.o; do
    x86_64-w64-mingw32-gcc -c -xc /dev/null -o "$built/objects/$object"
done
export RUSTC_BOOTSTRAP=1 CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUSTFLAGS="-L$built/objects"
flags=(--quiet --target "$target" -Zbuild-std -Zbuild-std-features=panic-unwind)
cargo build "${flags[@]}" --manifest-path "$misuse" --bins --examples
cargo build "${flags[@]}" --manifest-path examples/service/Cargo.toml --config profile.dev.package.ravelin.opt-level=1
x86_64-w64-mingw32-gcc -shared "$programs/prng.c" -o "$binaries/bcryptprimitives.dll"
x86_64-w64-mingw32-gcc "$programs/reloads.c" -o "$binaries/reloads.exe"

# No debugger may start at a crash, and Wine must not ask for its add-ons.
export WINEPREFIX=$built/wine WINEDEBUG=-all WINEDLLOVERRIDES="winedbg.exe=d;mscoree=d;mshtml=d" LC_ALL=C.UTF-8
trap 'wineserver --kill || true' EXIT
wine "$binaries/misuse.exe"
expect 0 "0 slots lost" wine "$binaries/reloads.exe" "Z:$binaries/examples/plugin.dll"
for profile in default lean strict; do
    python3 -B tests/servers/service.py --profile $profile wine "$binaries/ravelin-example-service.exe"
done
