#!/usr/bin/env bash
# Debian 13's Valkey, which links jemalloc and frees with `sdallocx`, on the workload of Redis.
# shellcheck source=tests/programs/real/lib.sh
source "$ROOT/tests/programs/real/lib.sh"

libraries=$DEBIAN_13/usr/lib/$(uname -m)-linux-gnu
# One file is both programs, and looks at its name.
cp "$DEBIAN_13/usr/bin/valkey-check-rdb" valkey-server
# It cannot run on glibc's malloc, so the comparison is with its own.
[ "$ALLOCATOR" != libc.so.6 ] || ALLOCATOR=libjemalloc.so.2
exec "$here/redis.sh" "$libraries"/ld-linux-*.so.? --library-path "$libraries" ./valkey-server
