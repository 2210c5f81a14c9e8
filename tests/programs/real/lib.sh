# shellcheck shell=bash
# Shared by the scripts that scripts/real-programs runs. It sets ROOT, QUICK and ALLOCATOR.
set -euo pipefail

# shellcheck disable=SC2034
here=$ROOT/tests/programs/real

fail() {
    echo "$*" >&2
    exit 1
}

preloaded() { LD_PRELOAD=$ALLOCATOR "$@"; }

# sized QUICK FULL
sized() { if [ -n "$QUICK" ]; then echo "$1"; else echo "$2"; fi; }

# require_binding FILE COMMAND...: the loader gives that file the allocator's malloc, and not another.
require_binding() {
    local bindings
    bindings=$(LD_BIND_NOW=1 LD_DEBUG=bindings preloaded "${@:2}" 2>&1 | grep -F "symbol \`malloc'")
    grep -qE "binding file \S*$1\S* \[0\] to \S*$ALLOCATOR " <<<"$bindings" || fail "$1 has another malloc: $bindings"
}

free_port() {
    /usr/bin/python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'
}

# Waits until the command succeeds.
await() {
    for _ in {1..3000}; do
        "$@" && return
        sleep 0.05
    done
    fail "gave up waiting for: $*"
}
