#!/usr/bin/env bash
# Debian's PHP opens its extensions with RTLD_DEEPBIND, and passes blocks to them and to their libraries.
# shellcheck source=tests/programs/real/lib.sh
source "$ROOT/tests/programs/real/lib.sh"

require_binding php php --version
# With this variable at 0, PHP takes every object from malloc.
for own_allocator in 1 0; do
    USE_ZEND_ALLOC=$own_allocator preloaded php "$here/work.php" "$(sized 2000 50000)"
done
