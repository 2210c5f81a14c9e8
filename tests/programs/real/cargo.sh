#!/usr/bin/env bash
# A release build of this project, which must give the same bytes.
# shellcheck source=tests/programs/real/lib.sh
source "$ROOT/tests/programs/real/lib.sh"

# The rustc executable defines jemalloc's malloc, which no preloading overrides. The compiler itself is
# a shared library, so start that from an executable that defines none.
sysroot=$(rustc --print sysroot)
driver=$(echo "$sysroot"/lib/librustc_driver-*.so)
entry=$(nm -D --defined-only "$driver" | grep -oE '\S*17rustc_driver_impl4main(17h\S*)?$') || fail "no main in $driver"
echo "void $entry(void); int main(void) { $entry(); }" | cc -xc - -xnone "$driver" -Wl,-rpath,"$sysroot/lib" -o rustc
require_binding librustc_driver ./rustc --version

cargo fetch --quiet --manifest-path "$ROOT/Cargo.toml"
RUSTC=$PWD/rustc preloaded cargo build --offline --release --package libravelin \
    --manifest-path "$ROOT/Cargo.toml" --target-dir build
sha256sum build/release/libravelin.{so,a}
