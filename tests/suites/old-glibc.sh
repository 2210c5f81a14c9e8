#!/usr/bin/env bash
# glibc 2.28, the oldest that is supported. Its threads are in a library of their own, with a constructor.
set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../../scripts/lib.sh"
# shellcheck source=tests/programs/platforms/lib.sh
source tests/programs/platforms/lib.sh

need_packages build-essential
here=$built/old-glibc
library=$here/release/libravelin.so

# Makes the commands below use that version of glibc.
use_glibc() {
    sysroot=$(need_conda "glibc-$1" "sysroot_linux-64=$1")/x86_64-conda-linux-gnu/sysroot
    loader=$sysroot/lib64/ld-linux-x86-64.so.2
    old=("--sysroot=$sysroot" "-B$sysroot/usr/lib64" "-L$sysroot/usr/lib64" "-L$sysroot/lib64")
}

# build OUTPUT SOURCE FLAG...
build() {
    gcc "${c_flags[@]}" "${old[@]}" -isystem "$sysroot/usr/include" -Icapi/include "tests/programs/$2" "${@:3}" -ldl \
        "-Wl,--dynamic-linker=$loader,--disable-new-dtags,-rpath=$sysroot/lib64" -o "$here/$1"
}

# Up to 2.35, a loader that is run as a command overwrites the count of arguments. This build of 2.28 has the
# fix, so start-up is tested on 2.17. The last preload makes the first call come before Ravelin's constructor.
use_glibc 2.17
cargo rustc --quiet --release --package libravelin --crate-type cdylib --target-dir "$here" -- "${old[@]/#/-Clink-arg=}"
build c platforms/program.c
build earlier.so compat/wrappers.c -shared -fPIC -Wl,-z,initfirst
for preload in "$library" "libpthread.so.0 $library" "libpthread.so.0 $library $here/earlier.so"; do
    arguments=()
    for _ in 1 2 3 4; do
        RAVELIN_OPTIONS=help,delay=7 expect $((128 + 6)) ".*delay=7" \
            env "LD_PRELOAD=$preload" "$loader" "${arguments[@]}" "$here/c" twice 24
        arguments+=(--inhibit-cache)
    done
done

use_glibc 2.28
build c platforms/program.c
build forks.so compat/forks_library.c -shared -fPIC
build forks compat/forks.c "$here/forks.so"
build popen compat/popen_forks.c
build kept fleet/kept.c "$library" -D_Fork=fork
build sandbox compat/sandbox.c
build loader_lock.so compat/loader_lock.c -shared -fPIC -Wl,-Bsymbolic
build loader_lock compat/loader_lock.c
build reuse security/reuse.c -no-pie

# The last library that asks for the first constructor gets it.
libpthread_first=(env "LD_PRELOAD=$library")
ravelin_first=(env "LD_PRELOAD=libpthread.so.0 $library")
first_constructor() {
    "$@" LD_DEBUG=files "$here/c" twice 24 2>&1 | sed -n 's|.*calling init: .*/||p' | sed -n 1p || true
}
[ "$(first_constructor "${libpthread_first[@]}")" = libpthread.so.0 ] || die "libpthread does not come first"
[ "$(first_constructor "${ravelin_first[@]}")" = libravelin.so ] || die "Ravelin does not come first"

# The thread rests before its first check, so these run beside the rest.
check_background() {
    export RAVELIN_OPTIONS=background=on
    expect_report "heap overflow" "$@" "$here/kept" sleeps
    expect 0 "  noticed in the background check" "$@" "$here/kept" child_sleeps
    expect 0 "" "$@" "$here/forks" among_threads
}
check_background "${libpthread_first[@]}" &
one=$!
check_background "${ravelin_first[@]}" &
other=$!

check_forks() {
    local case
    for case in among_threads with_handlers_from_before_and_after among_streams \
        streams_work_after_a_fork_without_threads children_draw_other_addresses children_do_not_inherit_the_next_slot; do
        expect 0 "" "$@" "$here/forks" $case
    done
}
check_forks "${libpthread_first[@]}"
check_forks "${ravelin_first[@]}"
expect 0 '2\.28$' "${libpthread_first[@]}" "$here/popen"
check_c 4096 "${libpthread_first[@]}" "$here/c"

# Buckets must not ask the loader.
for profile in default lean strict typed; do
    RAVELIN_OPTIONS=profile=$profile expect 0 "" "${libpthread_first[@]}" "$here/sandbox" makes_only_glibcs_calls
done
export RAVELIN_OPTIONS=profile=strict
expect 0 "" "${libpthread_first[@]}" "$here/loader_lock" "$here/loader_lock.so"
# In half of the runs, the library lies in a gap between the loader's segments.
for _ in {1..8}; do check_buckets "${libpthread_first[@]}" "$here/reuse"; done

wait $one
wait $other
