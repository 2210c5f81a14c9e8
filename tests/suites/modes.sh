#!/usr/bin/env bash
# Each mode can be left out: with its folder deleted, the crate passes its tests and the library runs programs.
# These builds have the debug assertions that the release libraries lack.
set -euo pipefail
# shellcheck source=tests/support/outside.sh
source "$(dirname "$0")/../support/outside.sh"
# shellcheck source=tests/programs/platforms/lib.sh
source tests/programs/platforms/lib.sh

need_packages build-essential
declare -A folders=([sweep]=src/mode/sweep [trap]=src/mode/trap [typed]=src/mode/typed [fuzz]=src/mode/fuzz)
# Building is most of the time, so nothing is optimised.
export CARGO_TARGET_DIR=$PWD/target/modes CARGO_PROFILE_DEV_OPT_LEVEL=0 CARGO_PROFILE_DEV_DEBUG=0 CARGO_INCREMENTAL=0
gcc "${c_flags[@]}" "$programs/program.c" -o "$work/program"
program=(env "LD_PRELOAD=$CARGO_TARGET_DIR/debug/libravelin.so" "$work/program")

for mode in sweep trap typed fuzz; do
    echo "without $mode"
    tree=$CARGO_TARGET_DIR/without-$mode
    rm -rf "$tree"
    mkdir -p "$tree"
    git ls-files -z --cached --others --exclude-standard | xargs -0 cp -p --parents -t "$tree"
    rm -r "${tree:?}/${folders[$mode]}"
    # RUSTFLAGS would do the same, but would build the dependencies again for each mode.
    printf '#!/bin/sh\nexec "$@" --cfg '\''ravelin_without="%s"'\'' -D warnings\n' "$mode" >"$tree/rustc"
    chmod +x "$tree/rustc"
    cargo=(env -C "$tree" "RUSTC_WORKSPACE_WRAPPER=$tree/rustc" cargo)

    quietly "${cargo[@]}" build --package libravelin
    expect 0 "test result: ok. [1-9]" "${cargo[@]}" test --package ravelin --lib heap::tests::homes
    for profile in default sweep trap typed fuzz; do
        export RAVELIN_OPTIONS=profile=$profile
        if [ $profile = $mode ]; then
            expect 0 "ravelin: warning: .profile=$mode. has no effect" "${program[@]}" correct
        else
            expect 0 correct "${program[@]}" correct
        fi
        expect_report "heap overflow" "${program[@]}" overflow 24
    done
    unset RAVELIN_OPTIONS
done
