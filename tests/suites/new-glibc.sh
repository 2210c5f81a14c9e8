#!/usr/bin/env bash
# glibc 2.41, whose `fork` takes more locks than that of 2.36, through its own loader.
set -euo pipefail
# shellcheck source=tests/support/outside.sh
source "$(dirname "$0")/../support/outside.sh"

need_packages build-essential
libraries=$(need_debian_13)/usr/lib/$(uname -m)-linux-gnu
loader=("$libraries"/ld-linux-*.so.? --library-path "$libraries")
preload=(--preload "$PWD/target/release/libravelin.so")
programs=tests/programs/compat
cargo build --quiet --release --package libravelin

gcc -pthread $programs/popen_forks.c -o "$work/preloaded"
gcc -pthread $programs/popen_forks.c target/release/libravelin.a -o "$work/linked"
gcc -pthread $programs/popen_forks.c target/release/libravelin.a -static -o "$work/static"
[ "$("${loader[@]}" "${preload[@]}" "$work/preloaded")" = 2.41 ] || die "fork beside popen failed"
"${loader[@]}" "$work/linked" >/dev/null || die "fork beside popen failed with libravelin.a"
"$work/static" >/dev/null || die "popen failed in a static program"

g++ -shared -fPIC $programs/deep_plugin.cpp -o "$work/plugin.so"
g++ -rdynamic $programs/deep_host.cpp -o "$work/host"
"${loader[@]}" "${preload[@]}" "$work/host" dlopen "$work/plugin.so"

gcc -pthread $programs/handler_forks.c -o "$work/handler"
"${loader[@]}" "${preload[@]}" "$work/handler" forks_in_a_handler

# This glibc does not show in its code which call a thread waits in.
gcc -w -pthread -fno-builtin -Icapi/include tests/programs/scan/stops.c target/release/libravelin.a -o "$work/stops"
RAVELIN_OPTIONS=profile=sweep "${loader[@]}" "$work/stops" most_waits_go_on 1000 || die "a sweep cut a sleep short"
