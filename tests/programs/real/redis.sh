#!/usr/bin/env bash
# Redis under load on loopback, with scripts, a forked save and frees in the background.
# shellcheck source=tests/programs/real/lib.sh
source "$ROOT/tests/programs/real/lib.sh"

# valkey.sh passes another server's command.
[ $# -gt 0 ] || set -- redis-server
require_binding -server "$@" --version
port=$(free_port)
LD_PRELOAD=$ALLOCATOR "$@" --bind 127.0.0.1 --port "$port" --dir . --logfile log --save '' \
    --enable-debug-command local >&2 &
server=$!
trap 'kill $server 2>/dev/null || true; cat log >&2' EXIT
await grep -qs 'Ready to accept' log
cli() { redis-cli -h 127.0.0.1 -p "$port" "$@"; }

commands=$(sized 5000 50000)
awk -v count="$commands" 'BEGIN {
    for (n = 0; n < count; n++) {
        value = sprintf("%0" (1 + n * 7919 % 600) "d", n)
        printf "APPEND text:%d %s\r\nHSET hash:%d f%d %s\r\n", n % 997, value, n % 499, n % 1013, value
        printf "RPUSH list:%d %s\r\nZADD rank:%d %d m%d\r\n", n % 101, value, n % 53, n % 4001, n
        if (n % 3 == 0) printf "LPOP list:%d\r\nUNLINK hash:%d\r\n", n % 89, n % 4999
    }
}' | cli --pipe | tail -1
cli EVAL 'local t = {} for n = 1, 20000 do t[n] = {n, string.rep("x", n % 90)} end return redis.sha1hex(cjson.encode(t))' 0
cli DEBUG DIGEST

cli BGSAVE
redis-benchmark -h 127.0.0.1 -p "$port" --dbnum 1 -q -c 20 -P 16 -n "$commands" -r 10000 -d 200 \
    -t set,get,lpush,lpop,sadd,hset,zadd >&2
await grep -qs 'Background saving terminated with success' log
cli -n 1 FLUSHDB ASYNC
cli DEBUG RELOAD NOSAVE
cli MEMORY PURGE
cli INFO memory >&2
cli DBSIZE
cli DEBUG DIGEST
cli SHUTDOWN NOSAVE
wait $server
