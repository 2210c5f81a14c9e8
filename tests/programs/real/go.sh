#!/usr/bin/env bash
# A Go program whose goroutines allocate and free through cgo.
# shellcheck source=tests/programs/real/lib.sh
source "$ROOT/tests/programs/real/lib.sh"

CGO_ENABLED=1 go build -o work "$here/work.go"
require_binding work ./work 1
preloaded ./work "$(sized 1000 50000)"
