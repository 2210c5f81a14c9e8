# shellcheck shell=bash
# Shared by the suites that test other platforms. Source it after scripts/lib.sh.

programs=$PWD/tests/programs/platforms
built=$PWD/target/platforms
mkdir -p "$built"
ulimit -c 0

# The compiler must assume nothing about malloc, so that it keeps deliberate bugs.
# shellcheck disable=SC2034
c_flags=(-O0 -w -fno-builtin -pthread)

# Makes `cargo` the oldest supported one, with the libraries of the other targets.
use_cross_rust() {
    local prefix
    prefix=$(need_conda rust-cross rust=1.88.0 rust-src=1.88.0 \
        rust-std-{aarch64-unknown-linux-gnu,x86_64-pc-windows-msvc,powerpc64le-unknown-linux-gnu}=1.88.0)
    export PATH=$prefix/bin:$PATH CARGO_TARGET_DIR=$built
}

# rust_program_manifest NAME: prints the manifest of a crate of NAME.rs, which uses Ravelin as a user's would.
rust_program_manifest() {
    local crate=$built/$1
    mkdir -p "$crate"
    cp Cargo.lock "$crate"
    cat >"$crate/Cargo.toml" <<TOML
package = { name = "$1", edition = "2024" }
bin = [{ name = "$1", path = "$programs/$1.rs" }]
example = [{ name = "plugin", path = "$programs/../compat/plugin.rs", crate-type = ["cdylib"] }]
dependencies.ravelin.path = "$PWD"
profile.dev = { debug = false, package.ravelin.opt-level = 1 }
profile.release = { panic = "abort", lto = "fat", codegen-units = 1 }
[workspace]
TOML
    echo "$crate/Cargo.toml"
}

# expect STATUS TEXT COMMAND...: the command ends with that status, and a line of its output starts with the text.
expect() {
    local wanted=$1 text=$2 status=0 output
    shift 2
    output=$("$@" 2>&1) || status=$?
    if [ "$status" != "$wanted" ] || { [ -n "$text" ] && ! grep -q "^$text" <<<"$output"; }; then
        die "$* ended with $status; expected $wanted and '$text':"$'\n'"$output"
    fi
}

expect_report() { expect $((128 + 6)) "ravelin: $1" "${@:2}"; }
expect_fault() { expect $((128 + 11)) "" "$@"; }

# check_c PAGE COMMAND...: the command runs program.c on Ravelin, with pages of that size.
check_c() {
    local page=$1 profile
    shift
    for profile in default lean strict sweep typed trap; do
        RAVELIN_OPTIONS=profile=$profile expect 0 "correct with $page-byte pages" "$@" correct
    done
    check_c_bugs "$@"
}

check_c_bugs() {
    local size large=3000000
    for size in 24 5000 $large; do
        expect_report "heap overflow" "$@" overflow "$size"
        expect_report "double free" "$@" twice "$size"
        expect_report "invalid free" "$@" interior "$size"
    done
    expect_report "heap underflow" "$@" underflow 24
    expect_report "write after free" "$@" stale 24
    # That profile checks a freed slot of this size by its canary alone.
    [ "${RAVELIN_OPTIONS:-}" = profile=lean ] || expect_report "write after free" "$@" stale 5000
    expect_fault "$@" stale $large
    expect_fault "$@" overrun $large
}

# check_buckets COMMAND...: the command runs security/reuse.c, whose call sites must fall into several buckets.
check_buckets() {
    local groups
    groups=$(RAVELIN_OPTIONS=profile=strict "$@" spray | tr ' ' '\n' | sort -u | wc -l)
    ((groups >= 3)) || die "$*: twenty call sites share $groups buckets"
}

check_cpp() {
    expect 0 correct "$@" correct
    expect_report "heap overflow" "$@" overflow
    expect_report "double free" "$@" twice
}

check_rust() {
    expect 0 correct "$@" correct
    expect_report "heap overflow" "$@" overflow
}
