#!/usr/bin/env bash
# Clang's allocation tokens, from a real Clang. A stack depth of zero leaves the tokens alone to do the work.
set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/../../scripts/lib.sh"

need_packages binutils
clang=$(need_conda clang-23 clang=23 clangxx=23)/bin
cargo build --quiet --release -p libravelin

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

build() {
    local compiler=clang
    [[ $1 = *.c ]] || compiler='clang++'
    "$clang/$compiler" -O2 -Wall -Wextra -Werror -fsanitize=alloc-token "tests/programs/typed/$1" -o "$work/$1" \
        -Ltarget/release -lravelin -Wl,-rpath,"$PWD/target/release" -Wl,--allow-shlib-undefined
}

# expect PROGRAM OPTIONS OUTPUT
expect() {
    local found
    found=$(RAVELIN_OPTIONS=$2 "$work/$1" | xargs) || die "$1 failed under $2"
    [ "$found" = "$3" ] || die "$1 under $2: expected '$3', found '$found'"
    echo "$1 under $2: ok"
}

build sites.cpp
expect sites.cpp profile=typed "loop: bounded direct: apart wrapped: apart"
# Clang sees no type inside std::allocator, so there it was the call stack that kept them apart.
expect sites.cpp profile=typed,context_depth=0 "loop: bounded direct: apart wrapped: overlaps"
expect sites.cpp profile=default "loop: bounded direct: overlaps wrapped: overlaps"

# Clang sees no type in these calls, so the call stack stands in.
build sites.c
expect sites.c profile=typed "loop: bounded direct: apart wrapped: apart grown: apart"

build tokens.cpp
expect tokens.cpp profile=typed,context_depth=0,check_kind ""
symbols() { nm --dynamic --just-symbols "$1" | grep ^__alloc_token_ | sort; }
diff <(symbols "$work/tokens.cpp") <(symbols target/release/libravelin.so) || die "Clang calls other entry points"
