#!/usr/bin/env bash
# musl: libravelin.a linked statically, libravelin.so preloaded, and a static Rust program.
set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../../scripts/lib.sh"
# shellcheck source=tests/programs/platforms/lib.sh
source tests/programs/platforms/lib.sh

need_packages build-essential musl-tools strace
use_cross_rust
target=x86_64-unknown-linux-musl
release=$built/$target/release

# conda-forge has no standard library for musl, so build one that aborts on a panic and needs no unwinder.
mkdir -p "$built/no-unwinder"
ar rc "$built/no-unwinder/libunwind.a"
export RUSTC_BOOTSTRAP=1 CARGO_TARGET_X86_64_UNKNOWN_LINUX_MUSL_LINKER=musl-gcc
export RUSTFLAGS="-Cforce-unwind-tables=yes -Ctarget-feature=-crt-static -Clink-self-contained=no -L$built/no-unwinder"
flags=(--quiet --release --target "$target" "-Zbuild-std=std,panic_abort" -Zbuild-std-features=panic_immediate_abort)

cargo build "${flags[@]}" --package libravelin
musl-gcc "${c_flags[@]}" "$programs/program.c" "$release/libravelin.a" -static -o "$release/c-static"
musl-gcc "${c_flags[@]}" "$programs/program.c" -o "$release/c"
check_c 4096 "$release/c-static"
check_c 4096 env "LD_PRELOAD=$release/libravelin.so" "$release/c"

# `strict` walks the stack in each `malloc`, which must not ask the loader.
preloaded=(-E "LD_PRELOAD=$release/libravelin.so" -E RAVELIN_OPTIONS=profile=strict)
expect 0 correct strace -f --seccomp-bpf -qq -e trace=getpid -e signal=none -o "$release/calls" "${preloaded[@]}" "$release/c"
[ ! -s "$release/calls" ] || die "strict called getpid"
musl-gcc "${c_flags[@]}" -Icapi/include tests/programs/security/reuse.c "$release/libravelin.so" -o "$release/reuse"
check_buckets env "LD_LIBRARY_PATH=$release" "$release/reuse"

cargo rustc "${flags[@]}" --manifest-path "$(rust_program_manifest program)" -- \
    -Ctarget-feature=+crt-static -Crelocation-model=static
check_rust "$release/program"
