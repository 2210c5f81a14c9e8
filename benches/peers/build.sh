#!/usr/bin/env bash
# Leaves scudo.so, hardened_malloc.so and mimalloc_secure.so in target/peers, ready for LD_PRELOAD.
set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../../scripts/lib.sh"

need_packages clang-19 libclang-rt-19-dev g++ jq
out=target/peers
mkdir -p "$out"

crate_folder() {
    cargo metadata --quiet --locked --format-version 1 --manifest-path benches/peers/Cargo.toml |
        jq -er --arg name "$1" '.packages[] | select(.name == $name) | .manifest_path | rtrimstr("/Cargo.toml")'
}

build_scudo() {
    local library
    library="$(clang-19 -print-resource-dir)/lib/linux/libclang_rt.scudo_standalone-$(uname -m).so"
    [ -f "$library" ] || die "Scudo is not at $library: install LLVM 19's compiler-rt"
    cp "$library" "$1"
}

# The crates build static archives without the C++ operators, so their sources are compiled here
# with the crates' own settings.
build_hardened_malloc() {
    local crate sources flags
    crate=$(crate_folder hardened-malloc-sys)
    sources=$crate/vendor/hardened-malloc
    mapfile -t flags < <(sed -n 's/ //g; s/^[A-Z]/-D&/p' "$crate/config-default.conf" | grep -v CXX_ALLOCATOR)
    flags+=(-DCONFIG_CXX_ALLOCATOR=true -D_GNU_SOURCE -O3 -flto -fPIC -fvisibility=hidden -fno-plt -I"$sources/include")
    clang++-19 "${flags[@]}" -std=c++17 -fsized-deallocation -c "$sources/new.cc" -o "$out/new.o"
    clang-19 "${flags[@]}" -std=c23 -shared "$sources"/*.c "$out/new.o" -lstdc++ -Wl,-z,defs -o "$1"
    rm "$out/new.o"
}

# Version 2, whose secure mode stops more heap bugs than that of version 3.
# Compiled as C++, so that a failed `new` throws.
build_mimalloc_secure() {
    local sources
    sources=$(crate_folder libmimalloc-sys)/c_src/mimalloc/v2
    clang++-19 -x c++ -std=c++17 -O3 -fPIC -shared -fvisibility=hidden -ftls-model=initial-exec -fno-builtin-malloc \
        -DNDEBUG -DMI_DEBUG=0 -DMI_SECURE=4 -DMI_MALLOC_OVERRIDE -DMI_SHARED_LIB -DMI_SHARED_LIB_EXPORT \
        -I"$sources/include" "$sources/src/static.c" -Wl,-z,defs -o "$1"
}

for peer in scudo hardened_malloc mimalloc_secure; do
    library=$out/$peer.so
    if [ "$library" -nt benches/peers/build.sh ] && [ "$library" -nt benches/peers/Cargo.lock ]; then continue; fi
    echo "building: $library" >&2
    "build_$peer" "$library.new"
    # A library that replaces only part of the interface would be measured as glibc.
    symbols=$(nm -D --defined-only "$library.new")
    for symbol in malloc free realloc _Znwm _ZdlPvm; do
        grep -qw "$symbol" <<<"$symbols" || die "$peer does not export $symbol"
    done
    mv "$library.new" "$library"
done
