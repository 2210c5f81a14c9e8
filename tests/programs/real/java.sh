#!/usr/bin/env bash
# The JVM compiles and runs a threaded program that uses native memory and its own SIGSEGV handler.
# shellcheck source=tests/programs/real/lib.sh
source "$ROOT/tests/programs/real/lib.sh"

require_binding libjvm java -version
preloaded java -Xmx256m "$here/Work.java" "$(sized 20 600)"
