#!/usr/bin/env bash
# scripts/install, and outside C projects that use what it installs.
set -euo pipefail
# shellcheck source=tests/support/outside.sh
source "$(dirname "$0")/../support/outside.sh"

need_packages build-essential binutils cmake pkg-config groff-base
prefix=$work/prefix
libdir=lib/$(uname -m)-linux-gnu
lib=$prefix/$libdir
sources=tests/programs/outside

files_in() {
    find "$1" ! -type d -printf '%P\n' | sort
}

echo "bad arguments"
fails_with "absolute path" scripts/install --prefix relative
fails_with "absolute path" scripts/install --prefix=
fails_with "needs a value" scripts/install --prefix
fails_with "cannot hold spaces" scripts/install --prefix "$work/a b"
fails_with "--libdir takes" scripts/install --prefix "$prefix" --libdir ../elsewhere
fails_with "unknown argument" scripts/install --prefix "$prefix" --fast
fails_with "not installed" scripts/install --prefix "$prefix" --uninstall

echo "DESTDIR, a prefix, and a second install over the first"
DESTDIR=$work/stage quietly scripts/install --prefix="$prefix" --libdir "$libdir"
[ ! -e "$prefix" ] || die "DESTDIR was ignored"
! grep -rlF "$work/stage" "$work/stage" || die "DESTDIR is written into those files"
mv "$work/stage$prefix" "$prefix"
old=$(stat -Lc %i "$lib/libravelin.so")
ln "$lib/libravelin.so.0" "$work/mapped"
quietly scripts/install --prefix "$prefix" --libdir "$libdir" --no-build
[ "$(stat -Lc %i "$lib/libravelin.so")" != "$old" ] || die "a library in use was overwritten in place"

echo "sonames, dependencies and symbols"
flavours=(static)
for built in target/release/libravelin*.so; do
    name=$(basename "$built" .so)
    dynamic=$(objdump -p "$lib/$name.so" | awk '/SONAME|NEEDED/ && !/ld-linux/ { print $1, $2 }' | sort | xargs)
    [ "$dynamic" = "NEEDED libc.so.6 SONAME $name.so.0" ] || die "$name has: $dynamic"
    name=${name#lib}
    flavours+=("${name#ravelin_}")
done
diff <(nm -Dj --defined-only "$lib/libravelin.so" | grep -vxE 'dlm?open') <(nm -gj --defined-only "$lib/libravelin.a")
[[ $(uname -m) != x86_64 || $(readelf --notes "$lib/libravelin.a") == *SHSTK* ]] || die "the archive turns shadow stacks off"

echo "straight from target/release"
cc -w -fno-builtin examples/overflow.c -Ltarget/release -lravelin -o "$work/uninstalled"
is_caught env LD_LIBRARY_PATH=target/release "$work/uninstalled"

echo "pkg-config"
export PKG_CONFIG_PATH=$lib/pkgconfig
for package in "$PKG_CONFIG_PATH"/*.pc; do
    read -ra flags <<<"$(pkg-config --cflags --libs "$(basename "$package" .pc)")"
    cc -w -Wl,--as-needed $sources/indirect.c "${flags[@]}" -Wl,-rpath,"$lib" -o "$work/shared"
    is_caught "$work/shared"
done
read -ra flags <<<"$(pkg-config --static --cflags --libs ravelin)"
cc -w -static $sources/indirect.c "${flags[@]}" -o "$work/static"
is_caught "$work/static"

echo "the archive beside another Rust library"
rustc --edition 2024 --crate-type staticlib $sources/other.rs -o "$work/other.a"
cc -fno-builtin $sources/with_rust.c "$lib/libravelin.a" -lm "$work/other.a" -o "$work/mixed"
"$work/mixed" || die "the installed archive changed the program"
cc -fno-builtin $sources/with_rust.c -lm target/release/libravelin.a "$work/other.a" -o "$work/mixed"
"$work/mixed" || die "cargo's archive changed the program"

echo "the archive in a C++ program"
for linkage in -pie -static; do
    c++ $linkage $sources/operators.cpp -I"$prefix/include" "$lib/libravelin.a" -o "$work/operators"
    "$work/operators" || die "new is wrong with $linkage"
done

echo "the command and its manual page"
quietly "$prefix/bin/ravelin" check
[ "$("$prefix/bin/ravelin" run printenv LD_PRELOAD)" = "$lib/libravelin.so" ] || die "another library was found"
complaints=$(groff -man -ww -z "$prefix/share/man/man1/ravelin.1" 2>&1)
[ -z "$complaints" ] || die "$complaints"

echo "CMake, on a prefix that has moved"
mv "$prefix" "$work/moved"
quietly cmake -S $sources -B "$work/cmake" -DCMAKE_PREFIX_PATH="$work/moved" -DFLAVOURS="$(IFS=';' && echo "${flavours[*]}")"
quietly cmake --build "$work/cmake"
for flavour in "${flavours[@]}"; do is_caught "$work/cmake/on_$flavour"; done
mv "$work/moved" "$prefix"

echo "uninstall"
touch "$prefix/bin/neighbour"
quietly scripts/install --prefix "$prefix" --libdir "$libdir" --uninstall
[ "$(files_in "$prefix")" = bin/neighbour ] || die "left: $(files_in "$prefix")"
[ -z "$(find "$prefix" -name '*ravelin*')" ] || die "folders are left"
